"""The answer that opens the report, on logs that can be worked out by hand."""

import re

import numpy as np
import pytest
from reports import overview, real
from studies import run
from synthetic import SyntheticLog, condition, row, rows

from steinerscale.reporting.latex import findings_latex
from steinerscale.reporting.printed import summary_lines

RIGHT, WINS, LOSES, WRONG = [0] * 4, [0, 0, 1, 2], [0, 1, 1, 1], [1] * 4


class Said:
    """The opening without its intervals: the table's lines by team, its sentences, and the claims behind them."""

    def __init__(self, root, **options):
        found = overview(root, mix_sizes=[], **options)
        sentences = found.answer.sentences()
        lines = [{key: without_intervals(text) for key, text in line.items()} for line in found.answer.table()]
        self.lines, self.line = {line["Team"]: line for line in lines}, lines[0]
        self.sentences, self.claims = list(map(without_intervals, sentences)), found.tables["answer"]


def without_intervals(text):
    return re.sub(r" \[.*?\]", "", text)


def items(*kinds, times=100):
    return np.tile(kinds, (times, 1))


def test_all_five_questions(tmp_path):
    SyntheticLog(tmp_path, 400).add(items(WINS, WINS, WINS, WRONG), prompt_tokens=7, output_tokens=3)
    said = Said(tmp_path)
    assert said.line == {
        "Team": "model",
        "One agent": "37.5%",
        "The team": "75.0% (N=4)",
        "Its cost per item": "40 tokens",
        "Gain": "+37.5",
        "pass@N": "75.0%",
        "N enough": "over 2",
        "Best protocol": "none run",
        "Round-1 cap": "what no member has",
    }
    # After "Best protocol", the team's cost would be taken for the protocol's.
    assert list(said.line)[2:4] == ["The team", "Its cost per item"]
    assert said.sentences == [
        "A vote of 4 beats one agent: 75.0% against 37.5%, or +37.5 points.",
        "In round 1, most of what is missed is missed by every member, so no way of voting can win it.",
    ]


@pytest.mark.parametrize(
    ("answers", "start", "cap"),
    [
        (items(RIGHT, LOSES), "A vote of 4 loses to one agent", "combining"),
        (items(RIGHT, WRONG, times=200), "A vote of 4 is not shown to beat one agent", "members"),
        (items(WINS, LOSES, WRONG, times=2), "A vote of 4 is not shown to beat one agent", "not_shown"),
        (items(RIGHT, LOSES, [3, 3, 3, 4]), "A vote of 4 loses to one agent", "both"),
        (items(RIGHT, times=5), "A vote of 4 is not shown to beat one agent", "not_shown"),
        (items(RIGHT, times=200), "A vote of 4 is not shown to beat one agent", "none"),
        (
            items([0, 1], [0, 0]),
            "A team is not measured against one agent: two agents can only agree or tie",
            "combining",
        ),
        (items([0], [1]), "A team is not measured against one agent: no team of two or more", "not_measured"),
    ],
)
def test_a_verdict_needs_its_interval(tmp_path, answers, start, cap):
    SyntheticLog(tmp_path, len(answers)).add(answers)
    said = Said(tmp_path)
    assert said.sentences[0].startswith(start)
    assert row(said.claims, question="cap")["verdict"] == cap


@pytest.mark.parametrize(
    ("revised", "tokens", "best", "start"),
    [
        ([0, 0], 1, "debate, N=2: +50.0", "beats a plain vote of equal cost: 100.0% against 50.0%, or +50.0 points."),
        ([1, 1], 1, "plain vote; debate loses 50.0", "loses to its own round 1: 0.0% against 50.0%, or -50.0"),
        ([0, 0], 100, "not measured", "scores 100.0%, but is not measured against a plain vote of equal cost"),
    ],
)
def test_a_protocol_meets_a_vote_of_equal_cost_or_is_not_measured(tmp_path, revised, tokens, best, start):
    log, first = SyntheticLog(tmp_path, 60), items([0], [1], times=30)
    for size in (2, 6):
        log.add(first.repeat(size, axis=1), prompt_tokens=1, output_tokens=1)
    log.add(items(revised, times=60), stage=("debate", 2), prompt_tokens=tokens, output_tokens=1)
    said = Said(tmp_path)
    assert said.line["Best protocol"] == best and said.sentences[1].startswith(f"Debate in a team of 2 {start}")
    # Round 1 takes 2 x 2 tokens and the dear round 2 x 101, at 2 tokens a voter.
    assert ("that takes 103 round-1 replies to each item (samples: 103)" in said.sentences[1]) == (tokens == 100)


