"""report.html: one file, with no script and nothing to fetch, whose lists of items keep to a fixed number of bytes."""

import base64
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup

from steinerscale.analysis.number_format import INTERVAL, counted, format_estimate, plain
from steinerscale.analysis.replication.verdicts import tally, tested
from steinerscale.analysis.report_inputs import ReportInputs
from steinerscale.analysis.scopes import Scope
from steinerscale.analysis.transcripts.cases import Breakdown, Case, CaseList
from steinerscale.analysis.transcripts.reading import excerpt
from steinerscale.analysis.transcripts.rules import OVERLAPPING, RULES, Phase
from steinerscale.reporting.cautions import LIMITS
from steinerscale.reporting.names import SIMULATED
from steinerscale.reporting.printed import question, reference, show_command
from steinerscale.terminal import printable

if TYPE_CHECKING:
    from steinerscale.reporting.contents import Contents

LIST_BYTES = 1_000_000
TRANSCRIPT_BYTES = 1_000_000

_CAPTIONS: dict[Phase, str] = {
    "first": "Round 1",
    "later": "After revision or a judge, against the same team's round 1",
    "steps": "Relays",
}
_ON_SIMULATED = {"agrees": "inside the band", "differs": "outside the band", "inconclusive": "undecided"}
"""Verdicts in words that cannot pass a simulation off as a replication."""


def prepare_page(contents: "Contents", inputs: ReportInputs) -> jinja2.Template:
    """A template that lacks only the `images`. The rest is done here, while those are being drawn."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        format_estimate=format_estimate,
        around_intervals=INTERVAL.split,
        counted=counted,
        plain=plain,
        thousands="{:,}".format,
        excerpt=excerpt,
        question=question,
        reference=reference,
        tally=tally,
        tested=tested,
        base64=lambda data: base64.b64encode(data).decode(),
    )
    environment.globals.update(SIMULATED=SIMULATED, ON_SIMULATED=_ON_SIMULATED, RULES=RULES, OVERLAPPING=OVERLAPPING)
    environment.globals.update(LIMITS=LIMITS, contents=contents, short=contents.short, inputs=inputs)
    cases = _ItemLists(contents, inputs, environment)
    return environment.get_template("report.html", globals={"cases": cases})


def _printable(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


class _ItemLists:
    """What `cases.html` shows. Each item is rendered here, where its size is needed."""

    def __init__(self, contents: "Contents", inputs: ReportInputs, environment: jinja2.Environment) -> None:
        self._contents, self._inputs = contents, inputs
        counted_tasks = {(row.group.task, row.group.simulated) for row in contents.tables.breakdowns}
        featured = (scope for scope in contents.scopes if scope.featured)
        self.scopes = [scope for scope in featured if (scope.task, scope.simulated) in counted_tasks]
        self.macros: Any = environment.get_template("case_lists.html").make_module({"cases": self})
        self.anchors = {cases: f"list-{number}" for number, cases in enumerate(inputs.lists)}
        self.entries: dict[CaseList, list[Markup]] = {}
        """For each list that there is room for, the HTML of its first items."""
        self._add_entries()
        self._add_transcripts()

    def anchor(self, task: str, simulated: bool) -> str:
        """The id of a task's counts."""
        for scope, slug in self._contents.slugs.items():
            if (scope.task, scope.simulated) == (task, simulated) and scope in self.scopes:
                return f"items-{slug}"
        return "cases"

    def tables(self, scope: Scope) -> list[tuple[str, list[str], list[Breakdown]]]:
        """The caption, the rules and the rows of each of a task's tables of counts."""
        task, tables = (scope.task, scope.simulated), []
        own = [row for row in self._contents.tables.breakdowns if (row.group.task, row.group.simulated) == task]
        own.sort(key=lambda row: row.condition != scope.condition)
        for phase, caption in _CAPTIONS.items():
            if rows := [row for row in own if row.phase == phase]:
                tables.append((caption, [rule for rule in RULES if any(rule in row.lists for row in rows)], rows))
        return tables

    def command(self, row: Breakdown, **further: object) -> str:
        """The command that shows a result's teams. An option that is None is left out."""
        labels = {"task": row.group.task, "team": row.group.team.label, "condition": row.condition}
        options = {**labels, "protocol": row.protocol, "size": row.size, **further}
        if "case" in further:
            options["subset"] = self._contents.tables.options.subset
        return show_command(self._inputs.logs, options, self._inputs.reading_options)

    def _add_entries(self) -> None:
        """The first item of each list, then the second, and so on, until there is no more room."""
        room = LIST_BYTES
        places = [(position, cases) for cases in self._inputs.lists for position in range(len(cases.listed))]
        for position, cases in sorted(places, key=lambda place: place[0]):
            entry = self.macros.entry(cases.result, cases.listed[position], None)
            room -= _size(entry) if position else _size(self.macros.item_list(cases, [entry]))
            if room < 0:
                return
            self.entries.setdefault(cases, []).append(entry)

    def _add_transcripts(self) -> None:
        """Add to its entries each transcript that there is room for, in the order in which they were chosen."""
        places: dict[Case, list[tuple[CaseList, int]]] = defaultdict(list)
        for cases, entries in self.entries.items():
            for position, listed in enumerate(cases.listed[: len(entries)]):
                places[listed.case].append((cases, position))
        room = TRANSCRIPT_BYTES
        for case, transcript in self._inputs.transcripts.items():
            for cases, position in places[case]:
                entry = self.macros.entry(cases.result, cases.listed[position], transcript)
                if (added := _size(entry) - _size(self.entries[cases][position])) <= room:
                    self.entries[cases][position] = entry
                    room -= added


def _size(html: str) -> int:
    return len(html.encode())
