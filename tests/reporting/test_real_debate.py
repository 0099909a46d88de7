"""The report on a small real debate: SmolLM3-3B in teams of three, beside the same members revising alone."""

import html
import re
from collections import Counter
from types import SimpleNamespace

import pandas as pd
import pytest
from reports import cli
from support import ROOT

from steinerscale import read_logs

LOG = ROOT / "tests/logs/real-debate/log"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real-debate")
    printed = cli("analyze", LOG, "--out", folder)
    return SimpleNamespace(printed=printed, folder=folder, page=(folder / "report.html").read_text())


@pytest.fixture(scope="module")
def replies():
    return read_logs(LOG)


def vote(team):
    """A team's score, counted from the last number on each member's first line."""
    first_lines = [text.splitlines()[0].replace(",", "") for text in team["response"]]
    counts = Counter(float(re.findall(r"-?[\d.]+", line)[-1]) for line in first_lines)
    leaders = [answer for answer in counts if counts[answer] == max(counts.values())]
    return leaders.count(float(team["reference"].iloc[0])) / len(leaders)


@pytest.mark.parametrize(("protocol", "round"), [(None, 1), ("debate", 2), ("self", 2)])
def test_the_reported_vote_is_that_of_the_replies(report, replies, protocol, round):
    members = replies[(replies["role"] == "member") & (replies["round"] == round)]
    rows = pd.read_csv(report.folder / "tables/scaling.csv")
    rows = rows[(rows["source"] == "observed") & (rows["metric"] == "plurality") & (rows["round"] == round)]
    if protocol:
        members, rows = members[members["protocol"] == protocol], rows[rows["protocol"] == protocol]
    votes = [vote(team) for _, team in members.groupby("item_id")]
    assert len(votes) == 12
    assert rows["value"].item() == pytest.approx(sum(votes) / 12, abs=1e-5)


def test_a_debate_that_gains_no_more_than_its_control_is_no_win(report):
    assert "No protocol is shown to beat" in report.printed
    assert "only 12 items" in report.printed and "simulated" not in report.printed
    assert "better" not in set(pd.read_csv(report.folder / "tables/answer.csv")["verdict"])


def test_the_page_and_show_quote_what_the_members_wrote(report, replies):
    reasons = replies["response"].str.extract(r"Reason: (.{40})")[0].dropna()
    page, shown = html.unescape(report.page), cli("show", LOG, "--case", "improved", "--protocol", "debate")
    assert any(reason in page for reason in reasons)
    assert any(reason in shown for reason in reasons)
    assert "Round 2" in shown and "RIGHT" in shown
