import re

import numpy as np
import pytest
from reports import overview
from synthetic import SyntheticLog, condition, team
from views import charts

from steinerscale.reporting.charts import Series
from steinerscale.reporting.contents import table_files
from steinerscale.reporting.printed import summary_lines


@pytest.mark.parametrize("seed", range(6))
def test_teams_that_share_no_design_all_appear_with_numbers(tmp_path, seed):
    """As logs are after interruptions, imports and several studies."""
    random, estimates = np.random.default_rng(seed), seed % 2
    log = SyntheticLog(tmp_path, 22, kind="estimate" if estimates else "number", clean=9)
    teams = [team(name, simulated=name == "c") for name in "abc"] + [team("mix", ["a", "b"], simulated=False)]
    conditions = [condition(), condition(temperature=1.0), condition("pot")]
    for who in teams:
        for index in random.choice(3, random.integers(1, 4), replace=False):
            for size in random.choice(
                [2, 6] if who.label == "mix" else [1, 2, 3, 6], random.integers(1, 3), replace=False
            ):
                protocol = random.choice(["debate", "self"]).item()
                items = np.sort(random.choice(22, random.choice([1, 12, 22]), replace=False))
                for round in range(1, random.integers(2, 5)):
                    answers = random.integers(-1, 3, (len(items), size))
                    answers = np.where(answers < 0, np.nan, answers) if estimates else answers
                    log.add(
                        answers, who, conditions[index], stage=(protocol if round > 1 else None, round), items=items
                    )
    found = overview(tmp_path, mean=seed % 3 == 2)
    assert {label for scope in found.scopes for label in scope.teams} == {"a", "b", "c", "mix"}
    latex = [text.decode() for name, text in table_files(found).items() if name.endswith(".tex")]
    assert not re.search(r"\bnan\b|<NA>", " ".join([*summary_lines(found, details=True), *latex]))
    for chart in charts(found).values():
        for panel in chart.panels:
            curves = [mark for mark in panel.marks if isinstance(mark, Series)]
            assert curves and all(np.isfinite(mark.x).all() for mark in curves), chart.name
            assert panel.names or panel.scale != "sizes" or all((np.diff(mark.x) > 0).all() for mark in curves), (
                chart.name
            )
