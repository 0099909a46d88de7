"""What a protocol is: its settings, the turns that it asks for, and what it shows to each speaker."""

import random
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import model_validator

from steinerscale.core import Role, TurnPlan
from steinerscale.errors import suggest
from steinerscale.registry import Registry
from steinerscale.spec_types import ModelSpec, Name, QuoteTokens, Spec

_LOGGED_BESIDE_SETTINGS = {
    *("id", "identity", "imported", "kinds", "meaning", "members"),
    *("patterns", "plugin", "prompt", "source", "type", "whole_unless_answer_first"),
}


class Said(NamedTuple):
    """A reply in one of the turns that another turn `reads`."""

    text: str
    """The reply without its hidden reasoning."""
    answer: str | None
    """None for a comment, and for a reply whose answer cannot be read."""


class TurnState(NamedTuple):
    """What a protocol knows when it decides who sees what."""

    plan: TurnPlan
    size: int
    seed: int
    """For any shuffling. The same turn has the same seed in every run."""
    answers: Sequence[Sequence[str | None]]
    """The members' answers in each earlier round, oldest first. Equal answers are equal strings; None is unparsed."""
    written: Sequence[str | None] = ()
    """The members' round-1 answers as they wrote them, for quoting."""
    team_seed: int = 0
    """Like `seed`, but the same in all of a team's turns."""
    read: Sequence[Said] = ()
    """The replies of the turns in `plan.reads`, turn by turn and speaker by speaker."""


class View(NamedTuple):
    """What one speaker is shown. Speakers that are given the same object share their prompt's prefix."""

    agents: Sequence[int]
    """The members whose last replies are listed, in order."""
    own_apart: bool = False
    """Whether the speaker's own last reply is shown apart from the list."""
    answers_only: bool = False
    """Whether the listed replies are cut down to their answers."""
    variables: Mapping[str, Any] | None = None
    """Further variables for the template. They are logged as JSON. The simulated engine answers with `assigned`."""
    quoted: Sequence[int] | None = None
    """The positions in `TurnState.read` of the replies that are shown. By default, all are."""


class ProtocolSpec(Spec):
    """Which turns a team takes after round 1, and what each speaker sees. Subclass it with at least `views`.

    Its fields are its keys in a study file, and each needs a default.
    """

    name: str
    """One of the protocols below, or a plugin's. By default `debate`."""
    label: Name | None = None
    """Its name in the results."""
    peer_tokens: QuoteTokens | None = None
    """A longer quote is cut to its start and its answer. By default `whole`, or 120 under an answer-first prompt."""
    template: Name | None = None
    """A template file with your own wording."""

    default_template: ClassVar[str] = "revise_shared"
    """A built-in template's name, or a file's path."""
    answer_first_peer_tokens: ClassVar[int] = 120
    """The default of `peer_tokens` where replies begin with their answer, so that their start says the most."""
    result_roles: ClassVar[tuple[Role, ...]] = ("member", "judge", "step")
    """The roles whose answers are results. Leave out `member` where the members only prepare a judge's answer."""
    is_control: ClassVar[bool] = False
    """Whether it is a baseline, against which every debate is then set."""
    revises_alone: ClassVar[bool] = False
    """Whether its members read no reply but their own."""
    stops_on_agreement: ClassVar[bool] = False
    """Whether a team that agrees is asked no more, so that the saving can be reported."""
    unsuited_to: ClassVar[tuple[str, ...]] = ()
    """The task types on whose items it takes no turns."""
    in_steps: ClassVar[bool] = False
    """Whether its members answer an item's `steps` in turn. Then `passed_on` replaces `turns` and `views`."""

    def turns(self, size: int, rounds: int) -> Iterable[TurnPlan]:
        """The turns of a team of `size` in a study of so many `rounds`. By default, the members speak in each."""
        return [TurnPlan(round) for round in range(2, rounds + 1)]

    @abstractmethod
    def views(self, turn: TurnState) -> Sequence[View | None]:
        """A view for each speaker. A speaker that gets None is not asked, and its last reply stands at no cost."""

    def passed_on(self, answers: Sequence[str | None], seed: int) -> int | None:
        """The member whose answer to a step the later steps see, or None. The same step has the same `seed`."""
        raise NotImplementedError("a protocol that works in steps needs `passed_on`")

    @property
    def judge_model(self) -> ModelSpec | None:
        """The model of its judge or critic, where that is not the team's own."""
        return None

    @property
    def private(self) -> bool:
        """Whether a member's own last reply is a chat turn of its own, and so is shown whole."""
        return getattr(self, "layout", None) == "private"

    def id_suffix(self, role: Role) -> str:
        """The text that keeps apart the ids of different roles' turns in one round."""
        return "" if role == "member" else f"/{role}"

    def default_label(self, model: str | None) -> str:
        """The name, and each setting that is not at its default. `model` is the label of its judge's own model."""
        parts = [self.name]
        for key, field in type(self).model_fields.items():
            value = model if key == "model" else getattr(self, key)
            if key not in ProtocolSpec.model_fields and value != field.default:
                parts.append(f"{key}={value}")
        usual_tokens = type(self).model_fields["peer_tokens"].default
        if self.peer_tokens not in (usual_tokens, usual_tokens or self.answer_first_peer_tokens):
            parts.append(f"peer_tokens={self.peer_tokens}")
        return ",".join(parts)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if taken := sorted(_LOGGED_BESIDE_SETTINGS & type(self).model_fields.keys()):
            raise ValueError(f"a protocol cannot have a setting called '{taken[0]}'. Give it another name")
        if self.name != type(self).model_fields["name"].default:
            raise ValueError(f"'{self.name}' goes under `protocol`. To name this entry, give it a `label`")
        return self


PROTOCOLS: Registry[ProtocolSpec] = Registry("protocol", ["protocols.built_in"])


def protocol_class(entry: Any) -> type[ProtocolSpec]:
    """The class that an entry of a study's `protocol` names."""
    name = str(entry.get("name", "debate") if isinstance(entry, dict) else entry)
    if name not in PROTOCOLS:
        raise ValueError(f"'{name[:80]}' is not a known choice. {suggest(name, PROTOCOLS)}")
    return type(PROTOCOLS[name])


def read_protocol(entry: Any) -> Any:
    """A name or a mapping, as the settings of the protocol that it names."""
    if not isinstance(entry, str | dict):
        return entry
    return protocol_class(entry).model_validate(entry if isinstance(entry, dict) else {})


def shuffled(size: int, chance: random.Random) -> list[int]:
    """The numbers below `size`, in a random order."""
    # Python promises the same stream in every version for `random()` alone, not for `shuffle`.
    return sorted(range(size), key=lambda _: chance.random())
