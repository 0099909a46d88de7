"""Counting what a job does, showing its progress, and summing it up when it ends."""

import html
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote
from typing import Any, Literal, Self

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from steinerscale.models import Model
from steinerscale.running.blocks import Shard
from steinerscale.terminal import duration, note, printable

_WORRYING_SHARE = 0.2
_LINE_SECONDS = 30
_NOTEBOOK_SECONDS = 0.5
_RATE_SECONDS = 300


@dataclass
class Tally:
    """Counts of what one model has generated."""

    generations: int = 0
    carried_over: int = 0
    """The generations in which nobody was asked, as in a debate that has stopped. No other count includes them."""
    kept: int = 0
    """Further rows, which only repeat a reply that was made under a lower `max_tokens`."""
    output_tokens: int = 0
    unparsed: int = 0
    truncated: int = 0
    stopped_early: int = 0
    continued: int = 0
    whole_replies: int = 0
    whole_tokens: int = 0
    """The replies that were asked for whole, in one go, and their tokens."""
    compared: int = 0
    identical: int = 0
    """The whole round-1 replies in finished teams of two or more, and those whose text is also a teammate's."""
    seconds: float = 0.0
    worker_seconds: float = 0.0
    """The time that all workers together spent generating."""
    failures: Counter[str] = field(default_factory=Counter)

    @property
    def rows(self) -> int:
        return self.generations + self.kept

    def add(self, other: "Tally") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


@dataclass
class ScoreTally:
    """Counts of what one scorer has scored."""

    scorer: str
    cases: int = 0
    """The distinct replies or answers that have been given a score."""
    inputs: int = 0
    """The texts that were scored for that. The other cases' scores are copies."""
    failures: Counter[str] = field(default_factory=Counter)
    gave_up: bool = False

    def add(self, other: "ScoreTally") -> None:
        self.cases += other.cases
        self.inputs += other.inputs
        self.failures += other.failures
        self.gave_up |= other.gave_up


@dataclass
class Outcome:
    """What a job has done, and what its shard of the log still lacks."""

    shard: Shard = field(default_factory=Shard)
    only_scores: bool = False
    """Whether it is a job of `steinerscale score`."""
    planned: int = 0
    missing: int = 0
    missing_scores: int = 0
    tallies: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    scores: dict[str, ScoreTally] = field(default_factory=dict)
    """These two are by a model's label, and by a scorer's title."""
    failed: dict[str, str] = field(default_factory=dict)
    """The models that could not be loaded or that died, with the cause."""
    signal: int | None = None
    """The signal that stopped the job."""
    at_max_cost: set[str] = field(default_factory=set)
    """The models whose next request `max_cost` could not pay for."""
    cost: tuple[float, float] | None = None
    """What the whole study has used of its `max_cost`, and that limit."""

    @property
    def generated(self) -> int:
        return sum(tally.generations for tally in self.tallies.values())

    @property
    def scored(self) -> int:
        return sum(tally.inputs for tally in self.scores.values())

    @property
    def exit_status(self) -> int:
        if self.signal:
            return 128 + self.signal
        return 1 if self.missing or self.missing_scores or self.failed else 0

    @property
    def state(self) -> Literal["finished", "stopped", "failed"]:
        """What the job's record says, unless a signal stopped it."""
        if self.at_max_cost and not self.failed:
            return "stopped"
        return "failed" if self.exit_status else "finished"

    def fail(self, model: Model, cause: str) -> None:
        """Give a model up, and say why. The first cause stands."""
        if model.label not in self.failed:
            self.failed[model.label] = model.without_keys(cause)
            note(f"error: {model.label}: {self.failed[model.label]}")


def closing_summary(outcome: Outcome, out: Path, *, simulated: bool = False) -> Iterator[str]:
    """The lines with which `run` and `score` end."""
    marked = " (simulated)" if simulated else ""
    for model, tally in outcome.tallies.items():
        if tally.generations:
            yield from _generation_lines(f"{model}{marked}", tally, out)
        if tally.kept:
            yield f"{model}{marked}: {tally.kept:,} replies under a lower max_tokens were kept, at no cost."
        for cause, count in tally.failures.most_common(3):
            yield f"{model}: {count:,} requests failed, and stay missing work: {cause}"
    for title, scores in outcome.scores.items():
        scorer = title[0].upper() + title[1:]
        if scores.inputs:
            yield f"{scorer} scored {scores.inputs:,} distinct inputs."
        for cause, count in scores.failures.most_common(3):
            yield f"{scorer} failed on {count:,}: {cause}"
        if scores.gave_up:
            yield "  None of its first calls gave a score, so no more were made."
    for model in outcome.failed:
        yield f"{model} failed: see the error above."
    if outcome.cost:
        used, limit = (np.format_float_positional(money, 6, fractional=False, trim="-") for money in outcome.cost)
        yield f"{'Scoring' if outcome.only_scores else 'The study'} has used {used} of its max_cost of {limit}{marked}."
    yield from _what_next(outcome, out, marked)


