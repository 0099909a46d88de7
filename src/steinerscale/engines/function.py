"""The engine of a member that is a user's Python function, such as an agent with tools or retrieval."""

from collections.abc import Mapping, Sequence
from typing import Any

from steinerscale.engines.base import ENGINES, Engine, EngineBackend, Failure, ModelSource, Reply, Request
from steinerscale.engines.options import EngineOptions
from steinerscale.errors import SteinerscaleError
from steinerscale.functions import Calls, UserFunction

_COUNTS = ("prompt_tokens", "cached_tokens", "output_tokens", "reasoning_tokens")
_FAILURES_WITHOUT_A_REPLY = 64
_LONGEST_REASON = 500


class FunctionOptions(EngineOptions):
    concurrency: int = 1


class FunctionEngine:
    """Calls `function(messages, seed)` for each request. A call that raises leaves only its own reply missing."""

    def __init__(self, function: UserFunction, version: str, concurrency: int) -> None:
        self.capacity = 2 * concurrency
        self.provenance = {"engine": "function", "version": version, "source": function.plugin.digest}
        self._calls: Calls[int] = Calls(function.load(), concurrency, function.plugin)
        self._replied = False
        self._failures: list[str] = []

    def submit(self, requests: Sequence[Request]) -> None:
        for request in requests:
            # Each call has its own list, since an agent may well append to it.
            self._calls.submit(request.id, [message._asdict() for message in request.messages], request.seed)

    def poll(self) -> list[Reply | Failure]:
        # A call may spend money before it fails.
        if not self._replied and len(self._failures) >= _FAILURES_WITHOUT_A_REPLY:
            raise SteinerscaleError(f"Its first {len(self._failures)} calls all gave no reply: {self._failures[0]}")
        results = [_as_reply(id, returned) for id, returned in self._calls.poll()]
        self._replied = self._replied or any(isinstance(result, Reply) for result in results)
        if not self._replied:
            self._failures += [result.reason for result in results if isinstance(result, Failure)]
        return results

    def close(self) -> None:
        self._calls.close()


def _as_reply(id: int, returned: Any) -> Reply | Failure:
    if isinstance(returned, Exception):
        return Failure(id, str(returned)[:_LONGEST_REASON])
    keys = dict(returned) if isinstance(returned, Mapping) else {"text": returned}
    text = keys.pop("text", None)
    if not isinstance(text, str):
        given = "a mapping without that" if isinstance(returned, Mapping) else type(returned).__name__
        return Failure(id, f'the function must return its reply as a str or as {{"text": REPLY}}, and returned {given}')
    for name, count in keys.items():
        if name not in _COUNTS:
            return Failure(id, f"the function returned {name!r}. Beside `text` it may give {', '.join(_COUNTS)}")
        if count is not None and not (isinstance(count, int) and 0 <= count < 2**31):
            return Failure(id, f"the function's `{name}` must be an int of 0 or more, or None")
    return Reply(id, text, "stop", **keys)


@ENGINES.register
class FunctionBackend(EngineBackend):
    name = "function"
    Options = FunctionOptions
    abilities = ("no_temperature",)

    def check(self, source: ModelSource, options: FunctionOptions) -> None:
        if not source.function:
            raise SteinerscaleError(f"{source.id}: name the function on the model, as `function: agent.py:solve`.")

    def start(self, source: ModelSource, options: FunctionOptions, longest: int) -> Engine:
        assert source.function and source.commit
        return FunctionEngine(source.function, source.commit, options.concurrency)
