"""The errors that users see as a message instead of a traceback, and the sentences that many messages share."""

import signal
from collections.abc import Iterable
from difflib import get_close_matches


class SteinerscaleError(Exception):
    """A problem that the user can fix. The message names the cause and the fix."""


class LogError(SteinerscaleError):
    """The log cannot be written or read, so no more work should be started."""


class CostLimitReached(SteinerscaleError):
    """The study's `max_cost` cannot pay for the next request, and none is in flight."""


class ContextTooShort(SteinerscaleError):
    """An engine has found, as it started, that it has room for only so many `tokens` of a prompt and its reply."""

    def __init__(self, message: str, tokens: int = 0) -> None:
        super().__init__(message)
        self.tokens = tokens


class PluginError(SteinerscaleError):
    """A plugin cannot be loaded, or its code raised an exception."""


class CannotAggregate(SteinerscaleError):
    """An aggregator's reason why it does not apply to these replies. Its table shows that in place of numbers."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence that follows "unknown X": the likely spelling, or else every choice."""
    choices = sorted(known)
    if close := get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(choices)}."


def describe_exit(status: int) -> str:
    """The sentence that says how a process ended. A negative status is the number of a signal."""
    if status == -signal.SIGKILL:
        return "Its process was ended by SIGKILL, which often means that the job ran out of memory."
    if status < 0:
        return f"Its process was ended by {signal.Signals(-status).name}."
    return f"Its process exited with status {status}."
