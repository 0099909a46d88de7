"""Which logged cells have the replies that a study asks for, so that finished work is never done again.

An id is a fingerprint of a whole definition, so it changes with much that no reply depends on: a template's branch for
another kind of answer, a token limit that a model's own overrides, or the way that an older release computed it. So:

- A team, condition or protocol takes the id of a logged one that means the same, whatever it is called.
- A cell's rows are stored under a logged cell of its team that builds on the same replies with the same token limits.
- The cells that differ from it only by a lower `max_tokens` have replies to keep or to continue.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from steinerscale.hashing import fingerprint, without_unset
from steinerscale.logs.catalog import Catalog
from steinerscale.privacy import without_secrets
from steinerscale.settings import (
    QUOTE,
    REPLY,
    CellIds,
    ConditionSetting,
    MemberSetting,
    ModelRecord,
    ProtocolSetting,
    Setting,
    TeamSetting,
    TemplateSources,
    parts_of,
    speakers,
    token_limits,
)

_LIMITS = {"max_tokens", "peer_tokens", REPLY, QUOTE}
_NOT_IN_MATCH_KEY = {
    *_LIMITS,
    *("template", "source", "plugin_data", "patterns"),
    *("id", "label", "prompt", "kinds", "model", "solo_id", "identity", "meaning", "whole_unless_answer_first"),
}
"""The keys that are compared apart, or only describe. A logged condition keeps the `patterns` that it began with."""

_Setting = TypeVar("_Setting", bound=Setting)
_Ids = tuple[str, str | None]
"""The ids of a condition and a protocol, which name one of a team's cells."""
_Stored = tuple[ConditionSetting, ProtocolSetting | None]


class AskedCell(NamedTuple):
    """A cell that a study asks of a team."""

    ids: _Ids
    """As the study lists it."""
    condition: ConditionSetting
    protocol: ProtocolSetting | None = None
    """What the listed protocol is for this team under this condition."""
    parent: _Ids | None = None
    """The cell that it builds on: round 1 or, for a judge of a later round, the protocol that it reads."""

    @property
    def setting(self) -> ConditionSetting | ProtocolSetting:
        return self.protocol or self.condition


