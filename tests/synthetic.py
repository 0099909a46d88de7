"""Writes logs directly, from given answers or from planted populations. Tests and benchmarks share it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steinerscale.core import Item
from steinerscale.grading import GRADER_VERSION
from steinerscale.hashing import MASK, fingerprint
from steinerscale.logs.catalog import Catalog
from steinerscale.logs.schema import FORMAT, GENERATIONS, item_id, turn_id
from steinerscale.logs.writing import write_generations
from steinerscale.settings import ConditionSetting, ProtocolSetting, TeamSetting

PAPER_SIZES = (1, 2, 3, 5, 7, 10, 15, 20, 25, 30)


def _template(prompt):
    return prompt and {prompt: prompt}


def team(label, members=None, simulated=True, source=None):
    """One model's team, or a mix of `members`, each a model's label or (label, prompt)."""
    seats = [(each, None) if isinstance(each, str) else each for each in members or [label]]
    listed = [
        {
            "model": model,
            "solo_id": fingerprint([model, simulated]),
            "prompt": prompt,
            "template": _template(prompt),
        }
        for model, prompt in seats
    ]
    listed = [member | {"source": source} for member in listed] if source else listed
    definition = {"mixed": members is not None, "simulated": simulated, "members": listed}
    return TeamSetting(id=fingerprint([label, simulated]), label=label, **definition)


def condition(prompt="answer_first", temperature=0.4):
    definition = {
        "prompt": prompt,
        "template": _template(prompt),
        "temperature": temperature,
        "max_tokens": 1024,
        "seed": 0,
    }
    return ConditionSetting(
        id=fingerprint(definition | {"template": prompt}),
        label=f"{prompt or 'per_member'},T={temperature}",
        **definition,
    )


def protocol(name):
    return ProtocolSetting(id=fingerprint(name), label=name, name=name)


class SyntheticLog:
    """A task of `items` items, the first `clean` of them label-clean. Every reference is 1.

    On a disjunctive task answer 0 is right, -1 is unparsed and the others are wrong. On an `estimate` task an
    answer is the reply's error, and NaN is unparsed.
    """

    def __init__(self, root, items, task="task", kind="number", clean=0, **fields):
        self.root, self.task, self.kind = Path(root), task, kind
        self.items = [
            Item(f"{i:06d}", kind, f"Question {i}", "1", subsets=("label_clean",) * (i < clean), **fields)
            for i in range(items)
        ]
        self.catalog = Catalog(self.root)
        self.catalog.declare_items(task, self.items)
        self._ids = np.array([item_id(task, item) for item in self.items])

    def add(self, answers, *arguments, **options):
        """Write `table(...)` as one file."""
        return self.write([self.table(answers, *arguments, **options)])

    def write(self, tables):
        return write_generations(self.root, pa.concat_tables(tables))

    def table(self, answers, who="model", under=None, *, stage=(None, 1), items=None, repeat=0, size=None, **columns):
        """Rows for `answers`, of the shape (items, members) or (items, repeats, members).

        `items` gives the items' positions. A `size` above the number of members leaves the teams incomplete.
        Further keywords set columns, each with one value or one per answer.
        """
        answers = np.asarray(answers)
        answers = answers[:, None] if answers.ndim == 2 else answers
        who, under = team(who) if isinstance(who, str) else who, under or condition()
        name, round = stage
        rules = protocol(name) if name else None
        self.catalog.declare_settings([who, under, *([rules] if rules else [])])
        position, again, agent = (index.ravel() for index in np.indices(answers.shape))
        item = position if items is None else np.asarray(items)[position]
        size, flat, seats = size or answers.shape[2], answers.ravel(), who.members
        base = turn_id(0, who.id, under.id, rules and rules.id, size, 0, round)
        turn = _scramble(_scramble(self._ids[item] ^ base) + again + repeat)
        estimates = self.kind == "estimate"
        unparsed = np.isnan(flat) if estimates else flat < 0
        values = {
            "task": self.task,
            "item": pa.array([each.id for each in self.items]).take(item),
            "team": who.label,
            "model": pa.array([seat.model for seat in seats]).take(agent % len(seats)),
            "condition": under.label,
            "protocol": name,
            "team_size": size,
            "repeat": again + repeat,
            "round": round,
            "agent": agent,
            "item_id": self._ids[item],
            "team_id": who.id,
            "condition_id": under.id,
            "protocol_id": rules and rules.id,
            "turn": turn,
            "response": "",
            "reply_hash": _scramble(turn + agent),
            "reader": "marked",
            "reference": "1",
            "grader": GRADER_VERSION,
            "answer": pc.cast(pa.array(flat, mask=unparsed), pa.string()),
            "correct": np.abs(flat) <= 1 if estimates else flat == 0,
            "log10": pa.array(flat, mask=unparsed) if estimates else None,
            "error": pa.array(flat, mask=unparsed) if estimates else None,
            "answered_first": True,
            "run": "synthetic",
            "started": 1,
            "finished": 2,
            "simulated": who.simulated,
            "role": "member",
            "finish_reason": "stop",
            "prompt_tokens": 100 if round == 1 else 100 + 50 * size,
            "cached_tokens": 0,
            "output_tokens": 50,
            "format": FORMAT,
        } | columns
        return pa.table([_column(values.get(f.name), f.type, len(flat)) for f in GENERATIONS], schema=GENERATIONS)

    def study(
        self,
        population,
        who="model",
        under=None,
        *,
        sizes=(1, 2, 5),
        repeats=1,
        rounds=1,
        protocols=("debate",),
        seed=0,
    ):
        """Write every size and round of one cell, drawn from a population or, for a mix, one per member."""
        random = np.random.default_rng(seed)
        members = population if isinstance(population, list) else [population]
        tables = []
        for size in sizes:
            drawn = [each.draw(repeats, size // len(members), random) for each in members]
            first = np.stack(drawn, axis=-1).reshape(len(self.items), repeats, size)
            tables.append(opening := self.table(first, who, under))
            for name in protocols:
                answers, before = first, opening
                for round in range(2, rounds + 1):
                    answers = members[0].revise(answers, name, random)
                    before = self.table(answers, who, under, stage=(name, round), parents=_digests(before, size))
                    tables.append(before)
        return self.write(tables)


@dataclass
class Votes:
    """Items whose chance of a right answer is beta-distributed, with a planted mean and ICC."""

    chance: np.ndarray
    unparsed: float = 0.0

    @classmethod
    def planted(cls, items, accuracy=0.343, icc=0.7, unparsed=0.0, seed=0):
        weight = 1 / icc - 1
        return cls(np.random.default_rng(seed).beta(accuracy * weight, (1 - accuracy) * weight, items), unparsed)

    def draw(self, repeats, size, random):
        shape = len(self.chance), repeats, size
        wrong = np.where(random.random(shape) < self.unparsed, -1, random.geometric(0.4, shape))
        return np.where(random.random(shape) < self.chance[:, None, None], 0, wrong)

    def revise(self, answers, protocol, random):
        """One member in ten finds the answer. In a debate, three in ten first copy a neighbour."""
        if protocol == "debate":
            answers = np.where(random.random(answers.shape) < 0.3, np.roll(answers, 1, axis=-1), answers)
        return np.where(random.random(answers.shape) < 0.1, 0, answers)


@dataclass
class Estimates:
    """Items with a normal bias, and normal noise around it."""

    bias: np.ndarray
    noise: float
    unparsed: float = 0.0

    @classmethod
    def planted(cls, items, rms_bias=2.01, bias_share=0.87, unparsed=0.0, seed=0):
        noise = rms_bias * np.sqrt(1 / bias_share - 1)
        return cls(np.random.default_rng(seed).normal(0, rms_bias, items), noise, unparsed)

    def draw(self, repeats, size, random):
        shape = len(self.bias), repeats, size
        errors = np.round(random.normal(self.bias[:, None, None], self.noise, shape), 3)
        return np.where(random.random(shape) < self.unparsed, np.nan, errors)

    def revise(self, answers, protocol, random):
        """In a debate, three members in ten copy a neighbour."""
        copies = (random.random(answers.shape) < 0.3) & (protocol == "debate")
        return np.where(copies, np.roll(answers, 1, axis=-1), answers)


def _scramble(values):
    """Stands in for the log's hashes, which are too slow for millions of rows."""
    mixed = values.astype(np.uint64)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(factor)
    return (mixed >> np.uint64(2)).astype(np.int64)


def _digests(table, size):
    """`turn_digest` of each row's turn."""
    turn, reply = (table[name].to_numpy().reshape(-1, size) for name in ("turn", "reply_hash"))
    return np.repeat((turn[:, 0] + reply @ (2 * np.arange(size) + 1)) & MASK, size)


def _column(value, type, rows):
    if isinstance(value, pa.Array):
        return value.cast(type)
    if isinstance(value, np.ndarray | list):
        return pa.array(np.ravel(value), from_pandas=True).cast(type)
    return pa.repeat(pa.scalar(value, type), rows)


def rows(table, **where):
    """The rows of a table with these values. None stands for an empty cell."""
    for column, wanted in where.items():
        table = table[table[column].isna() if wanted is None else table[column].isin([wanted])]
    return table


def row(table, **where):
    found = rows(table, **where)
    assert len(found) == 1, found
    return found.iloc[0]


def value(table, **where):
    return row(table, **where)["value"]
