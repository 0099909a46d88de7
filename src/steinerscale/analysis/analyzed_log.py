"""What `analyze` returns: the analyses' tables, and the verdicts on the paper's findings that follow from them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from steinerscale.analysis.cell.task import Options
from steinerscale.analysis.results import Table, Tables
from steinerscale.analysis.scopes import Scope, find_scopes
from steinerscale.analysis.transcripts.case_lists import Breakdown
from steinerscale.analysis.unfinished import MARK, UNFINISHED, mark
from steinerscale.settings import Setting

if TYPE_CHECKING:
    from steinerscale.analysis.replication.verdicts import Judged

DERIVED_TABLES = ("findings", "findings_evidence", "omitted")
"""Made from the other tables, when one of them is first asked for."""


class AnalyzedLog(Tables):
    """Every table that `steinerscale analyze` writes, by name, with what figures and sentences need beside them."""

    def __init__(
        self,
        tables: Tables,
        declared: Sequence[Table],
        settings: Mapping[str, Setting],
        options: Options,
        condition: str | None,
        breakdowns: Sequence[Breakdown],
    ) -> None:
        super().__init__(tables, tables.omitted)
        self.declared, self.settings, self.options, self.condition = declared, settings, options, condition
        self.breakdowns = breakdowns

    @cached_property
    def scopes(self) -> list[Scope]:
        """Each task under its featured condition."""
        return find_scopes(
            self._frames,
            self.settings,
            self.condition,
            self.options.subset,
            mean=self.options.mean,
            level=self.options.level,
        )

    @cached_property
    def verdicts(self) -> list["Judged"]:
        from steinerscale.analysis.replication.findings import judge_findings  # That package is built on this one.

        return judge_findings(self.scopes)

    @cached_property
    def _derived(self) -> dict[str, pd.DataFrame]:
        from steinerscale.analysis.replication.verdicts import findings_tables

        tables = findings_tables(self.verdicts)
        if UNFINISHED.name in self:
            tables["findings"] = tables["findings"].assign(note=f"{MARK} study")
            tables["findings_evidence"] = mark(tables["findings_evidence"], self[UNFINISHED.name])
        return tables | {"omitted": pd.DataFrame(self.omitted.items(), columns=["table", "reason"])}

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self._derived[name] if name in DERIVED_TABLES else super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        return iter([*self._frames, *DERIVED_TABLES])

    def __getstate__(self) -> dict[str, Any]:
        """Without the verdicts, whose rules cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "verdicts"}
