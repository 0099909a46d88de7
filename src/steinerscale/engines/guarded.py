"""Running an engine that a plugin wrote, or that lacks an ability."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import get_args

from steinerscale.engines.base import ENGINES, Engine, EngineBackend, Failure, FinishReason, Reply, Request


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
    """Keeps from an engine the requests that it cannot serve, and names its plugin in its errors."""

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
            # Written afresh, it could differ from the text that the log's later rounds have answered.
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
    if not isinstance(result, Reply | Failure):
        raise TypeError(f"an engine gives a Reply or a Failure, and this is a {type(result).__name__}")
    if isinstance(result, Reply):
        if not isinstance(result.text, str) or result.finish_reason not in get_args(FinishReason):
            raise ValueError("a Reply has its text as a str, and 'stop' or 'length' as its finish_reason")
        counts = (result.prompt_tokens, result.cached_tokens, result.output_tokens, result.reasoning_tokens)
        if not (result.charge is None or (isinstance(result.charge, int | float) and 0 <= result.charge < math.inf)):
            raise ValueError("a Reply's charge is an amount of money or None")
        if not all(
            count is None or (isinstance(count, int) and 0 <= count < 2**31)
            for count in (*counts, result.cache_write_tokens)
        ):
            raise ValueError("a Reply's counts of tokens are whole numbers or None")
