"""`max_cost`: no request is sent unless the study could pay for the worst case of all that are in flight.

Workers share the limit without a lock, which network file systems lack. Each saves a larger claim first and reads the
others' claims afterwards, so of two that race for the last of the money, at least one sees the other and withdraws.
"""

import random
import time
import uuid
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from steinerscale.engines.base import UNBILLED, Engine, Failure, Reply, Request, Reservation, TokenCounts
from steinerscale.errors import CostLimitReached
from steinerscale.hashing import fingerprint
from steinerscale.logs.catalog import Catalog
from steinerscale.logs.runs import Account, RunRecord, Tokens, read_accounts
from steinerscale.logs.scores import Scores
from steinerscale.prices import FLEX_SHARE, Price
from steinerscale.settings import ModelRecord, speakers
from steinerscale.terminal import note

_TOKENS_AROUND_A_MESSAGE = 64
"""For the chat template. The message itself has at most as many tokens as bytes."""
_SPARE_SHARE = 0.01
"""A worker claims this much more of the limit than it needs, so that few requests wait for the disk."""
_SAVE_SECONDS = 2
_SILENT_SECONDS = 60
"""No one waits for the claim of a worker that has been silent for this long."""
_COUNTS = ["prompt_tokens", "output_tokens", "cached_tokens", "reasoning_tokens", "cache_write_tokens"]

_Spender = tuple[str, str]
"""A job's id, and the label of one of its models."""


def _tariff_of(label: str, model: ModelRecord) -> str:
    """Names what has one price. A study's latest price for it holds for all that was ever used of it."""
    return fingerprint([model.id, model.adapter, model.served_name(label) if model.engine else None])


@dataclass(frozen=True)
class Allowance:
    """A study's `max_cost`, and what counts towards it."""

    root: Path
    study: str
    simulated: bool
    limit: float
    prices: Mapping[str, Price] = field(default_factory=dict)
    """By tariff."""
    spenders: Collection[_Spender] = ()
    """All that bought replies in this study's cells, under whatever name."""
    shared_studies: Collection[str] = ()
    """The other studies among them, for accounts that name no job."""
    unaccounted: float = 0.0
    """What the jobs that count, and that had no `max_cost`, have cost."""

    def accounts(self) -> list[Account]:
        """The accounts that count towards it. Dry runs are counted apart from real ones."""
        return [account for account in read_accounts(self.root) if self._counts(account)]

    def _counts(self, account: Account) -> bool:
        shared = (account.run, account.model) in self.spenders if account.run else account.study in self.shared_studies
        return account.simulated == self.simulated and (shared or account.study == self.study)

    def cost(self, account: Account) -> float:
        """What an account's worker has spent, and what its requests in flight may cost."""
        price, used = self.prices.get(account.tariff, account.price), account.used
        if price is None:
            return account.charged
        spent = price.cost(used.prompt, used.output, used.cached, used.reasoning, used.cache_write)
        return float(account.charged + spent + price.most(account.claimed.prompt, account.claimed.output))

    def used(self) -> float:
        """What the study has spent, and what running or killed workers may have."""
        return self.unaccounted + sum(map(self.cost, self.accounts()))


def allowance_of(record: RunRecord, catalog: Catalog, *, simulated: bool) -> Allowance | None:
    """The limit of a job's study, if it has one.

    It counts the study's own jobs, and those that bought replies in its cells under another name. So no renaming of
    a study resets it.
    """
    limit, study = record.study["max_cost"], record.study_id
    if limit is None:
        return None
    runs = [run for run in catalog.runs if run.setting_ids() <= catalog.versions.keys()]
    own = [run for run in (*runs, record) if run.study_id == study]
    cells = {(cell.team_id, cell.condition_id) for run in own for cell in run.cells}
    items = {key for run in own for keys in run.items.values() for key in keys}
    others = [run for run in runs if run.study_id != study and not items.isdisjoint(chain(*run.items.values()))]
    others = [run for run in others if any(_models_in(cells, run, catalog))]
    if names := sorted({run.study_name for run in others if run.generations or run.state == "running"}):
        note(f"{record.study_name}: max_cost also counts what {' and '.join(names)} bought in the same cells.")
    prices: dict[str, Price] = {}
    tariffs: dict[_Spender, str] = {}
    for run in (*others, *own):  # The study's own prices come last, so that no other study's changes its accounts.
        for label, model in _models_in(cells, run, catalog):
            tariff = tariffs[run.id, label] = _tariff_of(label, model)
            if model.price:
                prices[tariff] = model.price
    # A job without a `max_cost` kept no account, so what it wrote to the log is priced.
    unlimited = {run.id for run in runs if run.study.get("max_cost") is None}
    priced = {key: prices[tariff] for key, tariff in tariffs.items() if key[0] in unlimited and tariff in prices}
    unaccounted = _logged_cost(catalog, priced, simulated) if priced else 0.0
    studies = {run.study_id for run in others}
    return Allowance(catalog.root, study, simulated, limit, prices, set(tariffs), studies, unaccounted)


