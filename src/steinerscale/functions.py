"""A user's function, named as `file.py:name`: loading it, and calling it many times at once."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any, Generic, Self, TypeVar

from steinerscale.errors import PluginError
from steinerscale.plugin_loading import Plugin, find_plugin, module_of, plugin_errors

Key = TypeVar("Key", bound=Hashable)
Entry = TypeVar("Entry")


@dataclass(frozen=True)
class UserFunction:
    """A function with its file's source as that was read, so a worker or a queued job runs the same code."""

    plugin: Plugin
    name: str

    @classmethod
    def find(cls, reference: str, parameters: tuple[str, ...]) -> Self:
        """Load the function, and check that it can be called with these `parameters`."""
        file, _, name = reference.rpartition(":")
        if not (file and name.isidentifier()):
            raise PluginError(f"'{reference}' names no function. Write the file and the function, as check.py:score.")
        found = cls(find_plugin(file), name)
        try:
            inspect.signature(found.load()).bind(*parameters)
        except TypeError:
            raise PluginError(f"{found} must take {len(parameters)} arguments: {', '.join(parameters)}.") from None
        return found

    def load(self) -> Callable[..., Any]:
        function = getattr(module_of(self.plugin), self.name, None)
        if not callable(function):
            raise PluginError(f"{self.plugin.name} has no function '{self.name}'.")
        return function

    def __str__(self) -> str:
        return f"{self.plugin.name}:{self.name}"


class Calls(Generic[Key]):
    """Up to `concurrency` calls of a function at a time: a plain one in threads, and an `async` one on one loop.

    The threads are daemons, so a call that hangs does not keep a stopped job alive.
    """

    def __init__(self, function: Callable[..., Any], concurrency: int, plugin: Plugin | None = None) -> None:
        """A failure names the last line that was reached in `plugin`."""
        self._function, self._plugin, self.concurrency = function, plugin, concurrency
        self._waiting: SimpleQueue[tuple[Key, tuple[Any, ...]] | None] = SimpleQueue()
        self._finished: SimpleQueue[tuple[Key, Any]] = SimpleQueue()
        self._closed = False
        self._loop = _event_loop()
        for _ in range(concurrency):
            threading.Thread(target=self._work, daemon=True).start()

    def submit(self, key: Key, *arguments: Any) -> None:
        self._waiting.put((key, arguments))

    def poll(self) -> list[tuple[Key, Any]]:
        """Wait a moment. Each finished call comes with its key and its result, or a `PluginError` if it raised."""
        return drain(self._finished, 0.5)

    def map(self, calls: Iterable[tuple[Key, tuple[Any, ...]]]) -> Iterator[tuple[Key, Any]]:
        """Make all these calls, and yield their results as `poll` gives them. Few are read ahead of those running.

        One call at a time needs no thread, so it suits code that must be in the main one.
        """
        if self.concurrency == 1:
            yield from ((key, self._call(arguments)) for key, arguments in calls)
            return
        unfinished = 0
        for key, arguments in calls:
            self.submit(key, *arguments)
            unfinished += 1
            while unfinished >= 2 * self.concurrency or not self._finished.empty():
                yield self._finished.get()
                unfinished -= 1
        for _ in range(unfinished):
            yield self._finished.get()

    def close(self) -> None:
        """Drop the calls that have not begun."""
        self._closed = True
        for _ in range(self.concurrency):
            self._waiting.put(None)

    def _work(self) -> None:
        while (call := self._waiting.get()) and not self._closed:
            key, arguments = call
            try:
                result = self._call(arguments)
            except BaseException as error:  # Whatever it is, someone waits for this call.
                result = PluginError(f"the function failed: {error!r}")
            self._finished.put((key, result))

    def _call(self, arguments: tuple[Any, ...]) -> Any:
        try:
            with plugin_errors("the function failed", self._plugin):
                result = self._function(*arguments)
                if inspect.iscoroutine(result):
                    result = asyncio.run_coroutine_threadsafe(result, self._loop).result()
                return result
        except PluginError as error:
            return error


def drain(queue: SimpleQueue[Entry], seconds: float) -> list[Entry]:
    """All that is in the queue, after waiting up to `seconds` for the first entry."""
    try:
        first = queue.get(timeout=seconds)
    except Empty:
        return []
    return [first, *(queue.get() for _ in range(queue.qsize()))]


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """The process's one loop for users' functions. It never closes, since their HTTP clients stay bound to it."""
    loop = asyncio.new_event_loop()

    def run() -> None:
        while True:
            with suppress(SystemExit):  # A call's `sys.exit` is that call's failure, but asyncio raises it here too.
                loop.run_forever()

    threading.Thread(target=run, daemon=True).start()
    return loop
