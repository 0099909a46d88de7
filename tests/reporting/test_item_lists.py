"""The report's way from a result to its items and transcripts."""

import html
import re
import subprocess
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from reports import MODELS, REPLY, VOTING_TASK, cli, real
from studies import run, simulated, write_task
from synthetic import Estimates, SyntheticLog, Votes, condition, row, value

from steinerscale.analysis.cell.task import Options
from steinerscale.analysis.interfaces import ANALYSES
from steinerscale.analysis.pipeline import analyze_log
from steinerscale.analysis.report_inputs import lists_by_priority
from steinerscale.analysis.transcripts.rules import OVERLAPPING
from steinerscale.logs.planned import items_kept_whole
from steinerscale.logs.reading import Log


@pytest.fixture(autouse=True)
def quick(no_figures, monkeypatch):
    monkeypatch.setattr(ANALYSES["forecast"], "task_types", ())


def with_lists(root):
    return analyze_log(Log(root), Options(draws=200), item_lists=True)


def section(logs, *options):
    cli("analyze", logs, "--out", logs.parent / "results", "--draws", 200, *options)
    return re.search(r'<section id="cases">.*?</section>', (logs.parent / "results/report.html").read_text(), re.S)[0]


def lists_of(page):
    return re.findall(r'<div class="item-list".*?</code></p>\n</div>\n', page, re.S)


def list_headed(page, heading):
    (found,) = [each for each in lists_of(page) if f"</a>{heading}:" in each]
    return found


def items_in(part, tag=""):
    return re.findall(rf'"asked"><strong>([^<]*)</strong>{tag}', part)


def run_in_bash(command):
    """Bash splits the command into words, and the CLI runs them."""
    script = f'steinerscale() {{ printf "%s\\0" "$@"; }}; {html.unescape(command)}'
    return cli(
        *subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout.decode().split("\0")[:-1]
    )


def shares(breakdown):
    assert sum(each.teams for each in breakdown.lists.values() if each.rule not in OVERLAPPING) == breakdown.teams
    return {rule: each.share for rule, each in breakdown.lists.items()}


def test_votes_are_counted_as_by_hand_and_as_in_the_scaling_table(tmp_path):
    answers = Votes.planted(80, icc=0.3, unparsed=0.1).draw(2, 4, np.random.default_rng(1))
    log = SyntheticLog(tmp_path, 81)
    log.add(answers[:, 0])
    log.add(answers[:30, 1], repeat=1)  # So that items differ in their number of teams.
    log.add(answers[:, 0, :2])
    log.add([[0, 1, 1, 1]], items=[80])  # It has no team of 2, so the curve leaves it out.
    expected, credit = Counter(), 0
    for item, team in [*enumerate(answers[:, 0]), *enumerate(answers[:30, 1])]:
        votes = Counter(team[team >= 0].tolist())
        leaders = [answer for answer in votes if votes[answer] == max(votes.values())]
        tie = 0 in leaders and len(leaders) > 1
        expected[
            "tied" if tie else "voted_right" if 0 in leaders else "outvoted" if 0 in votes else "nobody_right"
        ] += 1
        expected["unparsed"] += -1 in team
        credit += tie / max(len(leaders), 1) / (2 if item < 30 else 1) / 80
    tables = with_lists(tmp_path)
    (found,) = tables.breakdowns
    assert {rule: each.teams for rule, each in found.lists.items()} == expected and min(expected.values()) > 5
    share, point = shares(found), {"source": "observed", "n": 4}
    assert (found.teams, found.items) == (110, row(tables["scaling"], metric="pass", **point)["items"])
    assert value(tables["scaling"], metric="pass", **point) == pytest.approx(1 - share["nobody_right"])
    assert value(tables["scaling"], metric="plurality", **point) == pytest.approx(share["voted_right"] + credit)


