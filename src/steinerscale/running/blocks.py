"""Cutting a study into blocks of items that need nothing from each other, and dealing them to shards."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from steinerscale.core import Item
from steinerscale.errors import SteinerscaleError
from steinerscale.hashing import fingerprint
from steinerscale.study.grid import Grid
from steinerscale.tasks import Task

_DONOR_BLOCK = 10


class Shard(NamedTuple):
    number: int = 0
    total: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not match or int(match[1]) >= int(match[2]):
            raise SteinerscaleError(f"--shard {text}: write I/K with I from 0 to K-1. The first of four shards is 0/4.")
        return cls(int(match[1]), int(match[2]))

    def owns(self, group: int, block: int) -> bool:
        # Offset by the group, so that tasks with fewer blocks than shards do not all land on the first.
        return (group + block) % self.total == self.number

    def owns_item(self, item_id: int) -> bool:
        """Where replies are scored, one shard has an item in every team and task, so that no two score one answer."""
        return item_id % self.total == self.number


class Slot(NamedTuple):
    """An item, with its place in a run."""

    task: str
    item: Item
    id: int
    donor: int | None
    """Where a protocol borrows replies: the id of the item in the same block whose round 1 is shown."""
    donor_only: bool
    """The item lies past `limit`, and gets round 1 only, because it is another's donor."""
    whole: bool = True
    """Whether its replies run to their end, however little of them is read."""
    verified: bool = False
    """Whether its round-1 replies run to their end in any case, since a verifier reads them."""


Block = tuple[Slot, ...]


def blocks_of(grid: Grid, task: Task) -> list[Block]:
    """Each item alone or, where a protocol borrows replies, together with all that it is linked to by way of donors."""
    borrowers = [protocol.setting.label for protocol in grid.protocols if protocol.setting.meaning.borrows]
    if not borrowers:
        return [(Slot(task.name, item, task.item_ids[item.id], None, False),) for item in task.items]
    from scipy.cluster.hierarchy import DisjointSet  # Slow to import, and few studies need it.

    donors = _assign_donors(task, borrowers[0])
    linked = DisjointSet([*donors, *donors.values()])
    for key, donor in donors.items():
        linked.merge(key, donor)
    blocks: dict[int, list[Slot]] = defaultdict(list)
    for item in task.all_items:
        if (key := task.item_ids[item.id]) in linked:
            blocks[linked[key]].append(Slot(task.name, item, key, donors.get(key), key not in donors))
    return list(map(tuple, blocks.values()))


def _assign_donors(task: Task, borrower: str) -> dict[int, int]:
    """The donor of each item to run, both by `item_id`. `borrower` is the label of a protocol that needs them.

    An item keeps the donor that the log has for it while that donor is in the task. Otherwise it gets its neighbour
    in a block of ten, so that shards can be cut between blocks. A donor is never the same question.
    """
    order = _donor_order(task)
    keys = [task.item_ids[item.id] for item in order]
    present, wanted = set(keys), {item.id for item in task.items}
    donors = {}
    for at, (item, key) in enumerate(zip(order, keys, strict=True)):
        if item.id not in wanted:
            continue
        if task.donors.get(key) in present:
            donors[key] = task.donors[key]
            continue
        before, after = range(at - 1, -1, -1), range(at + 1, len(order))
        nearest = chain(before, after) if at % _DONOR_BLOCK else chain(after, before)
        other = next((other for other in nearest if order[other].content != item.content), None)
        if other is None:
            raise SteinerscaleError(f"`{borrower}` shows replies to another question, but {task.name} has only one.")
        donors[key] = keys[other]
    return donors


def _donor_order(task: Task) -> Sequence[Item]:
    """A file that is run whole is put in an order that depends on its questions alone.

    Under a `limit` neighbours must be near the top, or most donors would be extra work. A benchmark has one order.
    """
    if not task.is_complete or len(task.items) < len(task.all_items):
        return task.all_items
    copies: Counter[object] = Counter()
    ranks = {}
    for item in sorted(task.all_items, key=lambda item: item.id):
        copies[item.content] += 1
        ranks[item.id] = fingerprint([item.content, copies[item.content]])
    return sorted(task.all_items, key=lambda item: ranks[item.id])
