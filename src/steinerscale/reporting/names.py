"""Teams, protocols and conditions as figures, tables and file names call them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from steinerscale.analysis.scopes import Scope
from steinerscale.settings import ConditionSetting, ProtocolSetting, Setting, speakers
from steinerscale.terminal import printable

SIMULATED = "SIMULATED DATA: no model was run"
UNFINISHED = "UNFINISHED STUDY: some replies or scores are missing"

_KEYWORDS = {
    "per_member": "each member's own prompt",
    "pot": "program of thought",
    "logcalc": "calculation in logs",
    "confidence": "a vote by confidence",
    "best_score": "the best-scored reply",
    "score_vote": "a vote by score",
    "best": "the best rule, chosen on other items",
    "certain": "stop once the lead is certain",
    **{f"lead_{votes}": f"stop at a lead of {votes}" for votes in (2, 3, 5)},
    "pooled": "drawn from all replies",
    "observed": "as run",
    "one_agent": "alone",
    "same_size": "as teams",
    "mse_clipped_members": "MSE (relative)",
}
_SETTINGS = {
    "max_tokens": "up to {} tokens",
    "peer_tokens": "{} tokens of each peer",
    "model": "by {}",
    "after": "after round {}",
    "protocol": "of {}",
    "layout": "{} layout",
    "topology": "{} topology",
    "peers": "{} peers",
    "sides": "{} sides",
    "show": "shown only {}",
    "examples": "{} examples",
    "personas": "{} personas",
}
_FLAGS = {"enforce_format": ("format not enforced", "format enforced"), "system": ("no system turn", "a system turn")}
_NOT_WORDED = ("prompt", "template", "kinds", "patterns", "model_max_tokens", "imported")
_LATER_ROUNDS = range(2, 51)
_ORGANISATION = re.compile(r"^[\w.-]+/(?=[^/]+$)(?!checkpoint|final|step|epoch)")


class ShortNames:
    """Labels as people read them: protocols and conditions in words, and model ids without their organisation.

    The words come from the settings. A label stays as it is if the user chose it, or if its words are another's too.
    """

    def __init__(self, settings: Iterable[Setting] = (), teams: Iterable[str] = ()) -> None:
        settings = list(settings)
        self._names: dict[str, str] = {}
        models = {*teams, *(label for setting in settings for label, _ in speakers(setting))}
        self._add({label: _ORGANISATION.sub("", label) for label in models})
        protocols = [setting for setting in settings if isinstance(setting, ProtocolSetting)]
        self._add({protocol.label: self._protocol_in_words(protocol) for protocol in protocols})
        for label in (protocol.label for protocol in protocols if protocol.is_result("judge") and not protocol.follows):
            # The table `selectors` has no round, so it adds one to the label of a protocol that ends in a judge.
            self._add({f"{label},after={round}": f"{self(label)} (after round {round})" for round in _LATER_ROUNDS})
        conditions = [setting for setting in settings if isinstance(setting, ConditionSetting)]
        self._add({condition.label: _condition_in_words(condition, conditions) for condition in conditions})

    @classmethod
    def of(cls, tables: Mapping[str, pd.DataFrame], settings: Mapping[str, Setting]) -> "ShortNames":
        cells = pd.concat([tables[name][["team", "condition"]] for name in ("cells", "unfinished") if name in tables])
        labels = {*cells["team"], *cells["condition"]}
        shown = (setting for setting in settings.values() if setting.type == "protocol" or setting.label in labels)
        return cls(shown, cells["team"])

    def __call__(self, label: str) -> str:
        return self._names.get(label, label)

    def task(self, scope: Scope) -> str:
        """The task, with its condition where that tells two of its scopes apart."""
        return scope.name if scope.title == scope.name else f"{scope.name}, {self(scope.condition)}"

    def way(self, protocol: Any = None, round: Any = None, selector: Any = None, verifier: Any = None) -> str:
        """How a team answers, such as "debate, round 3". The arguments are keys of a table's row, and may be empty."""
        by_members = pd.isna(selector) or selector == "vote"
        if pd.isna(protocol):
            if by_members:
                return "round 1"
            return keyword(selector) if pd.isna(verifier) else f"{keyword(selector)} ({verifier})"
        if pd.isna(round):
            return self(protocol)
        if by_members:
            return f"{self(protocol)}, round {round}"
        # A protocol's own judge may speak after several rounds. Any other judge, or a relay, gives one answer.
        return self._names.get(f"{protocol},after={int(round) - 1}", self(protocol))

    def described(self, way: str) -> str:
        """A way as `best_choice` describes it, such as "3 x org/model with self", with its labels in words."""
        names = {selector: keyword(selector) for selector in ("confidence", "best_score", "score_vote")} | self._names
        labels = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        return re.sub(rf"(?<= )(?:{labels})(?= |$)", lambda label: names[label[0]], way)

    def _add(self, names: Mapping[str, str]) -> None:
        uses = Counter(names.values())
        self._names |= {label: name for label, name in names.items() if uses[name] == 1}

    def _protocol_in_words(self, protocol: ProtocolSetting) -> str:
        if protocol.name is None or not _has_default_label(protocol, protocol.name):
            return protocol.label
        name, stated = keyword(protocol.name), protocol.definition
        # A log does not hold the protocol's defaults, but its label mentions each setting that is not at one.
        changed = {key: value for key, value in stated.items() if f"{key}={value}" in protocol.label}
        if "model" in changed:
            changed["model"] = self(changed["model"])
        if protocol.is_judge and "mode" in stated:
            name = "a judge's pick" if stated["mode"] == "pick" else "a judge's own answer"
            changed.pop("mode", None)
        elif protocol.meaning.alone:
            name = "revising alone"
        return _with_settings(name, changed)