def _models_in(
    cells: Collection[tuple[str, str]], run: RunRecord, catalog: Catalog
) -> Iterator[tuple[str, ModelRecord]]:
    """The models that speak in, or score, those of a job's cells that have one of these teams and conditions."""
    shared = [cell for cell in run.cells if (cell.team_id, cell.condition_id) in cells]
    for id in {id for cell in shared for id in (cell.team_id, cell.protocol_id) if id}:
        yield from speakers(catalog.described(id, run.settings.get(id)))
    if shared or not (run.cells or cells):  # `steinerscale score` has no cells, and an account of its own.
        for scorer in run.scorers:
            yield from speakers(scorer)


def _logged_cost(catalog: Catalog, prices: Mapping[_Spender, Price], simulated: bool) -> float:
    """What these jobs' models cost, by their logged replies and scores. One that was copied was paid for once."""
    jobs = {job for job, _ in prices}
    runs = [run for run in catalog.runs if run.id in jobs]
    columns = ["run", "simulated", "model", "finished", "reply_hash", "agent", "charge", "service_tier", *_COUNTS]
    counted = pc.field("run").isin(list(jobs)) & (pc.field("simulated") == simulated)
    teams = {cell.team_id for run in runs for cell in run.cells}
    replies = (catalog.generations.read(team_id, columns).filter(counted).to_pandas() for team_id in teams)
    frames = [pd.concat(replies).drop_duplicates()] if teams else []
    for scorer in {scorer.id: scorer for run in runs for scorer in run.scorers}.values():
        if scorer.model and scorer.simulated == simulated:
            labels = {run.id: same.model for run in runs for same in run.scorers if same.id == scorer.id}
            scores = Scores(catalog).read(scorer, hidden=True).to_pandas().drop_duplicates("input")
            frames.append(scores[["run", *_COUNTS[:2]]].assign(model=scores["run"].map(labels)))
    total = 0.0
    for frame in frames:
        for spender, rows in frame.reindex(columns=columns).groupby(["run", "model"], observed=True):
            if spender in prices:
                # A reply costs what its server said, or else its tokens' price.
                share = np.where(rows["service_tier"] == "flex", FLEX_SHARE, 1) * rows["charge"].isna()
                total += rows["charge"].sum() + prices[spender].cost(*rows[_COUNTS].mul(share, axis=0).sum())
    return float(total)


