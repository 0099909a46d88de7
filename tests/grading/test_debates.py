"""Replies of later rounds: agreeing with peers, and copying them."""

from dataclasses import replace

import pytest
from studies import run

from steinerscale import import_file, read_logs, regrading
from steinerscale.grading import Transcript, grade
from steinerscale.running.scheduler import Scheduler

OWN = [
    "I get the same as the other agents: \\boxed{64}",
    "My result is the same as Agent 2's: \\boxed{64}.",
    "My answer matches Agent 1's answer of \\boxed{64}.",
    "This is consistent with the other agents' answers: \\boxed{64}",
    "My working is in line with that of Agent 3: FINAL: 64",
    "I come to the same final answer as Agents 1 and 2: \\boxed{64}",
    "I obtain the same result as both agents did: \\boxed{64}",
    "We reach the same total as the majority: \\boxed{64}",
    "Like the other agents, I get \\boxed{64}.",
    "My sum gives the same as the other two agents: \\boxed{64}",
    "Same as Agent 2: \\boxed{64}",
    "In agreement with the other agents: \\boxed{64}",
    "As Agent 2 found, the total is \\boxed{64}.",
    "I concur with the other agents: \\boxed{64}",
    "I agree with the other agents' answer of \\boxed{64}.",
    "I agree with Agent 2, who got \\boxed{64}.",
    "I side with Agent 1: \\boxed{64}",
    "I confirm the other agents' result: \\boxed{64}",
    "I switch to Agent 3's answer: FINAL: 64",
    "Both agents and I got \\boxed{64}.",
    "The other agents got \\boxed{64}, and I agree.",
    "The other agents got \\boxed{64}, and so did I.",
    "The other agents found \\boxed{64}, which matches mine.",
    "Agent 2 correctly found \\boxed{64}.",
    "Agent 2's answer of \\boxed{64} is correct.",
    "After checking the solutions from the other agents: \\boxed{64}",
    "Using the reasoning of the other agents, we have \\boxed{64}.",
    "I stand by my original answer: \\boxed{64}",
    "I keep my previous answer of \\boxed{64}.",
    "It is the same as my earlier answer, \\boxed{64}.",
    "Agent 1 got \\boxed{60}, but I get the same as Agent 2: \\boxed{64}.",
    "I disagree with Agent 1 and agree with Agent 2: \\boxed{64}",
    "I reach the same conclusion as the other agents: there are 64 seats.",
    "Unlike the other agents, I get \\boxed{64}.",
]
NOT_OWN = [
    "I do not get the same as Agent 2: \\boxed{60}",
    "I don't agree with Agent 2's \\boxed{60}.",
    "I cannot confirm the other agents' result: \\boxed{60}",
    "Agent 1 got the same as Agent 2: \\boxed{60}",
    "Agent 1 agrees with Agent 2: FINAL: 60",
    "Agent 1 makes the same mistake as Agent 2: \\boxed{60}",
    "Like Agent 1, Agent 2 got \\boxed{60}.",
    "I can confirm that Agent 2 wrote \\boxed{60}.",
    "Agent 2 incorrectly found \\boxed{60}.",
    "Agent 2 thinks that \\boxed{60} is correct.",
    "Agent 2 got \\boxed{60}, and I do not agree.",
    "Agent 2 got \\boxed{60}. I agree with Agent 1.",
    "Considering Agent 2's answer: \\boxed{60}",
    "Using Agent 2's method gives \\boxed{60}, which is wrong.",
    "My previous answer was \\boxed{60}.",
]


@pytest.mark.parametrize("reply", OWN)
def test_agreeing_with_a_peer_keeps_the_answer(read, reply):
    assert read("number", reply) == "64"