def keyword(name: str) -> str:
    """The name of a prompt, a selector, a source or a subset, in words."""
    return _KEYWORDS.get(name) or (name.replace("_", " ") if name.isidentifier() else name)


def _has_default_label(setting: Setting, name: str) -> bool:
    return setting.label == name or setting.label.startswith((f"{name},", f"{name} ("))


def _condition_in_words(condition: ConditionSetting, conditions: Sequence[ConditionSetting]) -> str:
    """Its prompt and temperature, and whatever else the log's conditions differ in."""
    prompt = condition.prompt or "per_member"
    if condition.imported or not _has_default_label(condition, prompt):
        return condition.label
    said = {}
    for key in ("temperature", *condition.definition):
        value = getattr(condition, key)
        differs = any(getattr(other, key, None) != value for other in conditions if not other.imported)
        if value is not None and key not in _NOT_WORDED and (differs or key == "temperature"):
            said[key] = len(value) if key in ("examples", "personas") else value
    if condition.temperature is None and condition.own_temperatures == ["none"]:
        said = {"temperature": "none"} | {key: said[key] for key in said if key != "own_temperatures"}
    return _with_settings(keyword(prompt), said)


def _with_settings(name: str, settings: Mapping[str, Any]) -> str:
    words = []
    for key, value in settings.items():
        if key in _FLAGS:
            words.append(_FLAGS[key][bool(value)])
        else:
            shown = f"{value:g}" if isinstance(value, float) else value
            words.append(_SETTINGS[key].format(shown) if key in _SETTINGS else f"{keyword(key)} {shown}")
    return f"{name} ({', '.join(words)})" if words else name


def warnings_for(scopes: Sequence[Scope]) -> list[str]:
    """The marks that a figure or a table of these tasks must bear."""
    warnings = [UNFINISHED] if any(scope.unfinished for scope in scopes) else []
    return [*warnings, SIMULATED] if any(scope.simulated for scope in scopes) else warnings


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def slugs(scopes: Iterable[Scope]) -> dict[Scope, str]:
    """For each scope, a part of a file name that is safe everywhere and unlike the others, even without case."""
    found: dict[Scope, str] = {}
    for scope in scopes:
        stem = re.sub(r"[^a-z0-9_]+", "-", scope.title.lower())[:60].strip("-") or "task"
        if scope.simulated:
            stem += "-simulated"
        options = [stem, *(f"{stem}-{number}" for number in range(2, len(found) + 2))]
        found[scope] = next(option for option in options if option not in found.values())
    return found
