"""Which rows count, against a plain reading of the rule."""

import random

import pyarrow as pa
import pytest

from steinerscale.hashing import MASK
from steinerscale.logs.history import winning_rows
from steinerscale.logs.schema import turn_digest


def competing_jobs(chance):
    """Rows of jobs that each did part of the same three teams, with texts that sometimes agree."""
    texts = [chance.randrange(MASK) for _ in range(2)]
    turns = {(team, round): chance.randrange(MASK) for team in range(3) for round in (1, 2, 3)}
    rows = []
    for _ in range(chance.randint(1, 4)):
        for team in range(3):
            parents = earlier = None
            for round in range(1, chance.randint(1, 4)):
                replies = [chance.choice(texts) for _ in range(2)]
                rows += [
                    {
                        "team": team,
                        "turn": turns[team, round],
                        "agent": agent,
                        "round": round,
                        "started": chance.randrange(4),
                        "reply_hash": reply,
                        "parents": parents,
                        "answered": earlier,
                        "donor_parents": None,
                        "part": None,
                        "continues": None,
                    }
                    for agent, reply in enumerate(replies)
                    if chance.random() < 0.9
                ]
                parents, earlier = turn_digest(turns[team, round], replies), replies
    chance.shuffle(rows)
    return rows


@pytest.mark.parametrize("seed", range(5))
def test_the_earliest_row_with_winning_parents_counts(seed):
    chance = random.Random(seed)
    for rows in filter(None, (competing_jobs(chance) for _ in range(60))):
        won = {}
        for row in sorted(rows, key=lambda row: (row["round"], row["started"], row["reply_hash"])):
            before = [won.get((row["team"], row["round"] - 1, agent)) for agent in range(2)]
            if row["round"] == 1 or before == row["answered"]:
                won.setdefault((row["team"], row["round"], row["agent"]), row["reply_hash"])
        result = winning_rows(pa.Table.from_pylist(rows))
        kept = [rows[index] for index in result.rows]
        assert {(row["team"], row["round"], row["agent"]): row["reply_hash"] for row in kept} == won
        assert len(kept) == len(won) == len(rows) - result.duplicates - result.orphans
        assert kept == sorted(kept, key=lambda row: (row["turn"], row["agent"]))


def test_a_continued_reply_takes_its_place_and_keeps_the_rounds_that_answered_it():
    def row(name, turn, agent, reply, started, **more):
        empty = dict.fromkeys(("parents", "donor_parents", "part", "continues"))
        place = {"turn": turn, "agent": agent, "round": 1 if turn == 100 else 2}
        return {"name": name, "reply_hash": reply, "started": started} | place | empty | more

    rows = [
        row("stopped", 100, 0, 11, 0),
        row("ended by itself", 100, 1, 12, 0),
        row("a second job's opening", 100, 0, 91, 1),
        row("continues the losing opening", 100, 0, 92, 2, part=1, continues=91),
        row("longer", 100, 0, 21, 3, part=1, continues=11),
        row("longer, by a second job", 100, 0, 81, 4, part=1, continues=11),
        row("whole", 100, 0, 31, 5, part=2, continues=21),
        row("answers the stopped", 200, 0, 1, 1, parents=turn_digest(100, [11, 12])),
        row("answers the longer", 300, 0, 1, 4, parents=turn_digest(100, [21, 12])),
        row("answers the second job's", 400, 0, 1, 5, parents=turn_digest(100, [81, 12])),
    ]
    for seed in range(5):
        random.Random(seed).shuffle(rows)
        result = winning_rows(pa.Table.from_pylist(rows))
        names = [rows[index]["name"] for index in result.rows]
        assert names == ["whole", "ended by itself", "answers the stopped", "answers the longer"]
        assert (result.duplicates, result.orphans) == (3, 1)
