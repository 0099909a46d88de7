"""What `analyze`, `forecast`, `compare` and `show` print."""

import shlex
import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any

import pandas as pd

from steinerscale.analysis.costs import COST_NOTES
from steinerscale.analysis.number_format import INTERVAL, format_cost
from steinerscale.analysis.replication.verdicts import VERDICTS, tally, tested
from steinerscale.analysis.results import CELL, Tables
from steinerscale.analysis.transcripts.reading import GridCell, Transcript
from steinerscale.analysis.unfinished import MARK, unfinished_sentences
from steinerscale.core import Item
from steinerscale.grading.kinds.lists import scoring_answers
from steinerscale.reporting.answer import records
from steinerscale.reporting.names import SIMULATED, one_line
from steinerscale.terminal import aligned, printable

if TYPE_CHECKING:
    from steinerscale.reporting.contents import Contents

_WIDTH = 110
_MOST_NAMED = 6
_LONGEST_ANSWER = 24
_FORECAST_METRICS = {
    "pass": "Some member is right",
    "plurality": "The vote is right",
    "within_order": "The mean is within one order of magnitude",
    "mae": "Mean absolute error, in orders of magnitude",
    "mse": "Mean squared error",
}
_ERRORS = ("mae", "mse")


def summary_lines(contents: "Contents", *, details: bool = False) -> Iterator[str]:
    """The answer's table and sentences, then whatever bears on them. `details` adds a row for every claim."""
    tables, answer, partly_real = contents.tables, contents.answer, "real" in contents.origins
    for sentence in contents.unfinished:
        yield _wrapped(f"UNFINISHED: {sentence}")
    if "simulated" in contents.origins:
        yield f"{SIMULATED}, for the teams that are marked." if partly_real else f"{SIMULATED}."
    if lines := answer.table():
        yield from ("", *_table(lines), "", *map(_wrapped, answer.sentences()), "")
    for headline in contents.headlines:
        yield _wrapped(f"On {headline.subject}: {' '.join(headline.sentences)}")
    for caution in contents.cautions:
        task = f"{caution.task} (simulated)" if caution.simulated and partly_real else caution.task
        yield _wrapped(f"Warning: {task}: {caution.text}")
    if findings := sorted(tested(tables.verdicts), key=lambda judged: VERDICTS.index(judged.verdict)):
        yield f"The paper's findings{' so far' if contents.unfinished else ''}: {tally(tables.verdicts)}."
        for judged in findings:
            yield "  " + _wrapped(f"{judged.verdict}: {judged.finding.claim} (finding {judged.finding.number})")
    if details and lines:
        yield from (*_table(answer.every_claim()), "")
    yield _wrapped(" ".join(contents.notes))
    if tables.options.by:
        yield _wrapped(f"The curves by {' and '.join(tables.options.by)} are in category_scaling.csv.")
    featured = {(scope.task, scope.condition) for scope in contents.scopes}
    cells = tables["cells"].query("replies > 0").itertuples()
    if others := sorted({str(cell.condition) for cell in cells if (cell.task, cell.condition) not in featured}):
        if len(others) > _MOST_NAMED:
            others[_MOST_NAMED:] = [f"and {len(others) - _MOST_NAMED} more"]
        yield _wrapped(f"Also in the tables, and featured here with --condition: {'; '.join(others)}")


def written(contents: "Contents", files: Collection[str], out: Path) -> Iterator[str]:
    """Where the files went."""
    omitted = contents.tables.omitted
    left_out = f" ({len(omitted)} others were left out: omitted.csv says why)" if omitted else ""
    yield f"Tables: {len(contents.tables)} as CSV, and the main ones as LaTeX, in {out / 'tables'}{left_out}"
    if "report.html" in files:
        yield f"Figures: {sum(name.endswith('.pdf') for name in files)}, as PDF and PNG, in {out / 'figures'}"
        yield f"Report: {out / 'report.html'}"


def _table(lines: Sequence[Mapping[str, str]]) -> list[str]:
    return aligned([list(lines[0]), *([*map(one_line, line.values())] for line in lines)], len(lines[0]))