def narrow_win(members):
    """Of 400 items, where a plain vote gets the first 200: 55 are won and 28 lost, which is 3 standard errors."""
    return np.repeat([1, 0, 0, 1], [28, 172, 55, 145])[:, None].repeat(members, axis=1)


def first_half(members):
    return np.repeat([0, 1], 200)[:, None].repeat(members, axis=1)


@pytest.mark.parametrize(("others", "level", "beats"), [(0, 0.9, True), (7, 0.9, False), (7, 0.5, True)])
def test_a_narrow_win_is_no_finding_among_many_protocols(tmp_path, others, level, beats):
    log = SyntheticLog(tmp_path, 400)
    for size in (2, 6):
        log.add(first_half(size), prompt_tokens=1, output_tokens=1)
    for number, answers in enumerate([narrow_win(2)] + [first_half(2)] * others):
        log.add(answers, stage=(f"p{number}", 2), prompt_tokens=1, output_tokens=1)
    claim = row(Said(tmp_path, level=level).claims, against="equal_cost", protocol="p0")
    assert claim["verdict"] == ("better" if beats else "not_shown")


@pytest.mark.parametrize("others", [0, 15])
def test_a_narrow_win_is_no_finding_among_many_models(tmp_path, others):
    log = SyntheticLog(tmp_path, 400)
    log.add(first_half(6), "small", prompt_tokens=1, output_tokens=1)
    for number, answers in enumerate([narrow_win(1)] + [first_half(1)] * others):
        log.add(answers, f"large{number}", prompt_tokens=4, output_tokens=4)
    prices = {name: {"input": 1, "output": 1} for name in ["small", *(f"large{n}" for n in range(others + 1))]}
    claim = row(Said(tmp_path, level=0.8, prices=prices, budgets=[9e-6]).claims, question="budget")
    assert (claim["verdict"] == "better") == (others == 0)


@pytest.mark.parametrize(("knows", "verdict"), [(False, "not_shown"), (True, "combining")])
def test_a_lost_vote_caps_a_team_only_if_the_right_members_did_more_than_guess(tmp_path, knows, verdict):
    """Half of the items are known. On the others a wrong option leads, and the right one is a runner-up or no more."""
    chances = [0.3, 0.5, 0.1, 0.1] if knows else [0.1, 0.7, 0.1, 0.1]
    answers = np.random.default_rng(0).choice(4, (200, 30), p=chances)
    answers[:100] = 0
    SyntheticLog(tmp_path, 200, kind="choice", choices=tuple("wxyz")).add(answers)
    claim = row(Said(tmp_path).claims, question="cap")
    assert claim["verdict"] == verdict and ("guessed" in str(claim["note"])) != knows


def test_a_protocol_that_ends_in_a_judge_counts_once(tmp_path):
    run(tmp_path, team_sizes=[3], rounds=2, protocol=["mixture"])
    assert list(rows(Said(tmp_path / "logs").claims, against="equal_cost")["selector"]) == ["judge"]


@pytest.mark.parametrize(("large", "wins"), [(0, True), ([0, 1], False)])
def test_the_better_use_of_a_budget_is_named_only_if_an_interval_shows_it(tmp_path, large, wins):
    log = SyntheticLog(tmp_path, 60)
    log.add(items([0] * 6, [1] * 6, times=30), "small", prompt_tokens=1, output_tokens=1)
    log.add(np.resize(large, (60, 1)), "large", prompt_tokens=1, output_tokens=1)
    prices = {"small": {"input": 1, "output": 1}, "large": {"input": 4, "output": 4}}
    sentence = (
        "For up to 0.000009 in money per item, 1 × large beats the best plain vote that it is set against, 4 × small: "
        "100.0% against 50.0%, or +50.0 points."
    )
    assert (sentence in Said(tmp_path, prices=prices, budgets=[9e-6]).sentences) == wins


