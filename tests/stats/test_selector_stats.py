"""Selectors and the choice of a mix, against brute force."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steinerscale.stats.choosing import choose_mix
from steinerscale.stats.weighted_voting import best_of_n, running_mean, running_vote, stop_early

answer_lists = st.lists(st.integers(-1, 3), min_size=1, max_size=8)


def slow_vote(answers, weights=None):
    totals = Counter()
    for answer, weight in zip(answers, weights or itertools.repeat(1), strict=False):
        if answer >= 0:
            totals[answer] += weight
    leaders = [answer for answer, total in totals.items() if total == max(totals.values())]
    return (0 in leaders) / max(len(leaders), 1)


@given(answer_lists, st.lists(st.integers(1, 4), min_size=8, max_size=8))
def test_a_weighted_vote_matches_whole_number_arithmetic(answers, tenths):
    team, logprobs = np.array([answers]), np.log([tenths[: len(answers)]]) - np.log(10)
    expected = [slow_vote(answers[:size], tenths) for size in range(1, len(answers) + 1)]
    assert running_vote(team, team == 0, logprobs)[0] == pytest.approx(expected)


def test_a_vote_with_no_confidence_still_beats_an_abstention():
    team = np.array([[-1, 0]])
    assert running_vote(team, team == 0, np.array([[np.nan, -np.inf]])).tolist() == [[0, 1]]


def test_a_weighted_mean_skips_abstentions():
    found = running_mean(np.array([[np.nan, 1.0, 4.0]]), np.log([[1.0, 0.5, 0.25]]))
    assert found[0] == pytest.approx([np.nan, 1, 2], nan_ok=True)


def test_tiny_probabilities_keep_their_ratios_whoever_comes_before_or_after():
    team, logprobs = np.array([[-1, 0, 1, 1, 2]]), np.array([[0.0, -801, -809, -809, -1]])
    assert running_vote(team, team == 0, logprobs).tolist() == [[0, 1, 1, 1, 0]]
    found = running_mean(np.array([[1.0, 4.0, 7.0]]), np.array([[-800, -800 - np.log(2), 0]]))
    assert found[0] == pytest.approx([1, 2, 7])


replies = st.tuples(st.sampled_from([np.nan, -np.inf, 0.0, 1.0, 2.0]), st.booleans())


@given(st.lists(st.lists(replies, min_size=3, max_size=7), min_size=1, max_size=3))
def test_best_of_n_is_the_mean_over_all_subsets(pools):
    def pick(team):
        best = max((score for score, _ in team if not np.isnan(score)), default=None)
        return np.mean([right for score, right in team if score == best] or [0])

    padded = np.array([pool + [(np.nan, False)] * (7 - len(pool)) for pool in pools])
    found = best_of_n(padded[..., 0], padded[..., 1] > 0, np.array([len(pool) for pool in pools]), np.arange(1, 4))
    expected = [[np.mean([*map(pick, itertools.combinations(pool, n))]) for n in (1, 2, 3)] for pool in pools]
    assert found == pytest.approx(np.array(expected))


@given(answer_lists, st.sampled_from([None, 1, 2, 3]))
def test_early_stopping_matches_a_replay(answers, lead):
    for asked in range(1, len(answers) + 1):
        first, second, *_ = [*sorted(Counter(a for a in answers[:asked] if a >= 0).values(), reverse=True), 0, 0]
        if first - second > len(answers) - asked or (lead and first - second >= lead):
            break
    team = np.array([answers])
    (stop,) = stop_early(team, [lead])
    score = slow_vote(answers) if stop.certain[0] else answers[stop.leader[0]] == 0
    assert (stop.samples[0], score) == (asked, slow_vote(answers[:asked]))
    assert stop.certain[0] or lead


def mean_error(biases):
    return lambda mix: -np.abs(biases[list(mix)].mean(axis=0))


@pytest.mark.parametrize("models", [4, 9])
def test_the_search_finds_the_best_team_that_trying_all_finds(models):
    rng = np.random.default_rng(models)
    score = mean_error(rng.normal(0, 1, (models, 200)) * rng.uniform(0.7, 2, (models, 1)) + rng.normal(0, 1, 200))
    best = max(itertools.combinations_with_replacement(range(models), 5), key=lambda mix: score(mix).mean())
    choice = choose_mix(score, models, 5, rng)
    assert choice.mix == best
    assert np.allclose(choice.single_scores, [score((model,)) for model in range(models)])
    assert choice.mix_scores.mean() > np.mean(choice.single_scores, axis=1).max()


def test_a_choice_among_equal_teams_gains_nothing_on_held_out_items():
    gains, flattering = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        luck = {mix: rng.random(60) for mix in itertools.combinations_with_replacement(range(5), 3)}
        choice = choose_mix(luck.__getitem__, 5, 3, rng)
        gains.append((choice.mix_scores - choice.single_scores[0]).mean())
        flattering.append(luck[choice.mix].mean() - np.mean(choice.single_scores, axis=1).max())
    assert abs(np.mean(gains)) < 0.02 < np.mean(flattering)
