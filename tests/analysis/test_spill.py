import weakref

import numpy as np
from synthetic import SyntheticLog

from steinerscale import analyze, stats
from steinerscale.analysis.interfaces import ANALYSES
from steinerscale.analysis.spill import Spill


def test_statistics_come_back_whole_and_in_order():
    spill, values = Spill(), np.arange(12.0).reshape(4, 3)
    for column in range(3):
        spill.add(
            (stats.reduction(stats.mean(values[:, column]), stats.mean(np.full(4, 10.0))), np.zeros((0, 2), bool))
        )
    assert [(round(each.value, 9), empty.shape) for each, empty in spill] == [(v, (0, 2)) for v in (0.55, 0.45, 0.35)]


def test_a_finished_cell_leaves_no_curve_or_pool_in_memory(tmp_path, monkeypatch):
    log, arrays, alive = SyntheticLog(tmp_path, 10), [], []
    for model in "abcd":
        log.add(np.zeros((10, 2), int), model)

    def watch(cell, builder):
        alive.append(sum(each() is not None for each in arrays))
        arrays.extend(map(weakref.ref, [cell.pool.answer, cell.pooled.ways[2].point["pass"].columns[0]]))

    monkeypatch.setattr(ANALYSES["between_cells"], "add_cell", watch)
    assert "mean_scaling" in analyze(tmp_path, draws=100)
    assert alive == [0] * 4