class WorkerBudget:
    """Holds one worker to the `max_cost`, at its model's price. Use it from one thread at a time."""

    def __init__(self, allowance: Allowance, run: str, label: str, model: ModelRecord) -> None:
        assert model.price
        self._allowance, self._price = allowance, model.price
        self._account = Account(
            id=uuid.uuid4().hex,
            study=allowance.study,
            run=run,
            simulated=allowance.simulated,
            model=label,
            tariff=_tariff_of(label, model),
            price=model.price,
            used=Tokens(),
        )
        self._spent = self._claimed = 0.0
        """The claim includes what is spent."""
        self._unsaved = False
        self._in_flight = 0
        self._reserved = 0.0
        self._last = Tokens()
        """The size of the last request, in whose proportions a claim is saved."""
        self._overrun = 0.0
        """The most by which a server has billed a request beyond its worst case, as for a prompt of its own."""
        self._markup = 1.0
        """The most times its `price` that a server has charged for a request."""
        self._share = 0.0
        """The limit, less what all others have claimed."""
        self._others_may_release = False
        self._look_again_at = 0.0

    def reserve(self, texts: Iterable[str], max_tokens: int) -> Reservation | None:
        prompt = sum(len(text.encode(errors="replace")) + _TOKENS_AROUND_A_MESSAGE for text in texts)
        self._last = Tokens(prompt=prompt, output=max_tokens)
        worst = self._worst(prompt, max_tokens) + self._overrun
        needed = self._spent + self._reserved + worst
        if worst and needed > self._claimed and not self._claim(needed):
            return None
        self._in_flight += 1
        self._reserved += worst
        return Reservation(prompt, max_tokens, worst)

    def settle(self, reservation: Reservation, counts: TokenCounts) -> None:
        prompt = reservation.prompt_tokens if counts.prompt is None else counts.prompt
        output = reservation.output_tokens if counts.output is None else counts.output
        cached, reasoning = min(counts.cached or 0, prompt), min(counts.reasoning or 0, output)
        cache_write = min(counts.cache_write or 0, prompt - cached)
        cost = self._price.cost(prompt, output, cached, reasoning, cache_write)
        if counts.charge is None:
            share, used = FLEX_SHARE if counts.flex else 1, self._account.used
            used.prompt += share * prompt
            used.output += share * output
            used.cached += share * cached
            used.reasoning += share * reasoning
            used.cache_write += share * cache_write
            cost *= share
        else:
            self._markup = max(self._markup, counts.charge / cost if cost else 0)
            self._account.charged += counts.charge
            cost = counts.charge
        worst = self._worst(reservation.prompt_tokens, reservation.output_tokens)
        self._overrun = max(self._overrun, cost - worst)
        self._in_flight -= 1
        self._reserved = self._reserved - reservation.cost if self._in_flight else 0.0
        self._spent, self._unsaved = self._spent + cost, True
        needed = self._spent + self._reserved
        if needed > self._claimed or time.time() - self._account.updated > _SAVE_SECONDS:
            self._save(max(needed, min(self._claimed, needed + _SPARE_SHARE * self._allowance.limit)))

    def close(self) -> None:
        """Requests that are still in flight may be billed, so they stay claimed at their worst case."""
        if self._account.updated:
            self._save(self._spent + self._reserved, ended=True)

    def _worst(self, prompt: int, output: int) -> float:
        return self._markup * self._price.most(prompt, output)

    def _claim(self, needed: float) -> bool:
        """Raises `CostLimitReached` if no wait could make room."""
        if time.monotonic() >= self._look_again_at:
            self._look()
        if needed <= self._share:
            self._save(needed + min(_SPARE_SHARE * self._allowance.limit, (self._share - needed) / 2))
            self._look()
            if self._claimed <= self._share:
                return True
            self._withdraw()
        elif not self._in_flight:
            self._withdraw()
            if not self._others_may_release:
                raise CostLimitReached("The study's `max_cost` leaves too little for another request.")
        return False

    def _look(self) -> None:
        allowance = self._allowance
        others = [account for account in allowance.accounts() if account.id != self._account.id]
        self._share = allowance.limit - allowance.unaccounted - sum(map(allowance.cost, others))
        recent = time.time() - _SILENT_SECONDS
        self._others_may_release = any(other.claimed != Tokens() and other.updated > recent for other in others)
        self._look_again_at = time.monotonic() + random.uniform(0.1, 0.5)  # Two that withdrew must not race again.

    def _withdraw(self) -> None:
        """Give back all that is neither spent nor in flight."""
        if self._unsaved or self._claimed != self._spent + self._reserved:
            self._save(self._spent + self._reserved)

    def _save(self, claimed: float, *, ended: bool = False) -> None:
        unit = self._price.most(self._last.prompt, self._last.output)
        requests = (claimed - self._spent) / unit if unit else 0
        self._account.claimed = Tokens(prompt=requests * self._last.prompt, output=requests * self._last.output)
        self._account.updated = 0 if ended else time.time()
        self._account.save(self._allowance.root)
        self._claimed, self._unsaved = claimed, False


class MeteredEngine:
    """Holds to `max_cost` an engine that does not do so itself. A request that fails costs nothing."""

    def __init__(self, engine: Engine, budget: WorkerBudget) -> None:
        self._engine, self._budget = engine, budget
        self.capacity, self.provenance = engine.capacity, engine.provenance
        self._waiting: deque[Request] = deque()
        self._sent: dict[int, Reservation] = {}

    def submit(self, requests: Sequence[Request]) -> None:
        self._waiting.extend(requests)

    def poll(self) -> list[Reply | Failure]:
        if affordable := self._affordable():
            self._engine.submit(affordable)
        if not self._sent:
            time.sleep(0.05)  # for another worker's claim
            return []
        results = self._engine.poll()
        for reply in results:
            counts = UNBILLED
            if isinstance(reply, Reply):
                counts = TokenCounts(
                    reply.prompt_tokens,
                    reply.cached_tokens,
                    reply.output_tokens,
                    reply.reasoning_tokens,
                    reply.cache_write_tokens,
                    reply.charge,
                    reply.service_tier == "flex",
                )
            self._budget.settle(self._sent.pop(reply.id), counts)
        return results

    def close(self) -> None:
        self._engine.close()

    def _affordable(self) -> list[Request]:
        requests = []
        while self._waiting:
            request = self._waiting[0]
            texts = [*(message.content for message in request.messages), request.start]
            if (reservation := self._budget.reserve(texts, request.sampling.max_tokens)) is None:
                break
            self._sent[request.id] = reservation
            requests.append(self._waiting.popleft())
        return requests
