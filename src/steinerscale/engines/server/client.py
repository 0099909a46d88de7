"""Talking to an OpenAI-compatible endpoint: retries, back-off, and knowing when to give up."""

import asyncio
import json
import random
import time
import urllib.request
from array import array
from asyncio import sleep
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import monotonic
from typing import Any, NamedTuple

import aiohttp

from steinerscale.engines.base import UNBILLED, Budget, Reservation, TokenCounts
from steinerscale.engines.server import Endpoint, providers
from steinerscale.engines.server.completions import Body, Completion, RequestFailed, RequestRejected
from steinerscale.errors import SteinerscaleError
from steinerscale.terminal import duration, note

FIRST_DELAY_SECONDS = 0.5
_LONGEST_DELAY_SECONDS = 30
_LONGEST_RETRY_AFTER_SECONDS = 900
_RATE_LIMIT_SECONDS = 300
"""How long every request may get HTTP 429. Most limits are for a minute."""
_CONNECT_SECONDS = 10
_FAILURES_IN_A_ROW = 8
_SECONDS_BETWEEN_NOTES = 30
_RECHECK_SECONDS = 0.02
_COMPLAINTS = (400, 404, 422)
"""The statuses with which servers refuse a field."""


def open_session(endpoint: Endpoint) -> aiohttp.ClientSession:
    # aiohttp's own look-up of the proxy would also send passwords from ~/.netrc.
    url = endpoint.options.url
    is_direct = url.hostname in ("127.0.0.1", "localhost", "::1") or urllib.request.proxy_bypass(url.netloc)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=endpoint.certificates or True),
        headers={"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else None,
        timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
        proxy=None if is_direct else urllib.request.getproxies().get(url.scheme),
    )


class Listing(NamedTuple):
    """What a server's list of models says of one, as vLLM's does."""

    root: str = ""
    """The weights behind the model's name."""
    context_length: int | None = None
    revealed: providers.ProviderName | None = None
    """The provider that the list shows the server to be."""


def fetch_listing(endpoint: Endpoint) -> Listing:
    """Raises `SteinerscaleError` if the server cannot be reached."""
    with ThreadPoolExecutor(1) as thread:  # A notebook's own thread has an event loop running.
        return thread.submit(asyncio.run, ask_for_listing(endpoint)).result()


async def ask_for_listing(endpoint: Endpoint) -> Listing:
    url, timeout, model = endpoint.url("models"), aiohttp.ClientTimeout(_CONNECT_SECONDS), endpoint.model
    try:
        async with open_session(endpoint) as session, session.get(url, timeout=timeout, allow_redirects=False) as got:
            text = await got.read()
    except aiohttp.ClientConnectorCertificateError as error:
        fix = "Set REQUESTS_CA_BUNDLE to the file with its authority's certificate."
        raise endpoint.error(f"has a certificate that is not trusted: {endpoint.quote(error)}. {fix}") from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise endpoint.error(f"cannot be reached: {endpoint.quote(error)}. Check `base_url`.") from None
    with suppress(ValueError, LookupError, TypeError):
        entries = {entry["id"]: entry for entry in json.loads(text)["data"]}
        revealed = next(filter(None, map(providers.revealed_by, entries.values())), None)
        # A server of one model, such as llama.cpp's, may answer to any name.
        name = next(iter(entries)) if len(entries) == 1 else model
        entry = entries.get(name, {})
        root, length = entry.get("root") or "", entry.get("max_model_len")
        if not root and name != model:
            root = name
        return Listing(endpoint.quote(root), length if type(length) is int else None, revealed)
    return Listing()


class Throttle:
    """When an attempt may be sent: within `requests_per_minute` and `max_cost`, and after any wait asked for."""

    def __init__(self, per_minute: float | None, budget: Budget | None) -> None:
        self._interval = 60 / per_minute if per_minute else 0.0
        self._budget = budget
        self._next_at = 0.0
        self._queue = asyncio.Lock()
        self._waiting_trials = 0

    def pause(self, seconds: float) -> None:
        """Send nothing for this long."""
        self._next_at = max(self._next_at, monotonic() + seconds)

    async def admit(self, body: Body, *, trial: bool) -> Reservation:
        """Wait until this request may go. Trials go first, because replies that are paid for wait on them."""
        if not trial:
            async with self._queue:
                return await self._wait(body, trial)
        self._waiting_trials += 1
        try:
            return await self._wait(body, trial)
        finally:
            self._waiting_trials -= 1

    def settle(self, reservation: Reservation, counts: TokenCounts) -> None:
        if self._budget:
            self._budget.settle(reservation, counts)

    async def _wait(self, body: Body, trial: bool) -> Reservation:
        texts = [message["content"] for message in body.messages]
        while True:
            pause = self._next_at - monotonic()
            if pause <= 0 and (trial or not self._waiting_trials):
                reservation = self._budget.reserve(texts, body.max_tokens) if self._budget else Reservation(0, 0, 0.0)
                if reservation:
                    self.pause(self._interval)
                    return reservation
            await sleep(pause if pause > 0 else _RECHECK_SECONDS)