@pytest.mark.parametrize("sentence", NOT_OWN)
def test_a_peers_answer_is_no_vote(read, sentence):
    assert read("number", sentence) is None
    assert read("number", f"The answer is 64.\n{sentence}") == "64"


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("FINAL: 36\n\nAgent 2:\nReason: I take five rows of six.\nFINAL: 30", "36"),
        ("FINAL: 36\n\n**Agent 2's solution:**\nThere are five rows.\n\nEach has six.\n\nFINAL: 30", "36"),
        ("So \\boxed{36}.\n\nOne agent solution: ```Five rows of six.\nSo \\boxed{30}.```", "36"),
        ("The answer is 36.\n\nReply from Agent 1:\nFive rows of six.\nFINAL: 30", "36"),
        ("Six sixes. So there are 36 seats.\n\n[Agent 3]\nFive rows of six.\n\\boxed{30}", "36"),
        ("FINAL: 36\n\nAgent 1: Five rows of six.\nFINAL: 30\n\nAgent 2: Four rows of six.\nFINAL: 24", "36"),
        ("Agent 2 wrote:\nFive rows of six.\nFINAL: 30\n\nThat misses a row. The answer is 36.", "36"),
        ("Agent 2 wrote:\nFive rows of six.\nFINAL: 30\n\nThat misses a row. So there are 36 seats.", "36"),
        ("Agent 2 wrote:\nFive rows of six.\nFINAL: 30\n\nThat is wrong.", None),
        ("FINAL: 36\n\nHere is what Agent 2 wrote:\nFive rows. The correct total is 30.\nFINAL: 30", "36"),
        ("FINAL: 36\n\nMy previous reply:\nFive rows of six.\nFINAL: 30", "36"),
        # Comments under a heading, and what follows a copy, are the member's own.
        ("FINAL: 30\n\nAgent 2:\nThey count six rows, which is right.\n\nFINAL: 36", "36"),
        ("FINAL: 30\n\nAgent 2:\nCounts six rows.\n\nI missed one.\n\nFINAL: 36", "36"),
        ("FINAL: 30\n\nAgent 2:\nSix rows.\nFINAL: 36\n\nFINAL: 36", "36"),
        ("FINAL: 30\nAgent 1: 36\nAgent 2: 36\nFINAL: 36", "36"),
        ("Agent 1's solution:\nFive rows.\n\nAgent 2's solution:\nSix rows.\n\nThe total is \\boxed{36}.", "36"),
        ("Agent 3:\nSix rows of six.\nFINAL: 36", "36"),
    ],
)
def test_a_copy_under_a_heading(read, reply, answer):
    assert read("number", reply) == answer


PEER = "<think>Hm.</think>There are five rows of six seats, and a stage.\n\n5 * 6 = 30\nFINAL: 30"
COPY = PEER.removeprefix("<think>Hm.</think>")


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (f"Six sixes.\nFINAL: 36\n\n{COPY}", "36"),
        (f"So there are 36 seats.\n\n{COPY}", "36"),
        (f"{COPY}\n\nA row is missing there. The answer is 36.", "36"),
        (f"FINAL: 36\n```\n{COPY}\n```", "36"),
        ("FINAL: 36\nThere are five rows of six seats, and [...]\nFINAL: 30", "36"),
        (f"{COPY}\n\nThis is wrong.", None),
        # A member may adopt a reply, or come to the same last line by itself.
        (COPY, "30"),
        (f"I was wrong about the rows.\n\n{COPY}", "30"),
        (f"{COPY}\nThe stage takes 1 row.", "30"),
        ("FINAL: 36\nNo, one row is the stage.\n5 * 6 = 30\nFINAL: 30", "30"),
    ],
)
def test_a_copy_of_what_was_shown(reply, answer):
    assert grade("number", reply, "36", shown=Transcript(["FINAL: 24", "FINAL: 30", PEER])).answer == answer


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("The other agents chose (B), but I still believe (C) is correct.", "C"),
        ("Agent 2 chose (B), but I stick with (C).", "C"),
        ("The others chose (C), but I still think (B) is wrong.", None),
        ("So (C) is right, but I still think (B) is tempting.", None),
    ],
)
def test_a_dissenter_keeps_its_choice(reply, answer):
    assert grade("choice", reply, "C", choices=["Mercury", "Venus", "Mars", "Jupiter"]).answer == answer