class LoggedSettings:
    """Finds the logged settings and cells that mean the same as one study's."""

    def __init__(
        self,
        catalog: Catalog,
        study_id: str | None,
        kinds: Sequence[str],
        wording: Callable[[TemplateSources, str], str],
    ) -> None:
        """`kinds` are the study's kinds of answer, and `wording` fingerprints what a template says for one."""
        self._catalog, self._kinds, self._wording = catalog, kinds, wording
        self._used = {id for record in catalog.runs if record.study_id == study_id for id in record.setting_ids()}
        self.notes: list[str] = []
        """What to tell the user where the log has cut quotes, and the study would by default have whole ones."""
        self._by_match_key: dict[str, list[str]] = defaultdict(list)
        for id, (first, *_) in reversed(catalog.versions.items()):
            if not first.imported:
                self._by_match_key[_match_key(first)].append(id)
        self._parents: dict[str, dict[_Ids, _Ids | None]] = defaultdict(dict)
        """By team: each cell that a run has asked for, the latest first, with the cell that it first built on."""
        follows = {id: getattr(first, "follows", None) for id, (first, *_) in catalog.versions.items()}
        for record in reversed(catalog.runs):
            stored_ids = {(*cell.ids[:2], cell.listed_ids[1]): cell.protocol_id for cell in record.cells}
            for cell in record.cells:
                parent = None
                if listed_id := cell.listed_ids[1]:
                    parent = cell.condition_id, stored_ids.get((*cell.ids[:2], follows.get(listed_id)))
                self._parents[cell.team_id][cell.condition_id, cell.protocol_id] = parent

    def with_logged_ids(self, asked: Sequence[_Setting]) -> dict[str, _Setting]:
        """By its own id, each condition, protocol or judge under the id that it takes in the log."""

        def options(setting: Setting) -> list[str]:
            limits = _stated_limits(setting)
            return [id for id in self._alike(setting) if _stated_limits(self._catalog.versions[id][0]) == limits]

        return self._with_ids(asked, list(map(options, asked)))

    def teams_with_logged_ids(
        self, asked: Sequence[TeamSetting], conditions: Sequence[Sequence[ConditionSetting]]
    ) -> dict[str, TeamSetting]:
        """The same for teams, each with its `conditions`. A logged team is the same only if its round 1 is of use."""

        def shares_round_1(team: TeamSetting, own: Sequence[ConditionSetting], id: str) -> bool:
            ours, theirs = speakers(team), speakers(self._catalog.versions[id][0])
            if [model.max_tokens for _, model in ours] == [model.max_tokens for _, model in theirs]:
                return True
            cells = (AskedCell((condition.id, None), condition) for condition in own)
            return any(self._same_cells(id, None, team, cell) for cell in cells)

        def options(team: TeamSetting, own: Sequence[ConditionSetting] = ()) -> list[str]:
            return [id for id in self._alike(team) if shares_round_1(team, own, id)]

        teams = self._with_ids(asked, list(map(options, asked, conditions)))

        def with_solo_id(member: MemberSetting) -> MemberSetting:
            if member.solo_id not in teams:
                solo = TeamSetting(id=member.solo_id, label=member.model, members=(member.changed(template=None),))
                teams.update(self._with_ids([solo], [options(solo)]))
            return member.changed(solo_id=teams[member.solo_id].id)

        return {team.id: teams[team.id].changed(members=list(map(with_solo_id, team.members))) for team in asked}

    def stored_under(self, team: TeamSetting, cells: Sequence[AskedCell]) -> dict[_Ids, _Stored]:
        """The settings that the rows of a team's cells name, where these are not the ones that the study lists.

        The log has replies with the same token limits there, or the team was first logged with other limits, or a
        protocol quotes whole under some of the study's prompts only. Each cell comes after its parent.
        """
        first = self._catalog.first(TeamSetting, team.id) if team.id in self._catalog.versions else team
        by_parent: dict[_Ids | None, list[AskedCell]] = defaultdict(list)
        for cell in cells:
            by_parent[cell.parent].append(cell)
        stored: dict[_Ids, _Stored] = {}
        for listed_parent, siblings in by_parent.items():
            parent = listed_parent and _ids_of(stored[listed_parent])
            options = [self._same_cells(team.id, parent, team, cell) for cell in siblings]
            reused = _assign_ids([cell.setting for cell in siblings], options)
            for cell in siblings:
                setting: Any = cell.setting
                limits = token_limits(team, cell.condition, cell.protocol)
                condition = stored[listed_parent][0] if listed_parent else cell.condition
                if setting.id in reused:
                    # The study is about to use its own template under that id.
                    logged = self._catalog.versions[reused[setting.id]][0]
                    setting = logged.changed(template=setting.template, kinds=self._kinds)
                else:
                    self._note_if_once_cut(team, condition, setting, reused.values())
                    if token_limits(first, condition, cell.protocol) != limits:
                        setting = setting.with_limits(limits)
                    if parent and parent[1] and (condition.id, setting.id) in self._parents[team.id]:
                        # The judge's logged verdicts are on other replies.
                        setting = setting.changed(id=fingerprint([setting.id, parent[1]]))
                stored[cell.ids] = (condition, setting) if cell.protocol else (setting, None)
        return {ids: settings for ids, settings in stored.items() if ids != _ids_of(settings)}

    def _same_cells(self, team_id: str, parent: _Ids | None, team: TeamSetting, cell: AskedCell) -> list[str]:
        """The conditions or protocols under which a logged team built on `parent` what a `team` would in this cell."""
        logged = {ids[1] or ids[0]: ids for ids, own_parent in self._parents[team_id].items() if own_parent == parent}
        limits = token_limits(team, cell.condition, cell.protocol)
        alike = self._alike(cell.setting, logged)
        return [id for id in alike if token_limits(*self._catalog.first_settings((team_id, *logged[id]))) == limits]

    def shorter(
        self, team: TeamSetting, cells: Sequence[AskedCell], listed: Collection[CellIds]
    ) -> dict[_Ids, list[CellIds]]:
        """For each cell: those with a lower `max_tokens` that the study has not `listed`, the highest first."""
        logged = [(id, *ids) for id in self._alike(team) for ids in self._parents[id] if (id, *ids) not in listed]
        if not logged:
            return {}
        alike = {id: self._alike(setting) for id, setting in {cell.setting.id: cell.setting for cell in cells}.items()}
        shorter = {}
        for cell in cells:
            ours = _reply_limits(team, cell.condition, cell.protocol)
            protocol_ids = alike[cell.protocol.id] if cell.protocol else [None]
            same = (ids for ids in logged if ids[1] in alike[cell.condition.id] and ids[2] in protocol_ids)
            limits = {ids: _reply_limits(*self._catalog.first_settings(ids)) for ids in same}
            lower = [ids for ids, theirs in limits.items() if theirs != ours and all(map(operator.le, theirs, ours))]
            if lower:
                shorter[cell.ids] = sorted(lower, key=limits.__getitem__)[::-1]
        return shorter

    def _quote_limits(self, cells: Iterable[_Ids]) -> dict[str, Any]:
        """The `peer_tokens` of each of these cells' protocols."""
        return {id: self._catalog.first(ProtocolSetting, id).options["peer_tokens"] for _, id in cells if id}

    def _note_if_once_cut(
        self, team: TeamSetting, condition: ConditionSetting, asked: Setting, reused: Collection[str]
    ) -> None:
        if not (isinstance(asked, ProtocolSetting) and asked.options["peer_tokens"] == "whole"):
            return
        earlier = [(condition.id, id) for id in self._alike(asked, self._used) if id not in reused]
        for tokens in self._quote_limits(ids for ids in earlier if ids in self._parents[team.id]).values():
            if tokens != "whole":
                self.notes.append(
                    f"The log has '{asked.label}' with quotes cut to {tokens} tokens. It now quotes whole replies, so "
                    "what follows round 1 is generated anew. To go on with the logged ones instead, give it "
                    f"`peer_tokens: {tokens}`."
                )

    def began_cut(self, mix: TeamSetting, protocols: Sequence[ProtocolSetting]) -> bool:
        """Whether a mix in which only some members answer first has only cut quotes in the log, and so goes on so.

        It may be a part of an earlier release's answer-first study, which must resume as it is.
        """
        logged = self._quote_limits(self._parents[mix.id])
        by_default = [protocol.id for protocol in protocols if protocol.whole_unless_answer_first]
        if "whole" in logged.values() or logged.keys().isdisjoint(by_default):
            return False
        self.notes.append(
            f"The mix {mix.label} began with cut quotes and goes on with them, although some of its members reason "
            "before they answer. For whole ones, give each protocol and judge `peer_tokens: whole`."
        )
        return True

    def _with_ids(self, asked: Sequence[_Setting], options: Sequence[Sequence[str]]) -> dict[str, _Setting]:
        """By its own id, each setting under one of the logged ids that are its `options`, or else under a free one."""
        versions = self._catalog.versions

        def own_label_first(setting: Setting, ids: Sequence[str]) -> list[str]:
            return sorted(ids, key=lambda id: all(version.label != setting.label for version in versions[id]))

        found = _assign_ids(asked, map(own_label_first, asked, options), self._used)
        result = {}
        for setting in asked:
            id = found.get(setting.id, setting.id)
            while setting.id not in found and id in versions:
                id = fingerprint([id, "again"])  # Its own id has come to mean something else.
            keys = setting.stated("patterns") | {"id": id}
            original = versions[id][0] if id in versions else setting
            if isinstance(original, ConditionSetting) and original.patterns > 1:
                keys["patterns"] = original.patterns
            result[setting.id] = setting.model_validate(keys)
        return result

    def _alike(self, setting: Setting, among: Iterable[str] | None = None) -> list[str]:
        """The logged ids that mean the same but for token limits: the latest first, or in the order of `among`."""
        ids = self._by_match_key[_match_key(setting)]
        if among is not None:
            ids = [id for id in among if id in ids]
        return [id for id in ids if self._same_sources(setting, id) and self._same_wording(setting, id)]

    def _same_sources(self, setting: Setting, id: str) -> bool:
        """Whether both have the same served models, and a plugin the same data, where the log says what that had."""
        versions = self._catalog.versions[id]
        data = {getattr(version, "plugin_data", None) for version in versions} - {None}
        pairs = zip(speakers(setting), speakers(versions[0]), strict=True)
        return data <= {getattr(setting, "plugin_data", None)} and all(
            ours.served_name(our_label) == theirs.served_name(their_label)
            for (our_label, ours), (their_label, theirs) in pairs
            if ours.engine or theirs.engine
        )

    def _same_wording(self, setting: Setting, id: str) -> bool:
        """Whether the templates read the same for the kinds that both cover or, failing any, for the logged ones."""
        logged = {kind: version for version in reversed(self._catalog.versions[id]) for kind in version.kinds}

        def same(ours: TemplateSources | None, theirs: TemplateSources | None, kind: str) -> bool:
            if ours and theirs and ours != theirs:
                return self._wording(ours, kind) == self._wording(theirs, kind)
            return ours == theirs

        kinds = logged.keys() & self._kinds or logged.keys()
        pairs = {kind: zip(templates_of(setting), templates_of(logged[kind]), strict=True) for kind in kinds}
        return all(same(ours, theirs, kind) for kind in kinds for ours, theirs in pairs[kind])