def test_a_budget_that_another_prompt_wins_names_both_prompts(tmp_path):
    log = SyntheticLog(tmp_path, 60)
    log.add(items([0] * 6, [1] * 6, times=30), prompt_tokens=1, output_tokens=1)
    log.add(np.zeros((60, 1), int), under=condition(prompt="reason_first"), prompt_tokens=1, output_tokens=7)
    sentence = (
        "For up to 9 tokens per item, 1 × model under reason first (temperature 0.4) beats the best plain vote that it "
        "is set against, 4 × model under answer first (temperature 0.4): 100.0% against 50.0%, or +50.0 points."
    )
    assert sentence in Said(tmp_path, budgets=[9]).sentences


@pytest.mark.parametrize(("bias", "noise", "verdict"), [(3, 0.5, "bias"), (0, 4, "noise")])
def test_an_average_is_capped_by_the_greater_part_of_its_error(tmp_path, bias, noise, verdict):
    random = np.random.default_rng(0)
    SyntheticLog(tmp_path, 400, kind="estimate").add(random.normal(random.normal(0, bias, (400, 1)), noise, (400, 4)))
    claim = row(Said(tmp_path, clip=None).claims, question="cap")
    assert claim["verdict"] == verdict
    assert claim["low"] <= bias**2 / (bias**2 + noise**2 / 4) <= claim["high"]


def test_each_model_keeps_its_own_verdict(tmp_path):
    log = SyntheticLog(tmp_path, 100)
    for model, answers in (("org/up", WINS), ("org/down", LOSES)):
        log.add(items(answers), real(model))
    said = Said(tmp_path)
    assert {team: line["Gain"] for team, line in said.lines.items()} == {"up": "+50.0", "down": "-25.0"}
    assert said.sentences == ["A team beats one agent with up, and loses to one agent with down."]


def test_one_short_pool_neither_ends_the_vote_nor_adds_certainty(tmp_path):
    for name, short in (("whole", 0), ("ragged", 4)):
        log = SyntheticLog(tmp_path / name, 100)
        answers = items([0, 0, 1, 2, 0, 3], [1] * 6, times=50)
        log.add(answers[:, :3])
        log.add(answers[short:, 3:], items=range(short, 100), repeat=1)
    whole, ragged = (row(Said(tmp_path / name).claims, question="helps") for name in ("whole", "ragged"))
    assert (whole["n"], ragged["n"], ragged["items"]) == (6, 6, 100) and "4 of 100 items have fewer" in ragged["note"]
    # Two of the short items are won and two lost, and the missing replies could have turned each.
    assert ragged["low"] < whole["low"] - 0.015 and ragged["high"] > whole["high"] + 0.015


def test_the_terminal_opens_with_the_table_and_its_warning_and_names_each_tested_finding(tmp_path):
    SyntheticLog(tmp_path, 100).add(items([0] + [-1] * 29, [1] * 30, times=50), real("m"))
    found = overview(tmp_path)
    lines = [line for line in summary_lines(found) if line]
    assert lines[0].startswith("Team  One agent") and lines[2].startswith("A vote of 30 beats one agent")
    assert len("\n".join(lines).split()) < 280
    assert any(line.startswith("Warning: task: 48.3% of replies have no readable answer") for line in lines)
    assert "  differs: Round-1 plurality hardly grows (finding 2)" in lines
    latex = findings_latex(found.tables.verdicts, simulated=False)
    for judged in found.tables.verdicts:
        tested = judged.verdict != "not tested"
        assert (judged.finding.claim in "".join(lines)) == tested == (f"\n{{{judged.finding.number}}} &" in latex)
    more = [line for line in summary_lines(found, details=True) if line and line not in lines]
    assert [line.split()[0] for line in more] == ["Question", "helps", "size", "cap"]
