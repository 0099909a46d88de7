"""What the terminal and the page both say of the tables, beside the answer: findings, cautions and missing work."""

from dataclasses import dataclass
from functools import cached_property

from steinerscale.analysis.analyzed_log import AnalyzedLog
from steinerscale.analysis.replication.verdicts import Judged
from steinerscale.analysis.scopes import Scope
from steinerscale.analysis.unfinished import unfinished_sentences
from steinerscale.reporting.names import ShortNames
from steinerscale.reporting.text.cautions import Caution, cautions


@dataclass(frozen=True)
class Overview:
    tables: AnalyzedLog
    short: ShortNames

    @classmethod
    def of(cls, tables: AnalyzedLog) -> "Overview":
        return cls(tables, ShortNames.of(tables, tables.settings))

    @property
    def scopes(self) -> list[Scope]:
        return self.tables.scopes

    @property
    def findings(self) -> list[Judged]:
        return self.tables.verdicts

    @cached_property
    def cautions(self) -> list[Caution]:
        return cautions(self.tables, self.short)

    @cached_property
    def unfinished(self) -> list[str]:
        return list(unfinished_sentences(self.tables))

    @property
    def origins(self) -> set[str]:
        return {"simulated" if simulated else "real" for simulated in self.tables["cells"]["simulated"]}