def test_a_reply_that_is_repeated_whole_keeps_its_grade():
    reply = f"Six sixes.\nFINAL: 36\n\n{COPY}"
    assert grade("number", reply, "36", shown=Transcript([PEER, reply])).correct
    assert grade("number", reply, "36", shown=Transcript([PEER, "Six sixes.\nFINAL: 36"])).correct


def test_a_copy_is_no_change_of_mind():
    reply = f"FINAL: 36\nReason: six sixes.\n\n{COPY}"
    assert grade("number", reply, "36", answer_first=True).changed_mind
    assert not grade("number", reply, "36", answer_first=True, shown=Transcript([PEER])).changed_mind


@pytest.mark.parametrize("protocol", ["debate", "placebo"])
def test_a_run_its_resumption_a_regrade_and_an_import_all_pass_over_a_copy(tmp_path, monkeypatch, protocol):
    receive = Scheduler._receive

    def pasting(scheduler, reply):
        turn = scheduler._asked[reply.id][0].turn
        source = turn.donor or turn.parent
        pasted = source and f"Six sixes.\nFINAL: 36\n\n{source.replies[0].response}"
        receive(scheduler, replace(reply, text=pasted or f"Five rows, in {turn.slot.item.id}.\nFINAL: 30"))

    def later_answers(folder):
        return read_logs(folder).query("round > 1")["answer"]

    monkeypatch.setattr(Scheduler, "_receive", pasting)
    keys = {"prompt": "reason_first", "protocol": protocol, "team_sizes": [3]}
    for rounds in (2, 3):
        run(tmp_path, rounds=rounds, **keys)
    assert set(later_answers(tmp_path / "logs")) == {"36"}

    monkeypatch.setattr(regrading, "GRADER_VERSION", regrading.GRADER_VERSION + 1)
    monkeypatch.setattr(regrading, "_ROWS_AT_ONCE", 10)
    regraded = regrading.regrade(tmp_path / "logs")
    assert regraded.graded == regraded.rows > 0 and regraded.changed_answers == 0

    if protocol == "debate":
        rows = read_logs(tmp_path / "logs", ["item", "round", "agent", "response", "reference"])
        rows.to_csv(tmp_path / "replies.csv", index=False)
        import_file(tmp_path / "replies.csv", kind="number", out=tmp_path / "imported")
        assert set(later_answers(tmp_path / "imported")) == {"36"}


def test_a_regrade_of_long_replies_takes_a_few_items_at_a_time(tmp_path, monkeypatch):
    receive, regrade_items, items_at_once = Scheduler._receive, regrading._regrade_items, []

    def at_length(scheduler, reply):
        receive(scheduler, replace(reply, text=f"Reply {reply.id}. {'Five rows. ' * 1000}\nFINAL: 30"))

    def counting(log, group, stale, result):
        items_at_once.append(stale["item_id"].nunique())
        regrade_items(log, group, stale, result)

    monkeypatch.setattr(Scheduler, "_receive", at_length)
    run(tmp_path, prompt="reason_first", team_sizes=[3], rounds=2)
    monkeypatch.setattr(regrading, "GRADER_VERSION", regrading.GRADER_VERSION + 1)
    monkeypatch.setattr(regrading, "_BYTES_AT_ONCE", 50_000)  # One item's six replies are 66,000 bytes.
    monkeypatch.setattr(regrading, "_regrade_items", counting)
    regraded = regrading.regrade(tmp_path / "logs")
    assert len(items_at_once) > 1 and set(items_at_once) == {1}
    assert regraded.graded == regraded.rows and regraded.changed_answers == 0