def _wrapped(text: str) -> str:
    wrapper = textwrap.TextWrapper(_WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    # No line breaks inside an interval.
    return wrapper.fill(INTERVAL.sub(lambda match: match[0].replace(" ", "\0"), one_line(text))).replace("\0", " ")


def forecast_lines(tables: Tables, skipped: Sequence[str], *, revised: bool) -> Iterator[str]:
    """What `forecast` prints. `skipped` are the sentences on cells that have no forecast."""
    from steinerscale.analysis.tables.forecast import DECIDING  # `show` does not wait for the forecast's imports.

    for sentence in unfinished_sentences(tables):
        yield f"UNFINISHED: {sentence}\n"
    curves = dict(iter(tables["forecast"].groupby([*CELL, "metric"], sort=False)))
    for cell, rows in tables["forecast_advice"].groupby(list(CELL), sort=False):
        advice = records(rows)
        outlooks = [_outlook(row.metric, records(curves[*cell, row.metric])) for row in advice]
        heading = ", ".join(cell)
        if advice[0].simulated:
            heading += " [SIMULATED]"
        deciding = [row for row in advice if row.metric in DECIDING]
        lines = [heading, *map(_team_size, deciding)]
        lines += [f"Pilot: {advice[0].items:,} items, {advice[0].pilot} replies to each.", *outlooks]
        lines += [line for row in deciding for line in _items_needed(row)]
        yield "\n  ".join(lines) + "\n"
    yield from skipped
    if revised:
        yield "The forecast is of round 1. Revision rounds are not forecast, since members then depend on each other."


def _score_text(metric: str, value: float | None) -> str:
    if value is None:
        return "undefined"
    return f"{value:.3g}" if metric in _ERRORS else f"{value:.1%}"


def _margin_text(metric: str, size: float) -> str:
    if metric in _ERRORS:
        return f"{100 * size:g}%"
    return "1 point" if size == 0.01 else f"{100 * size:g} points"


def _outlook(metric: str, curve: list[Any]) -> str:
    alone, last, text = curve[0], curve[-1], partial(_score_text, metric)
    line = f"{_FORECAST_METRICS[metric]}: {text(alone.value)} alone, {text(last.value)} with {last.n}"
    if last.low is not None:
        line += f" ({text(last.low)} to {text(last.high)})"
    if last.possible_low is not None and last.n > last.pilot:
        line += f". The pilot cannot exclude {text(last.possible_low)} to {text(last.possible_high)}"
    return f"{line}. Note: {last.note}." if last.note else f"{line}."


def _team_size(row: Any) -> str:
    metric, size, n = row.metric, row.enough_n, row.n
    goal = f"within {_margin_text(metric, row.tolerance)} of the {'error' if metric in _ERRORS else 'vote'} of {n}"
    if size is None:
        replies = f"{row.next_pilot} replies to each of " if row.next_pilot > row.pilot else ""
        return (
            f"The pilot is too small to choose a team size: the smallest {goal} could be anything from "
            f"{row.fewest_n} to {row.sure_n}. Next, try {replies}up to {row.next_items:,} items."
        )
    line = f"A team of {size} is enough: at {_score_text(metric, row.enough_value)}, it is {goal}"
    if row.tokens is not None:
        line += f", for {row.enough_tokens:,.0f} tokens per item against {row.tokens:,.0f}"
    if row.note is not None:
        line += f" ({row.note})"
    if row.fewest_n < size:
        line += f". As few as {row.fewest_n} may do"
    return f"{line}."


def _items_needed(row: Any) -> Iterator[str]:
    against = {"one agent on the same items": row.items_paired, "an unrelated team": row.items_unpaired}
    if needs := [f"{items:,.0f} items against {rival}" for rival, items in against.items() if items is not None]:
        step = _margin_text(row.metric, row.difference)
        yield f"To detect a difference of {step} with 80% power, a team of {row.n} needs {', or '.join(needs)}."


def comparison_lines(frame: pd.DataFrame, level: float) -> Iterator[str]:
    """The rows of `compare`, each under a heading of what its two sides share."""
    rows, heading = records(frame), None
    for task in dict.fromkeys(row.task for row in rows if (row.note or "").startswith(MARK)):
        yield f"UNFINISHED: {task} lacks replies that its study asks for. See `steinerscale status`."
    for row in rows:
        ours = _side(row.team, row.condition, row.protocol, row.round, row.n)
        theirs = _side(
            row.baseline_team, row.baseline_condition, row.baseline_protocol, row.baseline_round, row.baseline_n
        )
        same = [part for part, other in zip(ours, theirs, strict=True) if part == other]
        shared = ", ".join([row.task, *same]) + (" (simulated)" if row.simulated else "")
        if shared != heading:
            yield (heading := shared)
        names = (", ".join(part for part in side if part not in same) for side in (ours, theirs))
        yield f"  {' minus '.join(names)}: {_difference(row, several=len(rows) > 1)}"
        if row.unit:
            spent = f"{format_cost(row.spent, row.unit)} against {format_cost(row.baseline_spent, row.unit)}"
            notes = [note for note in (row.note or "").split("; ") if note.startswith(COST_NOTES)]
            yield "; ".join([f"    costs {spent} per item", *notes])
    holm = f" Holm's correction is over {frame['p'].notna().sum()} tests." if len(rows) > 1 else ""
    yield f"Intervals are {100 * level:g}%, paired by item.{holm}"


def _side(team: str, condition: str, protocol: str | None, round: int, n: int) -> list[str]:
    return [team, condition, f"{protocol} round {round}" if protocol else f"round {round}", f"N={n}"]


def _difference(row: Any, *, several: bool) -> str:
    if row.value is None:
        return f"{row.metric}: {row.note}"
    interval = f"({row.note})" if row.low is None else f"[{row.low:+.3f}, {row.high:+.3f}]"
    pooled = "" if row.source == "observed" else ", from pools"
    holm = f", Holm {row.p_holm:.2g}" if several else ""
    return (
        f"{row.metric} {row.value:+.3f} {interval}, {row.score:.3f} against {row.baseline_score:.3f} "
        f"on {row.items:,} items{pooled}, p {row.p:.2g}{holm}"
    )


def transcript_lines(transcript: Transcript, logs: Path, reading_options: Sequence[str]) -> Iterator[str]:
    labels = transcript.labels
    team = f"team of {labels['size']}" if labels["size"] else "samples"
    protocol = f", {labels['protocol']}" if labels["protocol"] else ""
    marked = " (SIMULATED: no model wrote these replies)" if transcript.simulated else ""
    yield f"=== {labels['task']}, item {labels['item']}: {labels['team']}, {team}{protocol}{marked}"
    yield f"To see it again: {show_command(logs, labels, reading_options)}"
    yield f"\nQuestion:\n{_quoted(question(transcript.item), '|')}"
    yield f"Reference: {reference(transcript.item)}"
    if grid := transcript.grid:
        yield "\nAnswers by round (* marks a change):"
        header = ["", *(f"Round {number}" for number in grid.rounds)]
        rows = [[name, *map(_grid_cell, answers)] for name, answers in grid.rows]
        yield from (f"  {line}" for line in aligned([header, *rows], len(header)))
    for round in transcript.rounds:
        yield f"\n--- {round.title}. {round.outcome}"
        first_asked: dict[object, str] = {}
        for reply in round.replies:
            yield f"\n{reply.speaker}: {reply.grade.upper()}, {reply.reading}"
            if reply.peers:
                yield f"  {reply.peers}"
            if reply.prompt in first_asked:
                yield f"  prompt: the same as for {first_asked[reply.prompt]}"
            elif reply.prompt:
                first_asked[reply.prompt] = reply.speaker
                for message in reply.prompt:
                    yield f"  prompt ({message.role}):\n{_quoted(message.content, '>')}"
            yield _quoted(reply.text, "|")


def _grid_cell(answer: GridCell) -> str:
    text = " ".join(answer.text.split())
    if len(text) > _LONGEST_ANSWER:
        text = f"{text[:_LONGEST_ANSWER]}…"
    if answer.grade in ("right", "partial", "wrong"):
        text += f" ({answer.grade})"
    if answer.changed:
        text += " *"
    return f"{text}, as {answer.called}" if answer.called else text or "-"


def _quoted(text: str, mark: str) -> str:
    """A mark before every line, so that no reply can pass for one of our own lines."""
    return "\n".join(f"  {mark} {line}" for line in text.replace("\r\n", "\n").split("\n"))


def question(item: Item) -> str:
    choices = [f"{label}. {text}" for label, text in zip(ascii_uppercase, item.choices or (), strict=False)]
    return "\n".join([item.question or "(not in the log)", *choices])


def reference(item: Item) -> str:
    if item.kind == "list":
        scoring = scoring_answers(item.reference)
        return "; ".join(f"{name} {share:.0%}" for name, share in zip(scoring.names, scoring.shares, strict=True))
    return f"{item.reference} {item.unit}" if item.unit else item.reference


def show_command(logs: Path, options: Mapping[str, object], reading_options: Sequence[str]) -> str:
    """An option that is None is left out. `reading_options` are further words, such as `--strict`."""
    words = [word for name, value in options.items() if value is not None for word in (f"--{name}", str(value))]
    folder = f"./{logs}" if str(logs).startswith("-") else str(logs)
    return " ".join(map(_shell_word, ["steinerscale", "show", folder, *words, *reading_options]))


def _shell_word(word: str) -> str:
    """A control character is spelt out wherever we print it, so it takes the quotes in which bash reads it back."""
    if printable(word) == word and not {"\n", "\t"} & set(word):
        return shlex.quote(word)
    characters = map(chr, word.encode(errors="surrogateescape"))
    spelt = (char if " " <= char <= "~" and char not in "'\\!" else f"\\x{ord(char):02x}" for char in characters)
    return f"$'{''.join(spelt)}'"
