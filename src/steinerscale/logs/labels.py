"""Giving every setting a distinct label. Those that share one get a suffix that names how they differ."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from steinerscale.hashing import fingerprint, without_unset
from steinerscale.settings import MemberSetting, ModelRecord, ProtocolSetting, Setting, TeamSetting, parts_of, speakers

_NOT_IN_LABELS = {
    *("prompt", "kinds", "model", "solo_id", "identity", "mixed", "simulated"),
    *("engine", "price", "first_label", "meaning", "whole_unless_answer_first"),
}
_UNREADABLE = {"template": "prompt", "commit": "weights", "adapter_commit": "adapter weights"} | {
    key: key for key in ("system", "examples", "personas", "plugin_data")
}
"""What a label says in place of a long text or a hash."""

_Values = dict[str, Any]


def with_labels(settings: Sequence[Setting], in_use: Mapping[str, str | None]) -> dict[str, Setting]:
    """The settings by id, with distinct labels for them and for the models within them.

    `in_use` has the ids of the settings that results are about, each with the name of its study if it has one. The
    others give way to these, and are called "earlier". A model in a mix, or a judge's, is labelled as a team of one.
    """
    solos = [setting for setting in settings if isinstance(setting, TeamSetting) and not setting.mixed]
    solo_ids = {(solo.label, solo.id): solo.id for solo in solos}
    solo_ids |= {_model_key(*model): solo.id for solo in solos for model in speakers(solo)}

    def solo_id(part: MemberSetting | ProtocolSetting) -> str:
        assert part.model and part.source
        key = _model_key(part.model, part.source)
        return solo_ids.get((part.model, getattr(part, "solo_id", ""))) or solo_ids.get(key) or fingerprint(key)

    labelled, studies = {setting.id: setting for setting in settings}, dict(in_use)
    for setting in settings:
        for part in parts_of(setting):
            if isinstance(part, MemberSetting | ProtocolSetting) and part.model and part.source:
                if (id := solo_id(part)) not in labelled:
                    members = (MemberSetting(model=part.model, solo_id=id, source=part.source),)
                    simulated = part.source.population is not None
                    labelled[id] = TeamSetting(id=id, label=part.model, simulated=simulated, members=members)
                if setting.id in in_use:
                    studies.setdefault(id, in_use[setting.id])
    labels = _distinct_labels(list(labelled.values()), studies)

    def relabelled(setting: Setting) -> Setting:
        changes: _Values = {"label": labels[setting.id]}
        if isinstance(setting, TeamSetting):
            seats = setting.members
            changes["members"] = [seat.changed(model=labels[solo_id(seat)]) if seat.source else seat for seat in seats]
        elif isinstance(setting, ProtocolSetting) and setting.source:
            changes["model"] = labels[solo_id(setting)]
        return setting.changed(**changes)

    return {setting.id: relabelled(setting) for setting in settings}


def _model_key(label: str, model: ModelRecord) -> tuple[str, str]:
    return label, fingerprint(without_unset(model.stated("peer_tokens", "revision", "engine", "price", "first_label")))


def _distinct_labels(settings: Sequence[Setting], studies: Mapping[str, str | None]) -> dict[str, str]:
    real = {setting.label for setting in settings if isinstance(setting, TeamSetting) and not setting.simulated}
    rivals: dict[tuple[str, str], list[Setting]] = defaultdict(list)
    for setting in settings:
        gives_way = isinstance(setting, TeamSetting) and setting.simulated and setting.label in real
        rivals[setting.type, f"{setting.label} (simulated)" if gives_way else setting.label].append(setting)
    labels = {}
    taken: set[tuple[str, str]] = set()
    # Those without rivals come first, in case a user has chosen a label that looks like one of ours.
    for (type, wanted), group in sorted(rivals.items(), key=lambda pair: len(pair[1]) > 1):
        for id, suffix in _suffixes(group, studies):
            label, number = f"{wanted} ({suffix})" if suffix else wanted, 1
            while (type, label) in taken:
                number += 1
                label = f"{wanted} ({suffix or 'version'} {number})"
            taken.add((type, label))
            labels[id] = label
    return labels


def _suffixes(rivals: Sequence[Setting], studies: Mapping[str, str | None]) -> Iterator[tuple[str, str]]:
    """The id of each of the settings that share a label, with a suffix that tells it apart: `temperature=0.7`."""
    if len(rivals) == 1:
        yield rivals[0].id, ""
        return
    values = {rival.id: _flat_values(rival.definition) for rival in rivals}
    used = [id for id in values if id in studies] or [rivals[-1].id]
    keys = _distinguishing_keys([values[id] for id in used])
    for id in used:
        own, whose = values[id], f" of {studies[id]}" if studies.get(id) else ""
        said = [_describe(key, own[key], whose) for key in keys if key in own]
        if whose and any(all(values[other].get(key) == own.get(key) for key in keys) for other in used if other != id):
            said.append(whose.strip())
        yield id, "; ".join(said)
    keys = _distinguishing_keys(list(values.values()))
    for id, own in values.items():
        if id not in used:
            said = [_describe(key, own.get(key)) for key in keys if own.get(key) != values[used[0]].get(key)]
            yield id, f"earlier {'; '.join(said)}".strip()


def _distinguishing_keys(rivals: Sequence[_Values]) -> list[str]:
    """Enough keys to tell them all apart, those with readable values first."""

    def kinds_under(keys: list[str]) -> int:
        return len({fingerprint([values.get(key) for key in keys]) for values in rivals})

    keys = list(dict.fromkeys(key for values in rivals for key in values))
    keys.sort(key=lambda key: (key != "imported", any(_is_unreadable(key, values.get(key)) for values in rivals)))
    chosen: list[str] = []
    for key in keys:
        if kinds_under([*chosen, key]) > kinds_under(chosen):
            chosen.append(key)
    return chosen


def _is_unreadable(key: str, value: Any) -> bool:
    return key.rpartition(".")[2] in _UNREADABLE or "(left out" in str(value)


def _describe(key: str, value: Any, whose: str = "") -> str:
    if value is None:
        return f"without {key}"
    if _is_unreadable(key, value):
        model, dot, name = key.rpartition(".")
        return f"{model}{dot}{_UNREADABLE.get(name, name)}{whose}"
    if key == "imported":
        return key
    # Without commas, which separate the labels in `--mix`.
    return f"{key}={'/'.join(map(str, value)) if isinstance(value, list) else value}"


def _flat_values(definition: Mapping[str, Any]) -> _Values:
    """A setting's definition as one flat mapping, by the names in study files. A mix's keys are `MODEL.name`."""
    flat: _Values = {}
    for key, value in definition.items():
        if value is None or key in _NOT_IN_LABELS:
            continue
        if key == "members" and len(value) > 1:
            flat[key] = [member["model"] for member in value]
            flat["prompts"] = [member.get("prompt") or "-" for member in value]
            for member in value:
                flat |= {f"{member['model']}.{name}": inner for name, inner in _flat_values(member).items()}
        elif key == "members":
            flat |= _flat_values(value[0])
        elif isinstance(value, Mapping) and key != "template":
            flat |= _flat_values(value)
        else:
            flat[key] = value
    return flat
