import re
import shlex

import numpy as np
import pytest
from reports import REPLY, cli
from studies import run, simulated
from support import ROOT
from synthetic import SyntheticLog, Votes

from steinerscale.analysis.transcripts.cases import Wanted, find_cases
from steinerscale.analysis.transcripts.reading import read_transcripts
from steinerscale.errors import SteinerscaleError
from steinerscale.logs.reading import Log
from steinerscale.logs.store import Store

NAN = np.nan
RULES = ("wrong_then_right", "outvoted", "pulled_to_majority", "unparsed")


def items_by_rule(root, count=99, seed=0, rules=RULES):
    log = Log(root)
    found = {rule: find_cases(log, rule, Wanted(), count=count, seed=seed) for rule in rules}
    labels = log.catalog.items("task")
    return {rule: sorted(int(labels[case.item_id].label) for case in cases) for rule, cases in found.items()}


def write_rounds(root, kind, pairs, protocol="debate"):
    log = SyntheticLog(root, len(pairs), kind=kind)
    first, last = np.array(pairs).transpose(1, 0, 2)
    log.add(first)
    log.add(last, stage=(protocol, 2))
    return log


def test_rules_on_votes(tmp_path):
    pairs = [
        ([1, 1, 2], [0, 0, 1]),  # All wrong, then right.
        ([1, 1, 2], [0, 1, 2]),  # A tie is not right.
        ([0, 1, 1], [0, 0, 0]),  # Outvoted.
        ([0, 1, 2], [0, 0, 0]),  # A tie is not a loss.
        ([-1, -1, -1], [0, 0, 0]),  # Silent, not wrong.
        ([0, 0, 0], [0, -1, 0]),
    ]
    write_rounds(tmp_path, "number", pairs)
    assert items_by_rule(tmp_path) == {
        "wrong_then_right": [0],
        "outvoted": [2],
        "pulled_to_majority": [],
        "unparsed": [4, 5],
    }


@pytest.mark.parametrize(("protocol", "pulled"), [("debate", [0]), ("self", [])])
def test_rules_on_estimates(tmp_path, protocol, pulled):
    pairs = [
        ([3, 0.1, 3], [3, 2.5, 3]),  # Pulled.
        ([3, 0.1, 3], [3, -2, 3]),  # It moved away from the others.
        ([3, 0.1, 3], [3, 0.9, 3]),  # It stayed in range.
        ([3, 0.1, 3], [3, NAN, 3]),
        ([2, 2, 3], [1.5, -1.5, 0]),  # All wrong, then right.
    ]
    write_rounds(tmp_path, "estimate", pairs, protocol)
    assert items_by_rule(tmp_path) == {
        "wrong_then_right": [4],
        "outvoted": [],
        "pulled_to_majority": pulled,
        "unparsed": [3],
    }


@pytest.mark.parametrize(("protocol", "found"), [("", True), ("round table", True), ("self", False)])
def test_an_imported_debate_can_pull_a_member_to_the_majority(tmp_path, protocol, found):
    answers = [(1, agent, value) for agent, value in enumerate([1e5, 100, 1e5])] + [(2, n, 1e5) for n in range(3)]
    rows = [f"q,100,{protocol * (round > 1)},{round},{agent},FINAL: {value}" for round, agent, value in answers]
    (tmp_path / "own.csv").write_text("\n".join(["item,reference,protocol,round,agent,response", *rows]))
    cli("import", tmp_path / "own.csv", "--kind", "estimate", "--out", tmp_path / "logs")
    assert len(find_cases(Log(tmp_path / "logs"), "pulled_to_majority", Wanted(), count=1, seed=0)) == found


def test_the_choice_follows_the_seed_and_not_the_files(tmp_path):
    answers = np.tile([0, 1, 1], (60, 1))
    SyntheticLog(tmp_path / "whole", 60).add(answers)
    split = SyntheticLog(tmp_path / "split", 60)
    split.add(answers[:30], items=np.arange(30, 60))
    split.add(answers[:30])
    chosen = items_by_rule(tmp_path / "whole", 3)
    assert len(chosen["outvoted"]) == 3
    assert chosen == items_by_rule(tmp_path / "split", 3) != items_by_rule(tmp_path / "whole", 3, seed=1)