def _what_next(outcome: Outcome, out: Path, marked: str) -> Iterator[str]:
    work = "requested scores" if outcome.only_scores else f"{outcome.planned:,} generations{marked}"
    missing = f"{outcome.missing_scores:,} scores are missing, and results leave their items out."
    if outcome.missing:
        missing = f"{outcome.missing:,} of {outcome.planned:,} generations are missing."
    if outcome.signal:
        yield "Stopped. Finished work is in the log, and the same command resumes."
    elif outcome.at_max_cost and outcome.exit_status:
        yield (
            f"Stopped at max_cost: what is left could not pay for the longest reply that "
            f"{' or '.join(sorted(outcome.at_max_cost))} may write. {missing} Raise max_cost, and the same command "
            "resumes."
        )
    elif outcome.missing or outcome.missing_scores:
        if outcome.failed:
            yield f"{missing} Once the error is dealt with, the same command resumes."
        else:
            yield f"{missing} The same command tries them again."
    elif outcome.failed:
        return
    elif not (outcome.planned or outcome.only_scores):
        yield "Nothing to do: the study's cells are hidden, or this shard has no items."
    elif outcome.shard.total > 1:
        yield f"Shard {outcome.shard.number}/{outcome.shard.total} has all its {work}."
        yield f"For the other shards: steinerscale status {quote(str(out))}"
    else:
        yield f"{'Done' if outcome.tallies or outcome.scores else 'Nothing to do'}: {out} has all {work}."
        yield f"Next: steinerscale analyze {quote(str(out))}"


def _generation_lines(model: str, tally: Tally, out: Path) -> Iterator[str]:
    asked = max(tally.generations - tally.carried_over, 1)
    unparsed, truncated = tally.unparsed / asked, tally.truncated / asked
    rates = f"unparsed {unparsed:.1%}, truncated {truncated:.1%}"
    if tally.compared:
        rates += f", identical replies {tally.identical / tally.compared:.1%} within teams"
    yield f"{model}: {tally.generations:,} generations in {duration(tally.seconds)}; {rates}"
    if tally.carried_over:
        yield f"  {tally.carried_over:,} of these cost nothing: a team had stopped, and its replies stand."
    if tally.stopped_early:
        yield (
            f"  To save time, `replies: needed` ended {tally.stopped_early:,} replies once they had given their answer "
            "and all that teammates are shown."
        )
    if tally.continued:
        yield f"  {tally.continued:,} of these generations continued a reply that had been stopped early or cut."
    if truncated > _WORRYING_SHARE:
        yield "  Many replies hit the token limit. Raise max_tokens unless their answers come first."
    if unparsed > _WORRYING_SHARE:
        command = f"steinerscale show {quote(str(out))} --case unparsed"
        yield f"  Many replies have no readable answer. See some with `{command}`."
    if tally.identical > _WORRYING_SHARE * tally.compared:
        yield "  Many round-1 replies repeat a teammate's word for word, which leaves a team little to add."


def _rounded_rate(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"


class ProgressDisplay:
    """A progress bar on a terminal or in a notebook, and a plain line now and then anywhere else."""

    def __init__(self, total: int) -> None:
        self._total, self._label = total, ""
        self._done = self._tokens = self._needed_for_rate = 0
        self._recent: deque[tuple[float, int, int]] = deque()
        """The time of each recent update, with `_done` and `_tokens` as they were then."""
        self._printed = time.monotonic()
        self._console = Console(stderr=True)
        self._cell_output: Any = None
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=None),
            TextColumn("{task.fields[figures]}", markup=False),
            console=self._console,
            transient=True,
            expand=True,
            refresh_per_second=2,
        )
        self._task = self._bar.add_task("", total=total, figures="")

    def __enter__(self) -> Self:
        if self._console.is_interactive and not self._console.is_jupyter:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._bar.live.stop()
        self._show_in_notebook(f"{self._done:,}/{self._total:,}")

    def loading(self, model: str) -> None:
        self._label = printable(model).rsplit("/", 1)[-1][-24:]
        self._bar.update(self._task, description=self._label, figures="loading")
        self._show_in_notebook("loading")

    def loaded(self, in_flight: int) -> None:
        """Start the clock anew, as a worker joins or comes back. The engines hold `in_flight` replies at once."""
        # Replies finish in bursts, and the first few long after the start. Their rate says nothing until about as
        # many have finished as are in flight.
        self._needed_for_rate = min(in_flight, (self._total - self._done) // 2)
        self._recent.clear()
        self.advance(0, 0)

    def advance(self, generations: int, tokens: int) -> None:
        now = time.monotonic()
        self._done += generations
        self._tokens += tokens
        self._recent.append((now, self._done, self._tokens))
        while len(self._recent) > 2 and now - self._recent[0][0] > _RATE_SECONDS:
            if self._done - self._recent[1][1] < self._needed_for_rate:
                break
            self._recent.popleft()
        figures = f"{self._done:,}/{self._total:,}, {self._pace(now)}"
        self._bar.update(self._task, completed=self._done, figures=figures)
        if self._console.is_jupyter and now - self._printed >= _NOTEBOOK_SECONDS:
            self._printed = now
            self._show_in_notebook(figures)
        elif not self._bar.live.is_started and now - self._printed >= _LINE_SECONDS:
            self._printed = now
            note(f"{self._label}: {figures}")

    def _pace(self, now: float) -> str:
        since, done, tokens = self._recent[0]
        if self._done == done or now == since:
            return "waiting for replies"
        if self._done - done < self._needed_for_rate:
            return "measuring the rate"
        rate = (self._done - done) / (now - since)
        left = duration(max(0, self._total - self._done) / rate)
        token_rate = (self._tokens - tokens) / (now - since)
        return f"{_rounded_rate(rate)}/s, {_rounded_rate(token_rate)} tokens/s, {left} left"

    def _show_in_notebook(self, figures: str) -> None:
        """Replace one output of the cell. Rich's own bar would need ipywidgets there."""
        if self._console.is_jupyter:
            from IPython.display import display

            text = f"{self._label}: {figures}"
            bar = f'<progress value="{self._done}" max="{self._total}"></progress> {html.escape(text)}'
            if self._cell_output is None:
                self._cell_output = display({"text/plain": text, "text/html": bar}, raw=True, display_id=True)
            else:
                self._cell_output.update({"text/plain": text, "text/html": bar}, raw=True)