def templates_of(setting: Setting) -> list[TemplateSources | None]:
    return [getattr(part, "template", None) for part in parts_of(setting)]


def _ids_of(stored: _Stored) -> _Ids:
    condition, protocol = stored
    return condition.id, protocol.id if protocol else None


def _match_key(setting: Setting) -> str:
    """A fingerprint of all that shapes replies, except token limits, templates and the labels of served models."""
    own = [without_unset(part.stated(*_NOT_IN_MATCH_KEY)) for part in parts_of(setting)]
    public = (ModelRecord(**without_secrets(model.stated(*_LIMITS))) for _, model in speakers(setting))
    return fingerprint([setting.type, own, [model.identity() for model in public]])


def _reply_limits(team: TeamSetting, condition: ConditionSetting, protocol: ProtocolSetting | None) -> list[int]:
    """The limits on the replies of the members and then, if the protocol has one, of its judge."""
    judge = token_limits(team, condition, protocol).get(REPLY, []) if protocol else []
    return [*token_limits(team, condition, None)[REPLY], *judge]


def _stated_limits(setting: Setting) -> list[dict[str, Any]]:
    holders = (setting, *(model for _, model in speakers(setting)))
    return [holder.model_dump(include=_LIMITS, exclude_none=True) for holder in holders]


def _assign_ids(
    asked: Sequence[Setting], options: Iterable[Sequence[str]], used: Collection[str] = ()
) -> dict[str, str]:
    """Maps settings' ids to one of their `options` each, and none twice: rather one that is `used`, or their own."""
    choices = [
        (id not in used, id != setting.id, rank, position, setting.id, id)
        for position, (setting, ids) in enumerate(zip(asked, options, strict=True))
        for rank, id in enumerate(ids)
    ]
    given: dict[str, str] = {}
    for *_, own_id, id in sorted(choices):
        if own_id not in given and id not in given.values():
            given[own_id] = id
    return given
