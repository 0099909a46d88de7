"""The server engine: it keeps requests in flight, and lets through only this model's replies to whole prompts."""

import asyncio
import re
import threading
from collections.abc import Sequence
from queue import SimpleQueue

from steinerscale.engines.base import Failure, FirstFailures, ModelSource, Reply, Request
from steinerscale.engines.local.chat import END_THINK, THINK, ChatTokenizer
from steinerscale.engines.local.hub import describe_error
from steinerscale.engines.server import Endpoint, providers
from steinerscale.engines.server.client import Client, ask_for_listing, fetch_listing, open_session
from steinerscale.engines.server.completions import (
    NEUTRAL_FIELDS,
    Body,
    Completion,
    Group,
    RequestFailed,
    SharedPrefix,
    by_shared_prefix,
    study_fields,
)
from steinerscale.engines.server.trials import FormatCheck, PromptCheck, ReasoningCheck, SystemTurnCheck
from steinerscale.errors import ContextTooShort, SteinerscaleError
from steinerscale.functions import drain
from steinerscale.served_model import ServedModel, change_of_model

_POLL_SECONDS = 0.1


class ServerEngine:
    """Requests run on an event loop in a thread of its own, so they go on while the run grades and writes."""

    def __init__(self, source: ModelSource, endpoint: Endpoint, chat: ChatTokenizer | None, longest: int) -> None:
        self._source, self._endpoint, self._chat = source, endpoint, chat
        self._root, limit, revealed = fetch_listing(endpoint)
        if limit and longest > limit:
            problem = endpoint.error(f"allows {source.id} {limit:,} tokens, and the study can need {longest:,}.")
            raise ContextTooShort(str(problem), limit)
        self._adopt_provider(revealed)
        self._client = Client(endpoint, source.budget)
        # With a cache, many of the requests that it holds are waiting for a team's first.
        self.capacity = self._client.concurrency * (4 if endpoint.provider.cache else 2)
        self.provenance = {"engine": "server", "version": "unknown", "dtype": "unknown", "device": endpoint.host}

        by_template = chat.opens_reasoning if chat else None
        self._reasoning = ReasoningCheck(self._ask, endpoint.options.opens_reasoning, by_template, limit)
        self._prompts = PromptCheck(self._ask, trusted=limit is not None or not endpoint.provider.may_shorten_prompts)
        self._system_turn = SystemTurnCheck(self._ask)
        self._format = FormatCheck(self._ask, endpoint, self._reasoning)
        self._routing_lock, self._routed = asyncio.Lock(), False
        self._listing_lock, self._outages_when_listed = asyncio.Lock(), 0
        self._served_as = set(source.served_as)
        self._failures = FirstFailures()

        self._groups: asyncio.Queue[Group] = asyncio.Queue()
        self._results: SimpleQueue[Reply | Failure] = SimpleQueue()
        self._closing = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run_loop, name="server-engine", daemon=True)
        self._thread.start()

    def submit(self, requests: Sequence[Request]) -> None:
        if self._endpoint.provider.cache:
            groups = by_shared_prefix(requests)
        else:
            groups = [[(request, None)] for request in requests]
        for group in groups:
            self._loop.call_soon_threadsafe(self._groups.put_nowait, group)

    def poll(self) -> list[Reply | Failure]:
        results = drain(self._results, _POLL_SECONDS)
        # The replies that are on their way are paid for, so they are logged first.
        if not results and self._client.fault and not self._client.in_flight and self._results.empty():
            raise self._client.fault
        return results

    def close(self) -> None:
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join()

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._work_until_closed())

    async def _work_until_closed(self) -> None:
        async with open_session(self._endpoint) as self._client.session, asyncio.TaskGroup() as tasks:
            workers = [tasks.create_task(self._work()) for _ in range(self._client.concurrency)]
            await self._closing.wait()
            for worker in workers:
                worker.cancel()

    async def _work(self) -> None:
        """Answer the first request of one group after another. That puts the prefix in the cache for the others."""
        try:
            while True:
                (request, prefix), *others = await self._groups.get()
                try:
                    self._results.put(await self._reply(request, prefix))
                except RequestFailed as failure:
                    self._fail(request, self._endpoint.redact(str(failure)))
                    if others:  # Nothing may be cached, so the next goes ahead.
                        self._groups.put_nowait(others)
                else:
                    self._failures.add_success()
                    for other in others:
                        self._groups.put_nowait([other])
        except SteinerscaleError as error:
            self._client.fault = self._client.fault or error
        except Exception as error:  # Otherwise the run would wait for this request for ever.
            fault = self._endpoint.error(f"could not be used. {describe_error(error)}")
            self._client.fault = self._client.fault or fault

    def _fail(self, request: Request, reason: str) -> None:
        self._failures.add_failure(request)
        if self._failures.hopeless:
            raise self._endpoint.error(f"failed all of the first {self._failures.count} requests: {reason}")
        self._results.put(Failure(request.id, reason))

    async def _reply(self, request: Request, prefix: SharedPrefix | None) -> Reply:
        """Raises `RequestFailed` for whatever is not this model's reply to the whole prompt, as it was asked."""
        request = await self._system_turn.adapted(request)
        sampling = request.sampling
        if sampling.regex:
            await self._format.check(request)
        completion = await self._ask(request, prefix, trial=False)
        served = await self._identify(completion)
        content, written, cut = completion.content, completion.counts.output or 0, completion.finish_reason == "length"
        if sampling.logprobs and content and not completion.tokens:
            raise self._endpoint.error("returns no log-probabilities, and the study asks for them.")
        # Providers' counts can fall a few tokens short of the limit.
        if cut and written and written + 2 < 0.99 * sampling.max_tokens:
            raise RequestFailed(
                f"the server cut the reply at {written:,} of {sampling.max_tokens:,} tokens: its context "
                "or its own limit is too small"
            )
        if sampling.regex and not cut and not re.fullmatch(sampling.regex, content):
            raise RequestFailed("the server's reply does not have the enforced format")
        unmarked = content and not completion.reasoning and THINK not in content and END_THINK not in content
        may_be_thought = unmarked and (cut or sampling.stop)  # A stop text can end a reply within its reasoning too.
        if not may_be_thought:
            self._reasoning.observe(completion)
        room_for_reply = written if self._endpoint.provider.drops_prompt_for_reply else 0
        await self._prompts.check(request, completion.counts.prompt, room_for_reply)
        only_thought = await self._reasoning.starts_in_thought(request) if may_be_thought else False
        reply = completion.as_reply(request, only_thought=only_thought)
        reply.served_as, reply.provider = str(served) or None, served.provider or None
        if (text := self._endpoint.redact_reply(reply.text)) != reply.text:
            reply.text, reply.logprobs = text, None
        return reply

    async def _identify(self, completion: Completion) -> ServedModel:
        """What the server says that it is. A change of model ends the run."""
        async with self._listing_lock:
            if self._outages_when_listed < (outages := self._client.outages):
                self._root = (await ask_for_listing(self._endpoint)).root or self._root
                self._outages_when_listed = outages
        name, provider = (self._endpoint.redact_reply(said)[:200] for said in (completion.model, completion.provider))
        now = ServedModel(name, self._root, provider)
        if str(now) and str(now) not in self._served_as:
            if change := change_of_model(now, self._served_as, self._endpoint.options.also_served_as):
                raise self._endpoint.error(change)
            self._served_as.add(str(now))
        return now

    def _adopt_provider(self, revealed: providers.ProviderName | None) -> None:
        """Follow the ways of the provider that the server shows itself to be, unless the user has named one."""
        if revealed and self._endpoint.options.provider is None:
            self._endpoint.provider = providers.PROVIDERS[revealed]

    async def _ask(self, request: Request, prefix: SharedPrefix | None = None, *, trial: bool = True) -> Completion:
        if self._endpoint.provider.routes and not self._endpoint.options.also_served_as:
            # Until an answer has named a provider to keep to, requests go one at a time.
            async with self._routing_lock:
                if not self._routed:
                    completion = await self._client.complete(self._body(request, prefix), trial=trial)
                    await self._identify(completion)
                    self._routed = True
                    return completion
        body = self._body(request, prefix)
        completion = await self._client.complete(body, trial=trial)
        if completion.revealed:
            self._adopt_provider(completion.revealed)
            self._endpoint.provider.check(self._source.id, body.required)
        return completion

    def _body(self, request: Request, prefix: SharedPrefix | None) -> Body:
        options, provider = self._endpoint.options, self._endpoint.provider
        required = options.extra_fields | study_fields(request.sampling, self._source) | {"model": self._source.id}
        provider.check(self._source.id, required)
        if provider.routes:
            earlier = {ServedModel.parse(text).provider for text in self._served_as} - {""}
            only = [] if options.also_served_as else sorted(earlier)
            required["provider"] = providers.routing(required.get("provider"), only)
        optional = NEUTRAL_FIELDS if provider.sends_neutral_values else {}
        optional = optional | {provider.seed_field: request.seed}
        optional |= provider.cache_fields(prefix.key if prefix else None)
        messages = self._chat.defused(request.messages) if self._chat else request.messages
        turns = [message._asdict() for message in messages]
        body = Body(turns, required, optional, prefix, request.sampling.max_tokens)
        return body.without(provider.lacks | required.keys())