def test_estimates_and_their_revision_add_up_to_the_tables(tmp_path):
    population = Estimates.planted(150, 1.2, 0.3, unparsed=0.1)
    SyntheticLog(tmp_path, 150, kind="estimate").study(population, sizes=(1, 3), repeats=2, rounds=3)
    tables = with_lists(tmp_path)
    first, last = map(shares, tables.breakdowns)
    assert min(first.values()) > 0 and last["improved"] > 0 < last["worsened"]
    point = {"source": "observed", "n": 3, "round": 1}
    right = value(tables["scaling"], metric="within_order", **point)
    assert right == pytest.approx(first["averaged_right"] + first["errors_cancelled"])
    held = value(tables["scaling"], metric="pass", **point)
    assert held == pytest.approx(first["averaged_right"] + first["averaged_away"])
    ended = value(tables["scaling"], metric="within_order", **point | {"round": 3})
    assert ended == pytest.approx(right + last["improved"] - last["worsened"])


@pytest.mark.parametrize(("revised", "source", "teams"), [(4, "observed", 4), (3, "first_round", 8)])
def test_an_unfinished_debate_leaves_round_1_with_the_teams_of_its_table(tmp_path, revised, source, teams):
    log = SyntheticLog(tmp_path, 4)
    log.add([[[0, 0], [1, 1]]] * 4)
    log.add([[0, 0]] * revised, stage=("debate", 2))
    tables = with_lists(tmp_path)
    first, last = tables.breakdowns
    assert (first.teams, last.teams) == (teams, revised)
    assert shares(first)["voted_right"] == value(tables["scaling"], source=source, round=1, metric="plurality")


def test_judges_and_relays_add_up_to_their_tables(tmp_path, shared):
    keys = {"team_sizes": [2], "protocol": ["debate", "relay"], "judges": [{"mode": "write", "after": 2}]}
    run(tmp_path, tasks=[{"name": "gsm8k_steps", "limit": 40}], engine=simulated(accuracy=0.7, icc=0.2), **keys)
    tables = with_lists(tmp_path / "logs")
    first, _, judge, relay = tables.breakdowns
    # In a team of two, a tie is worth a half.
    chain = value(tables["chain"], source="observed", n=2, steps=None, metric="chain")
    assert chain == pytest.approx(shares(relay)["chain_right"] + shares(relay)["chain_tied"] / 2)
    for rule, held in (("step_outvoted", True), ("step_missed", False)):
        assert {"(right)" in each.answers[0] for each in relay.lists[rule].listed} == {held}
    right = {rule: sum("(right)" in each.answers[1] for each in own.listed) for rule, own in judge.lists.items()}
    judged = value(tables["selectors"], selector="judge", metric="accuracy")
    assert right["improved"] == judge.lists["improved"].teams > 0 == right["worsened"]
    assert judged == pytest.approx((right["improved"] + right["unchanged"]) / 40)
    assert right["unchanged"] + judge.lists["worsened"].teams >= first.lists["voted_right"].teams
    page = section(tmp_path / "logs")
    (improved,) = [each for each in lists_of(page) if "--case improved" in each and "--protocol judge" in each]
    assert re.findall(r"<h5>(\w+ \d?)", improved)[:3] == ["Round 1", "Round 2", "Judge "]
    assert set(re.findall(r"<h5>(\w+)", list_headed(page, "Broke, though held"))) == {"Step"}


def test_lists_are_split_by_their_points(tmp_path):
    teams = {"all": ["dog; cat", "fish"], "half": ["puppy", "dog; owl"], "few": ["fish", "owl"], "none": ["owl", "owl"]}
    lines = [f"{item},Pets?,dog|puppy=5; cat=3; fish=2,FINAL: {each}" for item in teams for each in teams[item]]
    (tmp_path / "own.csv").write_text("\n".join(["item,question,reference,response", *lines]))
    cli("import", tmp_path / "own.csv", "--kind", "list", "--out", tmp_path / "logs")
    page = section(tmp_path / "logs")
    counts = pd.read_csv(tmp_path / "results/tables/item_counts.csv").set_index("rule")
    assert counts.loc["few_points", ["teams", "all_teams", "share"]].tolist() == [1, 4, 0.25]
    headings = ["All the points", "Half or more", "Under half", "No points"]
    assert [items_in(list_headed(page, each)) for each in headings] == [[item] for item in teams]
    assert "Reference: dog 50%; cat 30%; fish 20%\nRound 1, 50% of the points: dog ×2 (right); owl ×1" in page


