"""What a server says that its model is, and whether that is still the model whose replies the log holds."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import combinations
from typing import Any, NamedTuple, Self

_FROM, _VIA = " from ", " via "


class ServedModel(NamedTuple):
    """A server's model, with an empty part where the server does not say. As text, it is the log's `served_as`."""

    name: str
    """The `model` of a reply."""
    root: str
    """The weights behind that name, from the server's list of models."""
    provider: str = ""
    """The provider that a router passed the request on to."""

    @classmethod
    def parse(cls, text: str) -> Self:
        served, _, provider = f" {text}".partition(_VIA)
        name, _, root = served.partition(_FROM)
        return cls(name.strip(), root, provider)

    def __str__(self) -> str:
        text = self.name
        if self.root:
            text += _FROM + self.root
        if self.provider:
            text += _VIA + self.provider
        return text.strip()


def change_of_model(now: ServedModel, earlier: Iterable[str], aliases: Iterable[str]) -> str | None:
    """The end of a sentence about the server, if `now` is none of the models that answered `earlier`.

    `aliases` are the patterns that the user has declared to be the same model.
    """
    known = sorted(earlier, key=lambda text: (-len(text), text))
    # Part by part, among the replies that said it: one listing that failed must not excuse every later change.
    earlier_parts = zip(*map(ServedModel.parse, known), strict=True)
    if not any(part and any(said) and part not in said for part, said in zip(now, earlier_parts, strict=False)):
        return None
    if any(fnmatchcase(part, pattern) for part in (*now, str(now)) if part for pattern in aliases):
        return None
    return (
        f"now serves '{now if now.name else now.root}', but this model's earlier replies came from '{known[0]}'. "
        "Two models cannot share a cell: give this one a `version` of its own. If they are the same model, add the "
        f"engine option also_served_as: ['{now.provider or now.root or now.name}']."
    )


def different_models(names: Iterable[str], studies: Iterable[Any]) -> tuple[str, str] | None:
    """Two of these `served_as` that cannot be one model, if there are any. `studies` may say which are the same."""
    distinct = sorted(names)
    aliases = list(_aliases(list(studies))) if len(distinct) > 1 else []
    for one, other in combinations(distinct, 2):
        if all(change_of_model(ServedModel.parse(a), [b], aliases) for a, b in ((one, other), (other, one))):
            return one, other
    return None


def _aliases(value: Any) -> Iterator[str]:
    """Each pattern under `also_served_as`, wherever a study has that option."""
    if isinstance(value, dict):
        yield from value.get("also_served_as") or ()
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            yield from _aliases(part)
