"""Warnings of faults in the data that are large enough to explain a result."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pandas as pd

from steinerscale.analysis.cell.grading_checks import LIMITS as GRADING_LIMITS
from steinerscale.analysis.cell.grading_checks import NEEDS_GROUP
from steinerscale.analysis.cell.task import AS_DISJUNCTIVE
from steinerscale.analysis.number_format import counted, number, plain, span
from steinerscale.analysis.scopes import where
from steinerscale.analysis.unfinished import MARK
from steinerscale.registry import TASK_TYPES
from steinerscale.reporting.names import ShortNames
from steinerscale.reporting.view import at_largest

LIMITS = {"unparsed": 0.05, "truncated": 0.05, "identical": 0.2}
"""Rates above these are warned of. Identical replies count in round 1 only, since agents may copy each other later."""
FEW_ITEMS = 30
_FURTHER_LIMITS = {"ignored_answer_first": 0.5, "found_by_conclusion": 0.05, "cut_share": 0.05, **GRADING_LIMITS}
_FEWEST_KEPT = 0.9
_CELL = ["team", "condition"]

_RATES = {
    ("health", "wrong_with_reference"): (
        "{} of the replies that count as wrong contain the reference",
        "Kind `text` wants the answer alone, so its scores are too low and there is no verdict on teams. Give the "
        "task a `grader`, or run `steinerscale score LOGS --grader '{model: MODEL}'`.",
    ),
    ("health", "without_inputs"): (
        "{} of the questions show no inputs to run programs on",
        "There, only identical programs vote together, and visible tests cannot choose. Add a column `visible_tests`, "
        "or keep the other questions with `--subset with_inputs`.",
    ),
    ("health", "right_apart"): (
        "{} of the pairs of right replies to an item are in different groups",
        "If those mean the same, a vote scores less here than it could.",
    ),
    ("health", "mixed_groups"): (
        "{} of the groups that vote together hold both right and wrong replies",
        "A group that wins scores the mean of its members.",
    ),
    ("health", "identical"): (
        "{} of replies repeat a teammate's word for word",
        "Such a team has little to pool, so flat curves and a high ICC may reflect the sampling settings.",
    ),
    ("health", "truncated"): (
        "{} of replies hit the token limit",
        "Their answers or reasons may be cut off, so a result may reflect max_tokens.",
    ),
    ("health", "unparsed"): (
        "{} of replies have no readable answer",
        "They count as wrong for one agent and abstain in a team, so a team can gain just by having an answer. "
        "See `steinerscale show LOGS --case unparsed`.",
    ),
    ("summary", "ignored_answer_first"): (
        "{} of replies did not give the answer first",
        "The prompt asks for that, so this is mostly not an answer-first result.",
    ),
    ("summary", "found_by_conclusion"): (
        "{} of answers had no marker, and come from a concluding sentence",
        "With --strict, those abstain.",
    ),
    ("selectors", "unparsed"): (
        "{} of a judge's verdicts have no readable answer",
        "They count as wrong, so its score may reflect its own `max_tokens` or `enforce_format`.",
    ),
    ("health", "cut_share"): (
        "{} of quotes were cut to `peer_tokens`",
        "Readers saw the start and the answer of such a reply, and not the reasoning that led there. Raise "
        "`peer_tokens`, or set it to `whole`.",
    ),
    ("health", "kept_side"): (
        "Only {} of advocates gave the answer that they were assigned",
        "The sides were then not as the protocol deals them, so its result partly reflects a plain debate.",
    ),
}
"""By table and metric: what is wrong, where {} stands for the worst share, and what follows from it."""
_UNGROUPED = (
    "A vote counts them apart, so its scores are too low and there is no verdict on teams. Give the `grader` a "
    "`group`: {model: MODEL}, or {function: file.py:key}."
)
_NOT_EXCHANGEABLE = {
    "personas": ("members have different personas", ""),
    "prompt_by_seat": (
        "the members' prompts depend on `agent` or `team_size`",
        " One agent is the mean member of the largest team.",
    ),
}
_LEFT_OUT = {
    "ungraded_rows": ("their items wait for the grader", ""),
    "superseded_rows": ("their items have since been changed or removed", ""),
    "replaced_rows": ("their study was later run with other settings", "`analyze --all` includes them."),
    "hidden_rows": ("they are hidden", "`steinerscale unhide LOGS` lists them."),
}

_Warnings = Iterator[tuple[str, str]]
"""What is wrong, and what follows from it."""


class Caution(NamedTuple):
    task: str
    simulated: bool
    gist: str
    """One sentence on what is wrong."""
    advice: str

    @property
    def text(self) -> str:
        return f"{self.gist} {self.advice}".rstrip()


def cautions(tables: Mapping[str, pd.DataFrame], short: ShortNames | None = None) -> list[Caution]:
    found = []
    for simulated, task in sorted(set(zip(tables["health"]["simulated"], tables["health"]["task"], strict=True))):
        checks = _Checks(tables, task, simulated, short or ShortNames())
        # The page opens with the first three, so those that may explain a result come first.
        for warning in (*checks.rates(), *checks.missing_items(), *checks.missing_replies(), *checks.origins()):
            found.append(Caution(task, bool(simulated), *warning))
    return found


def above_limit(health: pd.DataFrame) -> pd.Series:
    """Which rows of `health` are above their `LIMITS`."""
    counts = (health["metric"] != "identical") | health["round"].isin([1])
    return counts & (health["value"] > health["metric"].map(LIMITS).astype(float))


def _and_others(count: int, noun: str) -> str:
    return f", and {counted(count, f'other {noun}')}" if count > 0 else ""


class _Checks:
    """The checks of one task."""

    def __init__(self, tables: Mapping[str, pd.DataFrame], task: str, simulated: bool, short: ShortNames) -> None:
        names = ("health", "cells", "summary", "selectors", "scaling_bounds")
        self._own = {name: where(tables.get(name, pd.DataFrame()), task=task, simulated=simulated) for name in names}
        self._health, self._cells, self._short = self._own["health"], self._own["cells"], short

    def _cell(self, row: pd.Series) -> str:
        """The row's team, and its condition if the task has several."""
        keys = _CELL if self._cells["condition"].nunique() > 1 else ["team"]
        return "; ".join(self._short(row[key]) for key in keys)

    def origins(self) -> _Warnings:
        """Where the rows and their grades come from."""
        health = self._health
        for note in self._cells["note"].dropna().unique():
            if AS_DISJUNCTIVE in note:
                yield f"It is {note}.", ""
        for metric, (reason, advice) in _LEFT_OUT.items():
            if replies := where(health, metric=metric)["value"].sum():
                yield f"{counted(replies, 'reply is', 'replies are')} left out, because {reason}.", advice
        for count in where(health, metric="questions_left_out")["value"].unique():
            yield f"The study leaves out {counted(count, 'question')} of this task, with `leave_out`.", ""
        for version in where(health, metric="older_grader")["value"].unique():
            yield (
                f"These grades are from grader {version:.0f}, and a newer grader exists that reads more replies.",
                "`steinerscale regrade LOGS` applies it, and needs no model.",
            )
        for metric, (cause, one_agent) in _NOT_EXCHANGEABLE.items():
            if conditions := list(where(health, metric=metric)["condition"].unique()):
                yield (
                    f"Under {self._short(conditions[0])}{_and_others(len(conditions) - 1, 'condition')}, {cause}, so "
                    "their replies are not exchangeable.",
                    "Results there are of the teams as they were run: there is no pooled curve, ceiling, ICC, forecast "
                    f"or vote of equal cost.{one_agent}",
                )
        if teams := list(map(self._short, where(health, metric="kept_grades")["team"])):
            yield (
                f"The grades of {', '.join(teams[:5])}{_and_others(len(teams) - 5, 'team')} are the imported file's "
                "own (--keep-grades), so they may be more or less lenient than steinerscale's.",
                "",
            )

    def rates(self) -> _Warnings:
        """Each rate that is past its limit, where it is furthest past."""
        for (table, metric), (fault, advice) in _RATES.items():
            if (rows := self._past_limit(table, metric)).empty:
                continue
            worst = rows.iloc[0]
            place = [self._cell(worst)]
            if pd.notna(worst.get("protocol")) or metric in LIMITS:
                place.append(self._short.way(worst["protocol"], worst.get("round")))
            run = where(self._cells, team=worst["team"], condition=worst["condition"])["items"].max()
            if metric in LIMITS and worst["items"] < run:
                place.append(f"measured on {worst['items']:,.0f} of {run:,} items")
            gist = f"{fault.format(plain(worst['value'], 'share'))} ({'; '.join(place)})"
            if others := rows["team"].nunique() - 1:
                gist += f", and this also affects {counted(others, 'other team')}"
            withheld = any(NEEDS_GROUP in note for note in rows["note"].dropna())
            yield f"{gist}.", _UNGROUPED if withheld else advice

    def _past_limit(self, table: str, metric: str) -> pd.DataFrame:
        """The rows that are warned of, the worst first."""
        if (rows := where(self._own[table], metric=metric)).empty:
            return rows
        if metric == "kept_side":
            return rows[rows["value"] < _FEWEST_KEPT].sort_values("value", kind="stable")
        if metric == "identical":
            rows = where(rows, round=1)
        if metric == "cut_share":
            # A reply that opens with its answer was not led there by the part that is cut.
            answer_first = where(self._health, metric="answered_first", round=1).query("value > 0.5")
            rows = rows[~rows.set_index(_CELL).index.isin(answer_first.set_index(_CELL).index)]
        limit = (LIMITS | _FURTHER_LIMITS)[metric]
        return rows[rows["value"] > limit].sort_values("value", ascending=False, kind="stable")

    def missing_items(self) -> _Warnings:
        cells = self._cells
        reached = where(self._health, metric="teams").merge(cells, on=_CELL, suffixes=("", "_in_all"))
        behind = reached[((reached["round"] > 1) & (reached["items"] < reached["items_in_all"])).fillna(False)]
        if len(behind):
            last = behind.sort_values("items").iloc[0]
            yield (
                f"Round {last['round']} of {self._short(last['team'])} has only {last['items']} of "
                f"{last['items_in_all']} items.",
                "Rounds are compared on the items that they share, which may be easier than the rest.",
            )
        if (fewest := cells.loc[cells["items"] > 0, "items"].min()) < FEW_ITEMS:
            subject = "Some teams have" if cells["items"].max() > fewest else "It has"
            yield f"{subject} only {counted(fewest, 'item')}, so intervals are wide or absent.", ""

    def missing_replies(self) -> _Warnings:
        bounds = self._own["scaling_bounds"]
        if len(links := where(self._health, metric="pool_size_link")):
            worst = links.loc[links["value"].abs().idxmax()]
            kind, way = ("harder", "high") if worst["value"] > 0 else ("easier", "low")
            one_agent = where(bounds, team=worst["team"], condition=worst["condition"], n=1, metric="pass")
            yield (
                f"Items with fewer replies are {kind}: a pool's size and its accuracy correlate at "
                f"{number(worst['value'], 'number')} ({self._cell(worst)}{_and_others(len(links) - 1, 'cell')}).",
                f"If replies were lost, as to a length limit, the rest may score too {way}. Had every item as many as "
                f"the fullest, one agent would score {span(one_agent)}.",
            )
        if bounds.empty:
            return
        # Of the cells whose items lack replies, the one where that leaves the largest team's score most in doubt.
        task_type, rows = TASK_TYPES[self._cells["family"].iloc[0]], at_largest(bounds, "n", *_CELL)
        scores = where(rows, metric=task_type.score).groupby(_CELL)["value"]
        team, condition = (scores.max() - scores.min()).idxmax()
        rows = where(rows, team=team, condition=condition)
        first = rows.iloc[0]
        lack = "; ".join(note for note in first["note"].split("; ") if not note.startswith(MARK))
        yield (
            f"Some items lack replies ({self._cell(first)}: {lack}).",
            f"Whatever those would say, over all items pass@{first['n']} is {span(where(rows, metric='pass'))} and "
            f"{task_type.words.combining} reaches {span(where(rows, metric=task_type.score))}.",
        )