def test_the_search_reads_no_text_and_stops_early(tmp_path, monkeypatch):
    log = SyntheticLog(tmp_path, 50)
    for model in range(6):
        log.study(Votes.planted(50, icc=0.2), f"m{model}", sizes=(4,))
    reads, read = [], Store.read
    monkeypatch.setattr(Store, "read", lambda *given: reads.append(given[2]) or read(*given))
    assert len(find_cases(Log(tmp_path), "outvoted", Wanted(), count=2, seed=0)) == 2
    assert len(reads) == 2 and not any("response" in columns for columns in reads)
    assert not find_cases(Log(tmp_path), "averaged_away", Wanted(), count=2, seed=0) and len(reads) == 2


@pytest.mark.parametrize(
    ("kind", "answers", "outcome"),
    [
        ("number", [0, 5, 5], "The vote goes to 5 (wrong), with 2 of 3."),
        ("number", [0, 5, -1], "The vote is tied at 1 of 3 between 0 (right) and 5 (wrong)."),
        ("number", [-1, -1], "No member gave an answer."),
        (
            "estimate",
            [0.0, 1.0, NAN],
            "The geometric mean is 3.16, 0.50 orders of magnitude above the reference: right.",
        ),
        (
            "estimate",
            [400.0, 401],
            "The geometric mean is 3.16e400, 400.50 orders of magnitude above the reference: wrong.",
        ),
    ],
)
def test_outcomes(tmp_path, kind, answers, outcome):
    SyntheticLog(tmp_path, 1, kind=kind).add([answers])
    log = Log(tmp_path)
    (transcript,) = read_transcripts(log, find_cases(log, None, Wanted(), count=1, seed=0))
    assert transcript.rounds[0].outcome == outcome


def test_an_unfinished_team_can_be_shown_but_is_no_case(tmp_path):
    SyntheticLog(tmp_path, 1).add([[0, 1, 1]], size=5)
    assert "Unfinished: the log has 3 of 5 replies." in cli("show", tmp_path)
    assert "The log has no such cases." in cli("show", tmp_path, "--case", "outvoted")


def test_show_prints_prompts_judges_and_a_command_that_repeats_it(tmp_path):
    run(tmp_path, protocol=["self", "debate"], judges=[{"mode": "pick"}], repeats=2)
    printed = cli("show", tmp_path / "logs")
    assert "SIMULATED" in printed and "team of 3, debate" in printed and "--- Judge" in printed
    assert "prompt (user)" not in printed
    command = shlex.split(printed.splitlines()[1].removeprefix("To see it again: "))
    assert cli(*command[1:], "--seed", 5) == printed
    quoted = [line[4:] for line in printed.split("--- Round 2")[0].splitlines() if "simulated reply" in line]
    second_round = cli(*command[1:], "--prompts").split("--- Round 2")[1].split("--- Judge")[0]
    assert len(quoted) == 3 and all(f"  > {line}" in second_round for line in quoted)
    assert "team of 1, self" in cli("show", tmp_path / "logs", "--size", 1, "--protocol", "self")


def test_replies_stay_text_in_the_terminal(hostile):
    printed = cli("show", hostile.logs, "--case", "unparsed", "--count", 2)
    assert "\x1b" not in printed + hostile.printed and "\u202e" not in printed + hostile.printed
    assert "  | " + REPLY.replace("\x1b", "\\x1b").replace("\n", "\n  | ") in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--case", "outvote"], "Did you mean 'outvoted'"),
        (["--task", "tsak"], "no task 'tsak'"),
        (["--team", "modle"], "Did you mean 'model'"),
        (["--item", "7"], "Its ids look like '000000'"),
        (["--protocol", "debate"], "no protocol 'debate'"),
        (["--size", "9"], "No team matches"),
        (["--size", "9", "--case", "unparsed"], "No team matches"),
    ],
)
def test_show_names_what_is_wrong(tmp_path, options, message):
    SyntheticLog(tmp_path, 2).add([[0, 1], [1, 1]])
    with pytest.raises(SteinerscaleError, match=message):
        cli("show", tmp_path, *options)


def speakers_and_prompts(printed):
    """Each reply's heading, with the lines that follow it."""
    parts = re.split(r"^((?:Agent|Member) \d+.*): [A-Z]+, .*$", printed, flags=re.M)
    return list(zip(parts[1::2], parts[2::2], strict=True))


