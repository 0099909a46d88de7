"""What `analyze` prints."""

import textwrap
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from steinerscale.analysis.number_format import INTERVAL
from steinerscale.analysis.replication.verdicts import VERDICTS
from steinerscale.plain_tables import aligned
from steinerscale.reporting.names import SIMULATED, one_line
from steinerscale.reporting.section import plugin_headlines
from steinerscale.reporting.text.answer import detail_rows, opening
from steinerscale.reporting.text.overview import Overview
from steinerscale.reporting.text.verdicts import tally, tested

_WIDTH = 110
_MOST_NAMED = 6


def summary_lines(overview: Overview, *, details: bool = False) -> Iterator[str]:
    """The answer's table and sentences, then whatever bears on them. `details` adds a row for every claim."""
    tables, answer = overview.tables, opening(overview.tables, overview.short)
    for sentence in overview.unfinished:
        yield _wrapped(f"UNFINISHED: {sentence}")
    if "simulated" in overview.origins:
        yield f"{SIMULATED}, for the teams that are marked." if "real" in overview.origins else f"{SIMULATED}."
    if answer.rows:
        yield from ("", *_table(answer.header, answer.rows), "")
        yield from (*map(_wrapped, answer.sentences), "")
    for scope in overview.scopes:
        for headline in plugin_headlines(scope):
            yield _wrapped(f"On {headline.subject}: {' '.join(headline.sentences)}")
    for caution in overview.cautions:
        task = f"{caution.task} (simulated)" if caution.simulated and "real" in overview.origins else caution.task
        yield _wrapped(f"Warning: {task}: {caution.text}")
    if judged := sorted(tested(overview.findings), key=lambda finding: VERDICTS.index(finding.verdict)):
        yield f"The paper's findings{' so far' if overview.unfinished else ''}: {tally(overview.findings)}."
        for found in judged:
            yield "  " + _wrapped(f"{found.verdict}: {found.finding.claim} (finding {found.finding.number})")
    if details and answer.rows:
        yield from (*_table(*detail_rows(tables, overview.short)), "")
    yield _wrapped(" ".join([*answer.notes, reading_note(overview)]))
    if tables.options.by:
        yield _wrapped(f"The curves by {' and '.join(tables.options.by)} are in category_scaling.csv.")
    if others := _other_conditions(overview):
        named = "; ".join(others[:_MOST_NAMED])
        if len(others) > _MOST_NAMED:
            named += f"; and {len(others) - _MOST_NAMED} more"
        yield _wrapped(f"Also in the tables, and featured here with --condition: {named}")


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    return aligned([list(map(one_line, row)) for row in (header, *rows)], len(header))


def _other_conditions(overview: Overview) -> list[str]:
    """Those that have replies to a task and are not in its summary."""
    cells = overview.tables["cells"].query("replies > 0")
    featured = {(scope.task, scope.condition) for scope in overview.scopes}
    return sorted({condition for _, condition in set(zip(cells["task"], cells["condition"], strict=True)) - featured})


def written(overview: Overview, files: Collection[str], out: Path) -> Iterator[str]:
    omitted = overview.tables.omitted
    left_out = f" ({len(omitted)} others were left out: omitted.csv says why)" if omitted else ""
    yield f"Tables: {len(overview.tables)} as CSV, and the main ones as LaTeX, in {out / 'tables'}{left_out}"
    if "report.html" in files:
        yield f"Figures: {sum(name.endswith('.pdf') for name in files)}, as PDF and PNG, in {out / 'figures'}"
        yield f"Report: {out / 'report.html'}"


def reading_note(overview: Overview) -> str:
    options = overview.tables.options
    notes = [f"Brackets hold {options.level * 100:g}% intervals over items."]
    if any(scope.type.error for scope in overview.scopes):
        clipped = "not clipped" if options.clip == float("inf") else f"clipped at {options.clip:g}"
        notes.append(f"Errors of estimates are in orders of magnitude, {clipped}.")
    if "cost" in overview.tables and (overview.tables["cost"]["counted"] == "needed").any():
        notes.append("Costs count replies as far as they are read.")
    if options.strict:
        notes.append("Answers without a marker, in a concluding sentence, count as unparsed.")
    if options.subset:
        notes.append(f"Only the subset {options.subset} is analysed.")
    return " ".join(notes)


def _wrapped(text: str) -> str:
    wrapper = textwrap.TextWrapper(_WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    # No line breaks inside an interval.
    return wrapper.fill(INTERVAL.sub(lambda match: match[0].replace(" ", "\0"), one_line(text))).replace("\0", " ")