def test_teams_and_tasks_take_turns_for_the_room_on_the_page(tmp_path):
    for task in ("x", "y"):
        log = SyntheticLog(tmp_path, 3, task)
        for model in "ab":
            log.add([[0, 0, 0], [0, 1, 2], [1, 1, 1]], real(model))
    groups = [cases.result.group for cases in lists_by_priority(with_lists(tmp_path))]
    assert [group.team.label + group.task for group in groups] == ["ax", "ay", "bx", "by"] * 3


def test_a_rare_right_answer_is_among_those_that_are_shown(tmp_path):
    SyntheticLog(tmp_path / "logs", 1).add([[7, 7, 7, *range(1, 7), *range(1, 7), -1, 0]])
    page = section(tmp_path / "logs")
    assert "Round 1: 7 ×3; 1 ×2; 2 ×2; 3 ×2; 0 ×1 (right); others ×6; no answer ×1" in page
    outvoted = list_headed(page, "Held, but outvoted")
    assert "Agent 17: <strong>right" in outvoted and "Agent 1: <strong>wrong" in outvoted
    assert "11 more replies not shown" in outvoted


def test_the_estimate_that_spoilt_the_mean_is_among_those_that_are_shown(tmp_path):
    SyntheticLog(tmp_path / "logs", 1, kind="estimate").add([[0, 0.1, 0.2, 0.3, 0.4, 0.5, 1.5, 0.6, 0.4, 16]])
    spoilt = list_headed(section(tmp_path / "logs"), "Held, but averaged away")
    assert "the mean is off by +2.00 orders of magnitude, and members by +0.00 to +16.00, with 8 within one" in spoilt
    assert "Agent 10: <strong>wrong" in spoilt and "4 more replies not shown" in spoilt


@pytest.mark.browser
def test_a_reader_follows_a_count_to_a_transcript_and_back(tmp_path, browser):
    log = SyntheticLog(tmp_path / "logs", 60, VOTING_TASK)
    log.add([[0, 1, 1]] * 2 + [[0, 0, 0]] * 58, real(MODELS[0]), response=REPLY)
    section(log.root)
    page = browser.new_page(java_script_enabled=False, offline=True, viewport={"width": 390, "height": 600})
    page.goto((tmp_path / "results/report.html").as_uri())
    page.click('nav a[href="#cases"]')
    shown = page.locator(".item-list:visible")
    assert shown.count() == 0
    page.get_by_role("link", name="2", exact=True).click()
    assert "Held, but outvoted: 2 of 60 items" in shown.inner_text() and 0 <= shown.bounding_box()["y"] < 100
    item = shown.locator("details", has_text="Question 1")
    assert "Reference: 1\nRound 1: 1 ×2; 0 ×1 (right)" in item.inner_text() and "Agent" not in item.inner_text()
    item.locator("summary").click()
    assert "The vote goes to 1 (wrong), with 2 of 3." in item.inner_text()
    assert item.locator("pre").all_inner_texts() == [REPLY.replace("\x1b", "\\x1b")] * 3
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    shown.get_by_role("link", name="Back to the counts").click()
    page.get_by_role("link", name="58", exact=True).click()
    assert shown.locator("details").count() == 50 and "8 more items are not shown" in shown.inner_text()


def test_lists_and_transcripts_keep_to_their_bytes_and_say_what_is_left(tmp_path, monkeypatch):
    monkeypatch.setattr("steinerscale.reporting.page.LIST_BYTES", 30_000)
    monkeypatch.setattr("steinerscale.reporting.page.TRANSCRIPT_BYTES", 100_000)
    answers = np.repeat([[0, 0, 1], [0, 1, 1], [1, 1, 2]], 70, axis=0)
    pages = []
    for name, parts in (("one", [np.arange(210)]), ("two", [np.arange(100, 210), np.arange(100)])):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        log = SyntheticLog("logs", 210)
        for items in parts:
            for model in ("a", "b"):
                log.add(answers[items], model, items=items, response="<模>" * 2000)
        pages.append(section(log.root))
    assert pages[0] == pages[1] != section(log.root, "--seed", 1)
    lists = lists_of(pages[0])
    assert len(lists) == 6 and 110_000 < len("".join(lists).encode()) <= 130_000
    shown = [len(items_in(each)) for each in lists]
    assert max(shown) - min(shown) <= 1
    for each, count in zip(lists, shown, strict=True):
        assert "70 of 210 items" in each and f"{70 - count} more items are not shown" in each
        assert "4,800 characters left out" in each
    # There is room for seven transcripts of 14 kB, and the one over goes to the first list of outvoted teams.
    assert [each.count('"tag">transcript') for each in lists] == [1, 2, 1, 1, 1, 1] and "outvoted" in lists[1]