@pytest.mark.parametrize("protocol", ["debate", {"topology": "ring"}, {"show": "answers"}])
def test_a_member_is_headed_by_the_number_that_its_prompt_gives_it(tmp_path, protocol):
    run(tmp_path, team_sizes=[5], rounds=3, protocol=[protocol])
    later = speakers_and_prompts(cli("show", tmp_path / "logs", "--prompts"))[5:]
    assert len(later) == 10
    for heading, lines in later:
        assert re.match(r"Agent \d+", heading)[0] == re.search(r"You are (Agent \d+)\.", lines)[1]


@pytest.mark.parametrize("protocol", ["debate", {"layout": "private"}])
def test_a_number_in_a_prompt_leads_to_the_reply_that_it_quotes(tmp_path, protocol):
    run(tmp_path, team_sizes=[5], rounds=3, protocol=[protocol], engine=simulated(accuracy=0.2, icc=0.01))
    replies = speakers_and_prompts(cli("show", tmp_path / "logs", "--prompts"))
    for earlier, later in ((replies[:5], replies[5:10]), (replies[5:10], replies[10:])):
        # The last number in a heading is the member's name throughout.
        said = {
            re.findall(r"\d+", heading)[-1]: re.findall(r"^  \| (.*)", lines, re.M)[:2] for heading, lines in earlier
        }
        shared = {numbers[0]: numbers[-1] for numbers in (re.findall(r"\d+", heading) for heading, _ in later)}
        assert len({tuple(text) for text in said.values()}) > 2
        for _, lines in later:
            listed = re.search(r"Agents 1 to 4 are Members (.*)\.", lines)
            members = dict(zip("1234", listed[1].split(", "), strict=True)) if listed else shared
            quoted = re.findall(r"> Agent (\d):\n  > (.*)\n  > (.*)", lines)
            assert len(quoted) == len(members)
            assert all(text == said[members[number]] for number, *text in quoted)


def test_a_critics_comments_and_a_pool_of_samples_are_shown(tmp_path):
    cli("run", ROOT / "examples/critic/study.yaml", "--out", tmp_path)
    printed = cli("show", tmp_path, "--protocol", "critic,model=beta", "--size", 3)
    titles = re.findall(r"^--- (.*?)\.", printed, re.M)
    assert titles[:3] == ["Round 1", "Critic before round 2", "Round 2"] and "COMMENT, not an answer" in printed
    assert "--- Samples that belong to no team" in cli("show", tmp_path, "--size", 0)


def test_a_debate_opens_with_every_answer_in_every_round(tmp_path):
    log = SyntheticLog(tmp_path, 1)
    log.add([[5, 5, 0]])
    log.add([[5, 0, 0]], stage=("debate", 2))
    log.add([[-1, 0, 0]], stage=("debate", 3))
    grid = cli("show", tmp_path).split("marks a change):\n")[1].split("\n\n--- Round 1")[0]
    assert [re.split(r"  +", line.strip()) for line in grid.splitlines()] == [
        ["Round 1", "Round 2", "Round 3"],
        ["Agent 1", "5 (wrong)", "5 (wrong)", "no answer *"],
        ["Agent 2", "5 (wrong)", "0 (right) *", "0 (right)"],
        ["Agent 3", "0 (right)", "0 (right)", "0 (right)"],
        ["The team", "5 (wrong)", "0 (right) *", "0 (right)"],
    ]


def test_a_short_transcript_follows_the_same_members_and_those_who_turned_the_vote(tmp_path):
    log = SyntheticLog(tmp_path, 1)
    first = [0] * 8 + [1] * 12
    log.add([first])
    log.add([[*first[:17], 0, 0, 0]], stage=("debate", 2))
    (case,) = find_cases(Log(tmp_path), "improved", Wanted(), count=1, seed=0)
    (transcript,) = read_transcripts(Log(tmp_path), [case], abridged=True)
    before, after = ([reply.speaker for reply in round.replies] for round in transcript.rounds)
    assert before == after and len(before) == 6 and {"Agent 18", "Agent 19", "Agent 20"} < set(before)
    changed = [name for name, answers in transcript.grid.rows if answers[1].changed]
    assert len(transcript.grid.rows) == 21 and changed == ["Agent 18", "Agent 19", "Agent 20", "The team"]


def test_a_complete_team_is_shown_before_unfinished_ones_and_without_its_blank_lines(tmp_path):
    log = SyntheticLog(tmp_path, 40)
    log.add(np.zeros((39, 1), int), size=3)
    log.add([[0, 0, 0]], items=[39], response="FINAL: 0\n\n")
    printed = cli("show", tmp_path)
    assert "with 3 of 3." in printed and printed.endswith("  | FINAL: 0\n")
