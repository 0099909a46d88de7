"""`AnswerKind`, the one interface of every kind of answer, built in or from a plugin, and the kinds by name."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

from steinerscale.core import Item, Question, SimulatedDraw
from steinerscale.errors import PluginError, SteinerscaleError
from steinerscale.grading.prose import trimmed
from steinerscale.grading.result import NO_VALUE, RIGHT, WRONG, AnswerReader, Form, Reading, Verdict
from steinerscale.registry import Registry

NULL_WORDS = (
    *("None", "nan", "NaN", "null", "N/A", "n/a", "<NA>", "[invalid]", "[invalidanswer]", "[INVALID]"),
    *("NO_ANSWER", "no_answer", "[no answer]", "[No answer]", "[NO_ANSWER]", "<no answer>", "INVALID_ANSWER"),
)
"""What other tools write where they found no answer."""

MAX_BARE_WORDS = 12
"""Without an answer marker, more words than these are prose, in which a lenient reader would find anything."""

_REASON = re.compile(r"[\s*]Reason:")

Judge = Callable[[str], Verdict]


class Rubric(NamedTuple):
    """How the replies to one item are graded."""

    read: AnswerReader
    """Knows the item's question, options and unit, but not its reference."""
    judge: Judge
    """Sees only the key, so answers that vote together are right or wrong together."""


class AnswerKind:
    """How a kind of answer is asked for, read and scored.

    A subclass defines `read` and `score`, or their fuller forms `reader` and `rubric`. Each pair has the other as its
    default. An answer's *key* is its canonical text, and answers with equal keys vote together.
    """

    name: str
    instruction: str
    """Template text that completes 'Start your reply with "FINAL:" followed by ...'."""
    pattern: str = r"[^\n]{1,200}"
    """The regular expression for an answer under `enforce_format`."""
    older_patterns: Mapping[int, str] = MappingProxyType({})
    """By version, those that differ from `pattern`. A log keeps the version that it began with."""
    task_type: str = "disjunctive"
    multiline: bool = False
    """Whether an answer runs on to the next blank line or `Reason:`, and not only to the end of its line."""
    whole_reply: bool = False
    """Whether `reader` is given all of the visible reply, since no marker sets the answer apart."""
    whole_reference: bool = True
    """Whether a reference that is a list is one reference, and not several answers that are each accepted."""
    readers: tuple[str, ...] = ("marked",)
    """Where a prompt may have the answer put: see `grade`."""

    in_digits: bool = False
    in_formulas: bool = False
    has_choices: bool = False
    """How answers are written, which tells how to find one in prose or in a table. At most one of the three is true."""
    approximate: bool = False
    """Whether an answer is a rough quantity, with a unit, and is analysed by its error."""

    @property
    def in_words(self) -> bool:
        return not (self.in_digits or self.in_formulas or self.has_choices)

    @property
    def in_markdown(self) -> bool:
        r"""Whether `\*` is a star. In a program or a plugin's answer, the backslash may matter."""
        return not self.whole_reply and not ANSWER_KINDS.origin(self.name)

    @property
    def digest(self) -> str | None:
        """The digest of the plugin that defines the kind, with its data, or None if it is built in."""
        plugin = ANSWER_KINDS.origin(self.name)
        return plugin.digest_with_data if plugin else None

    def read(self, text: str, question: Question) -> str | None:
        """The key of the answer in the text after a marker, or None."""
        reading = self.reader(question)(text, Form.SENTENCE)
        return None if isinstance(reading, str) else reading.key

    def score(self, answer: str, reference: str) -> float:
        """The credit, from 0 to 1, for what `read` returned. Only 1 counts as `correct`."""
        return self.rubric(reference, Question()).judge(answer).score

    def reader(self, question: Question) -> AnswerReader:
        """As `read`, but the function that it returns also tells where the answer stands, or why there is none."""
        return partial(self._read_whole_text, question)

    def rubric(self, reference: str, question: Question) -> Rubric:
        """As `score`, but the reference is read once, and one that cannot be used is a `SteinerscaleError`."""
        return Rubric(self.reader(question), partial(self._judge_by_score, reference))

    def best_answer(self, reference: str, accepted: Sequence[str], question: Question) -> str:
        """What to show a model as the right answer. `accepted` has the reference's parts, if it is a list of texts."""
        if not self.whole_reference:
            return accepted[0]
        # Only its grader knows whether a list means any of these answers or all of them.
        read, judge = self.rubric(reference, question)

        def credit(text: str) -> float:
            reading = read(text, Form.SENTENCE)
            return 0 if isinstance(reading, str) else judge(reading.key).score

        return max(accepted[0], ", ".join(accepted), reference, key=credit)

    def complete_length(self, text: str) -> int:
        """How much of a `multiline` answer or `whole_reply` that the token limit cut short can still be read."""
        return 0

    def is_null(self, text: str) -> bool:
        """Whether the text is one of `NULL_WORDS` that `reader` would take for an answer."""
        return self.in_words and text in NULL_WORDS  # "none" and "NULL" can be answers in words

    def simulate(self, item: Item, draw: SimulatedDraw) -> str:
        """What the simulated engine writes after `FINAL:`."""
        return item.reference if draw.right else str(-7_654_321 - 1_000_003 * draw.rank)

    def _read_whole_text(self, question: Question, text: str, form: Form) -> Reading | str:
        reason = _REASON.search(text)
        start, end = trimmed(text, 0, reason.start() if reason else len(text))
        if start >= end or (form is Form.ALONE and len(text.split()) > MAX_BARE_WORDS):
            return NO_VALUE
        key = self.read(text[start:end], question)
        if not isinstance(key, str | None):
            raise TypeError(f"`read` must return text or None, not {type(key).__name__}")
        return Reading(key, start, end) if key else NO_VALUE

    def _judge_by_score(self, reference: str, key: str) -> Verdict:
        credit = float(self.score(key, reference))
        if not -1e-9 <= credit <= 1 + 1e-9:
            raise ValueError(f"`score` must return a number from 0 to 1, not {credit}")
        credit = round(max(0.0, min(credit, 1.0)), 12)  # Shares that add up to 1 may miss it by rounding.
        return Verdict(credit == 1, credit=credit)