def test_every_command_finds_its_items_whatever_the_labels(tmp_path):
    log = SyntheticLog(tmp_path / "my $(logs)", 60, VOTING_TASK, clean=57)
    answers = np.array([[0, 1, 1]] * 55 + [[1, 1, 1]] * 5)
    for model, under in ((MODELS[1], condition("-it's\n`id`!")), (MODELS[1], None), (MODELS[0], None)):
        log.add(answers, real(model), under, response=REPLY)
        answers = answers[::-1]
    page = section(log.root, "--subset", "label_clean")
    assert "<script" not in page and "<img" not in page and html.escape(REPLY[:40], quote=False) in page
    lists = lists_of(page)
    assert len(lists) == 6
    for each in lists:
        first, *_, every = re.findall(r"<code>(.*?)</code>", each, re.S)
        found = re.findall(r"^=== .*, item (\d+):", run_in_bash(every), re.M)
        assert f"{len(found)} of 57 items" in each and set(items_in(each)) <= set(found) and max(found) < "000057"
        assert f"item {items_in(each)[0]}:" in run_in_bash(first)


def test_the_commands_read_the_log_as_strictly_as_the_report(tmp_path):
    replies = ["So the answer is 7.", "So the answer is 7.", "FINAL: 7", "FINAL: 8", "FINAL: 8"]
    log = SyntheticLog(tmp_path / "logs", 1)
    log.add([[0, 0, 0, 1, 1]], response=replies, found_by=["conclusion"] * 2 + ["marker"] * 3)
    assert "</a>Held, but outvoted:" not in section(log.root)
    outvoted = list_headed(section(log.root, "--strict"), "Held, but outvoted")
    for command in re.findall(r"<code>(.*?)</code>", outvoted):
        assert "The vote goes to 1 (wrong)" in run_in_bash(command)


def test_items_that_were_kept_whole_come_first(tmp_path):
    tasks = write_task(tmp_path, {f"q{number}": (f"Question {number}?", 5) for number in range(150)})
    run(tmp_path, tasks=tasks, team_sizes=[3], rounds=1, replies="needed", prompt="answer_first", enforce_format=True)
    items = Log(tmp_path / "logs").catalog.items("mine")
    whole = {items[key].label for key in items_kept_whole(list(items))}
    page = section(tmp_path / "logs")
    assert set(items_in(page, ' <span class="tag">transcript<')) == whole and "transcript, stopped early" in page
    for each in lists_of(page):
        order = [item in whole for item in items_in(each)]
        assert order == sorted(order, reverse=True)


def test_what_is_hidden_is_neither_counted_nor_shown(tmp_path):
    log = SyntheticLog(tmp_path / "logs", 3)
    log.add([[0, 1, 1]] * 3, "kept", response="to be read")
    log.add([[0, 1, 1]] * 3, "mistake", response="to be forgotten")
    assert "to be forgotten" in section(log.root)
    cli("hide", log.root, "--team", "mistake")
    page = section(log.root)
    assert "to be read" in page and "to be forgotten" not in page and "mistake" not in page


def test_a_private_task_has_counts_and_ids_but_no_text_or_answers(tmp_path):
    (task,) = write_task(tmp_path, {"first": ("A secret question?", 271828), "second": ("Another secret?", 271828)})
    run(tmp_path, tasks=[task | {"private": True}], team_sizes=[3], rounds=2, engine=simulated(accuracy=0.9))
    page = section(tmp_path / "logs")
    assert set(items_in(page)) == {"first", "second"} and "Voted right:" in page
    assert not re.search("secret|271828|simulated reply|×", page)


def test_tables_alone_compute_no_lists(tmp_path, monkeypatch):
    SyntheticLog(tmp_path / "logs", 3).add([[0, 1, 1]] * 3)
    monkeypatch.setattr("steinerscale.analysis.transcripts.cases._results", None)
    assert "Tables:" in cli("analyze", tmp_path / "logs", "--out", tmp_path / "results", "--tables-only")
    with pytest.raises(TypeError):
        section(tmp_path / "logs")
