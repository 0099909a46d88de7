"""Running the engines that users write, as a model's `function` or as a plugin, and checking what they return."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args

from steinerscale.engines.base import (
    ENGINES,
    Engine,
    EngineBackend,
    Failure,
    FinishReason,
    FirstFailures,
    ModelSource,
    Reply,
    Request,
)
from steinerscale.engines.options import EngineOptions
from steinerscale.errors import SteinerscaleError
from steinerscale.functions import Calls, UserFunction

_COUNTS = ("prompt_tokens", "cached_tokens", "output_tokens", "reasoning_tokens")
_LONGEST_REASON = 500


class FunctionOptions(EngineOptions):
    concurrency: int = 1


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


class FunctionEngine:
    """Calls `function(messages, seed)` for each request. A call that raises leaves only its own reply missing."""

    def __init__(self, function: UserFunction, version: str, concurrency: int) -> None:
        self.capacity = 2 * concurrency
        self.provenance = {"engine": "function", "version": version, "source": function.plugin.digest}
        self._calls: Calls[int] = Calls(function.load(), concurrency, function.plugin)
        self._unanswered: dict[int, Request] = {}
        self._failures = FirstFailures()
        self._first_reason = ""

    def submit(self, requests: Sequence[Request]) -> None:
        for request in requests:
            self._unanswered[request.id] = request
            # Each call has its own list, since an agent may well append to it.
            self._calls.submit(request.id, [message._asdict() for message in request.messages], request.seed)

    def poll(self) -> list[Reply | Failure]:
        if self._failures.hopeless:
            raise SteinerscaleError(f"Its first {self._failures.count} calls all gave no reply: {self._first_reason}")
        results = [_function_result(id, returned) for id, returned in self._calls.poll()]
        for result in results:
            request = self._unanswered.pop(result.id)
            if isinstance(result, Failure):
                self._failures.add_failure(request)
                self._first_reason = self._first_reason or result.reason
            else:
                self._failures.add_success()
        return results

    def close(self) -> None:
        self._calls.close()


def _function_result(id: int, returned: Any) -> Reply | Failure:
    if isinstance(returned, Exception):
        return Failure(id, str(returned)[:_LONGEST_REASON])
    fields = dict(returned) if isinstance(returned, Mapping) else {"text": returned}
    text = fields.pop("text", None)
    if not isinstance(text, str):
        given = "a mapping without that" if isinstance(returned, Mapping) else type(returned).__name__
        return Failure(id, f'the function must return its reply as a str or as {{"text": REPLY}}, and returned {given}')
    for name, count in fields.items():
        if name not in _COUNTS:
            return Failure(id, f"the function returned {name!r}. Beside `text` it may give {', '.join(_COUNTS)}")
        if not _is_token_count(count):
            return Failure(id, f"the function's `{name}` must be an int of 0 or more, or None")
    return Reply(id, text, "stop", **fields)


class SequentialEngine:
    """An `Engine` made of a function that answers one request. `name` is its backend's."""

    capacity = 1

    def __init__(self, name: str, generate: Callable[[Request], Reply | Failure]) -> None:
        self.provenance = {"engine": name}
        self._name, self._generate = name, generate
        self._queue: deque[Request] = deque()

    def submit(self, requests: Sequence[Request]) -> None:
        self._queue.extend(requests)

    def poll(self) -> list[Reply | Failure]:
        # One at a time, so that an exception loses no finished reply.
        if not self._queue:
            return []
        request = self._queue.popleft()
        with ENGINES.blame(self._name, request.hints.item.id if request.hints else None):
            result = self._generate(request)
            _check_result(result)
        return [result]

    def close(self) -> None:
        self._queue.clear()


class GuardedEngine:
    """Keeps from an engine the requests that it cannot serve, checks its results, and names its plugin in errors."""

    def __init__(self, backend: EngineBackend, engine: Engine) -> None:
        self._name, self._engine = backend.name, engine
        self._continues = "continue_replies" in backend.abilities
        self._unanswered: set[int] = set()
        self._refused: list[Reply | Failure] = []
        self._fault: Exception | None = None
        self.capacity = max(1, engine.capacity)
        self.provenance = {**engine.provenance, "engine": backend.name}
        if plugin := ENGINES.origin(backend.name):
            self.provenance["plugin"] = f"{plugin.name} {plugin.digest}"
        if backend.simulated:
            self.provenance["weights"] = "none"

    def submit(self, requests: Sequence[Request]) -> None:
        if not self._continues:
            # Written afresh, the reply could differ from the text that the log's later rounds have answered.
            reason = f"a reply that was stopped early cannot be continued by the {self._name} engine"
            self._refused += [Failure(request.id, reason) for request in requests if request.start]
            requests = [request for request in requests if not request.start]
            for request in requests:
                request.stop = None
        self._unanswered.update(request.id for request in requests)
        if requests:
            with ENGINES.blame(self._name):
                self._engine.submit(requests)

    def poll(self) -> list[Reply | Failure]:
        results, self._refused = self._refused, []
        if results:
            return results
        with ENGINES.blame(self._name):
            if self._fault:
                raise self._fault
            for result in self._engine.poll():
                try:
                    _check_result(result)
                    if result.id not in self._unanswered:
                        raise ValueError(f"no unanswered request has the id {result.id!r}")
                except (TypeError, ValueError) as error:
                    self._fault = error  # Raised at the next call, once the sound replies are logged.
                else:
                    self._unanswered.remove(result.id)
                    results.append(result)
        return results

    def close(self) -> None:
        with ENGINES.blame(self._name):
            self._engine.close()


def _check_result(result: object) -> None:
    """Raise for anything that the log could not hold."""
    if isinstance(result, Failure):
        return
    if not isinstance(result, Reply):
        raise TypeError(f"an engine gives a Reply or a Failure, and this is a {type(result).__name__}")
    if not isinstance(result.text, str) or result.finish_reason not in get_args(FinishReason):
        raise ValueError("a Reply has its text as a str, and 'stop' or 'length' as its finish_reason")
    if not (result.charge is None or (isinstance(result.charge, int | float) and 0 <= result.charge < math.inf)):
        raise ValueError("a Reply's charge is an amount of money or None")
    if not all(_is_token_count(getattr(result, name)) for name in (*_COUNTS, "cache_write_tokens")):
        raise ValueError("a Reply's counts of tokens are whole numbers or None")


def _is_token_count(count: object) -> bool:
    return count is None or (isinstance(count, int) and 0 <= count < 2**31)