ANSWER_KINDS: Registry[AnswerKind] = Registry(
    "answer kind", [f"grading.kinds.{name}" for name in ("number", "math", "choice", "text", "lists", "code")]
)
_built_in: dict[str, AnswerKind] = {}
_from_plugins: dict[str, tuple[AnswerKind, AnswerKind]] = {}
"""By name: what the plugin registered, and the same once checked."""


def kind_named(name: str) -> AnswerKind:
    """The registered kind. An unknown name, or a plugin's kind that lacks a part, is an error for the user."""
    if name in _built_in:
        return _built_in[name]
    registered = ANSWER_KINDS.named(name)
    if not ANSWER_KINDS.origin(name):
        return _built_in.setdefault(name, registered)
    last_registered, checked = _from_plugins.get(name, (None, None))
    if checked is None or last_registered is not registered:  # A plugin may have been edited and loaded again.
        checked = _checked(registered)
        _from_plugins[name] = registered, checked
    return checked


def _checked(registered: AnswerKind) -> AnswerKind:
    """A plugin's kind, with the defaults even if it is no subclass."""
    kind = registered
    if AnswerKind not in type(registered).__mro__:
        members = {name: staticmethod(getattr(registered, name)) for name in dir(registered) if name[0] != "_"}
        kind = type(registered.name, (AnswerKind,), members)()
    if not all(isinstance(getattr(kind, name, None), str) for name in ("instruction", "pattern", "task_type")):
        raise PluginError(f"The answer kind '{kind.name}' needs `instruction`, `pattern` and `task_type` as text.")
    for methods in (("read", "reader"), ("score", "rubric")):
        if all(getattr(type(kind), name) is getattr(AnswerKind, name) for name in methods):
            raise PluginError(f"The answer kind '{kind.name}' needs a method `{methods[0]}`.")
    return kind


def accepting(*keys: str) -> Judge:
    """The judge for which an answer is right if it has one of these keys."""
    return lambda key: RIGHT if key in keys else WRONG


def reference_key(reference: str, reading: Reading | str, needed: str) -> str:
    """The key that was read from a reference. If there is none, an error that says what is `needed`."""
    if isinstance(reading, str):
        cause = "" if reading == NO_VALUE else f" ({reading})"
        raise SteinerscaleError(f"The reference {reference[:60]!r} cannot be read{cause}. {needed}")
    return reading.key