class _Attempt(NamedTuple):
    status: int
    """0 without an answer. For an error inside HTTP 200, the status that it names."""
    text: str
    answer: Any = None
    """The parsed text of HTTP 200."""
    retry_after: float | None = None
    connected: bool = True


class Client:
    """Sends each request until it is answered or hopeless. A fault of the whole endpoint raises `SteinerscaleError`."""

    session: aiohttp.ClientSession
    """Set within the event loop that uses it."""

    def __init__(self, endpoint: Endpoint, budget: Budget | None) -> None:
        self._endpoint = endpoint
        self._throttle = Throttle(endpoint.options.requests_per_minute, budget)
        self.concurrency = endpoint.options.concurrency or endpoint.provider.concurrency
        self.in_flight = 0
        self.outages = 0
        """How many attempts found no server, which may since have been started with another model."""
        self.fault: SteinerscaleError | None = None
        """Once it is set, nothing more is sent."""
        self._refused_fields: set[str] = set()
        self._answer_times = array("d")
        self._failures_in_a_row = 0
        self._limited_since: float | None = None
        """When the first HTTP 429 since the last answer came."""
        self._next_note_at = 0.0

    async def complete(self, body: Body, *, trial: bool) -> Completion:
        """Raises `RequestFailed` if this request gets no reply."""
        refused: set[str] = set()
        failures = 0
        while True:
            reservation = await self._throttle.admit(body, trial=trial)
            if self.fault:
                self._throttle.settle(reservation, UNBILLED)
                raise self.fault
            refused |= self._refused_fields  # Others may have learnt more during the wait.
            sent = body.without(refused)
            status, text, answer, retry_after, connected = await self._attempt(sent)
            counts = sent.billed_tokens(status, answer, text) if connected else UNBILLED
            counts = counts._replace(flex=counts.flex and self._endpoint.provider.flex_is_half_price)
            self._throttle.settle(reservation, counts)

            if status == 400 and providers.SPENT_ON_REASONING.search(text):
                self._answered(refused)
                return Completion("", "length", counts._replace(output=sent.max_tokens), sent.seeded)
            if status == 200 and answer is not None:
                completion = Completion.parse(answer, counts, sent.seeded)
                if completion.content or completion.reasoning or counts.output:
                    self._answered(refused)
                    return completion
                text = "the server answered with no text and no tokens"
            if status in _COMPLAINTS and (fields := sent.objections(text)):
                refused |= fields
                continue

            problem = f"HTTP {status}: {self._endpoint.quote(text)}" if status else text
            self._raise_if_lasting(sent, status, text, problem)
            if status == 429:
                self._wait_out_rate_limit(retry_after, problem)
                continue
            if status == 0 or status >= 500:
                self.outages += 1
            if retry_after is not None:
                self._hold_all(retry_after, status)
            if failures >= self._endpoint.options.retries:
                raise self._gave_up(status, problem)
            await sleep(_delay(FIRST_DELAY_SECONDS * 2**failures))
            failures += 1

    def _answered(self, refused: set[str]) -> None:
        self._answer_times.append(monotonic())
        self._failures_in_a_row, self._limited_since = 0, None
        if providers.SEED_FIELDS & (refused - self._refused_fields):
            note(f"The server at {self._endpoint.host} takes no seed, so its replies are logged without one.")
        self._refused_fields |= refused  # Only now is it known that they were the trouble.

    async def _attempt(self, body: Body) -> _Attempt:
        """Post once, within the `timeout`.

        A server may take one request at a time, so the clock starts again at each answer to another, as often as others
        can have been ahead in its queue.
        """
        started, answers_before, timeout = monotonic(), len(self._answer_times), self._endpoint.options.timeout
        posting = asyncio.ensure_future(self._post(body))
        self.in_flight += 1
        try:
            while not posting.done():
                ahead = self._answer_times[answers_before : answers_before + self.concurrency - 1]
                remaining = max(ahead, default=started) + timeout - monotonic()
                if remaining <= 0:
                    return _Attempt(0, f"no answer within the `timeout` of {timeout:g} s")
                await asyncio.wait([posting], timeout=remaining)
            return posting.result()
        finally:
            self.in_flight -= 1
            posting.cancel()

    async def _post(self, body: Body) -> _Attempt:
        url = self._endpoint.url("chat/completions")
        try:
            async with self.session.post(url, json=body.as_json(), allow_redirects=False) as response:
                text = (await response.read()).decode(errors="replace")
        except (aiohttp.ClientError, TimeoutError) as error:
            connected = not isinstance(error, aiohttp.ClientConnectorError)
            return _Attempt(0, f"no connection: {self._endpoint.quote(error)}", connected=connected)
        answer, wait = None, retry_after_seconds(response.headers.get("Retry-After", ""))
        if response.status == 200:
            with suppress(ValueError, RecursionError):  # A proxy may answer with a page of its own.
                answer = json.loads(text)
        elif stated := providers.RETRY_DELAY.search(text):
            wait = float(stated[1]) + 1  # It is rounded down.
        return _Attempt(providers.error_status(answer) or response.status, text, answer, wait)

    def _raise_if_lasting(self, body: Body, status: int, text: str, problem: str) -> None:
        """Raise for an error that no retry would mend: `RequestRejected` if other requests may yet succeed."""
        error = self._endpoint.error
        if status == 200:
            return
        if status == 402 or providers.NO_CREDIT.search(text):
            raise error(f"says that the account's credit or quota is used up. Add to it first. {problem}")
        if status == 429 and providers.DAILY_QUOTA.search(text):
            raise error(f"says that the day's quota is used up. Raise it, or go on tomorrow. {problem}")
        if status in _COMPLAINTS and (settings := providers.refused_settings(body.required, text)):
            fixes = " ".join(map(providers.how_to_unset, settings))
            raise error(f"refuses {' or '.join(f'`{name}`' for name in settings)}. {fixes} {problem}")
        if status == 401:  # Its text often quotes part of the key.
            cause = "refuses the key" if self._endpoint.key else "wants a key"
            raise error(f"{cause} (HTTP 401). `api_key_env` names the environment variable that holds it.")
        # Once requests have gone through, a 403 is more likely a filter's verdict on one prompt.
        if status == 403 and not self._answer_times:
            raise error(f"refuses access. {problem}")
        if status == 404 and "provider" in body.required:
            fix = "If the provider of its earlier replies has gone, give the model a new `version`."
            raise error(f"has no provider for this model. Check its id and `base_url`. {fix} {problem}")
        if status in (404, 405) or 300 <= status < 400:
            raise error(f"does not serve this. Check `base_url` (most end in /v1) and the model. {problem}")
        if 400 <= status < 500 and (status not in (408, 409, 425, 429) or providers.NEVER_WITHIN_RATE.search(text)):
            raise RequestRejected(problem)

    def _wait_out_rate_limit(self, retry_after: float | None, problem: str) -> None:
        """Waiting one's turn uses up no retry. The waits double for as long as no request gets through."""
        self._limited_since = self._limited_since or monotonic()
        waited = monotonic() - self._limited_since
        if waited > _RATE_LIMIT_SECONDS:
            raise self._endpoint.error(f"keeps limiting the rate: nothing got through in {duration(waited)}. {problem}")
        self._hold_all(retry_after or _delay(max(FIRST_DELAY_SECONDS, waited)), 429)

    def _hold_all(self, seconds: float, status: int) -> None:
        if seconds > _LONGEST_RETRY_AFTER_SECONDS:
            raise self._endpoint.error(f"asks for a wait of {seconds / 60:,.0f} minutes. Run the study again then.")
        self._throttle.pause(seconds)
        if (resume_at := monotonic() + seconds) > self._next_note_at:
            self._next_note_at = resume_at + _SECONDS_BETWEEN_NOTES
            cause = "limits the rate of requests" if status == 429 else "is busy"
            note(f"The server at {self._endpoint.host} {cause} (HTTP {status}). Waiting {duration(max(1, seconds))}.")

    def _gave_up(self, status: int, problem: str) -> Exception:
        self._failures_in_a_row += 1
        if self._failures_in_a_row < _FAILURES_IN_A_ROW:
            return RequestFailed(problem)
        state = "gives no replies" if status == 200 else "is down"
        return self._endpoint.error(f"{state}: {_FAILURES_IN_A_ROW} requests in a row failed every retry. {problem}")


def _delay(seconds: float) -> float:
    """A wait before a retry. It varies, so that requests that failed together do not come back together."""
    return min(seconds, _LONGEST_DELAY_SECONDS) * random.uniform(0.75, 1)


def retry_after_seconds(header: str) -> float | None:
    """The header holds seconds or a date."""
    with suppress(ValueError):
        return max(0.0, float(header))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    return None
