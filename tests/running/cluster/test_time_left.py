"""The time left that a run shows, against the time that it then takes."""

import re
from types import SimpleNamespace

import pytest

from steinerscale.running import outcome


@pytest.mark.parametrize("batch_seconds", [20, 400])
def test_every_estimate_is_near_the_truth_when_replies_come_in_bursts(monkeypatch, batch_seconds):
    clock, lines = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(outcome, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(outcome, "duration", str)
    monkeypatch.setattr(outcome, "note", lambda line: lines.append((clock.now, line)))
    monkeypatch.setattr(outcome, "_LINE_SECONDS", 0)
    batches = 40
    display = outcome.ProgressDisplay(batches * 256)
    for clock.now in (-250.0, 0.0):  # The first engine crashes, and loading again is no part of the rate.
        display.loaded(3 * 256)
    for batch in range(batches):
        # Of each batch, one short reply finishes early, and the rest together.
        for share, replies in [(0.2, 0), (0.5, 1), (0.9, 0), (1, 255)]:
            clock.now = (batch + share) * batch_seconds
            display.advance(replies, 0)
    shown = [(now, float(left[1])) for now, line in lines if (left := re.search(r"(\S+) left", line))]
    assert shown[0][0] <= 3 * batch_seconds
    for now, left in shown:
        truth = batches * batch_seconds - now
        assert left == pytest.approx(truth, rel=0.35, abs=1.4 * batch_seconds)


def test_a_slow_run_shows_its_rates_as_fractions(monkeypatch):
    clock, lines = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(outcome, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(outcome, "note", lines.append)
    display = outcome.ProgressDisplay(100)
    display.loaded(8)
    clock.now = 100.0
    display.advance(8, 40)
    assert "0.08/s, 0.4 tokens/s" in lines[-1]
