"""Running a transformers model on token ids: choosing each reply's next token, and batching for any architecture.

`continuous.py` has a quicker decoder for the most common architectures.
"""

import inspect
from collections.abc import Sequence
from itertools import islice
from typing import Any, Protocol

import numpy as np
import torch
from llguidance import LLMatcher
from transformers import Cache

from steinerscale.engines.base import Sampling
from steinerscale.engines.local.chat import Output, Prompt
from steinerscale.engines.tokens import TokenWatcher

_BLOCK = 256
_PROMPT_TOKENS_PER_BATCH = 8192


class Draft:
    """One reply while it is being written. `matcher` holds it to an enforced format."""

    def __init__(
        self,
        prompt: Prompt,
        stop_ids: frozenset[int],
        watcher: TokenWatcher | None = None,
        matcher: LLMatcher | None = None,
    ) -> None:
        self.prompt, self.sampling, self.matcher = prompt, prompt.sampling, matcher
        self._stop_ids, self._watcher = stop_ids, watcher
        self.tokens: list[int] = []
        self.logprobs: list[float] = []
        self.likeliest: dict[int, float] | None = None
        self.cached = 0
        self.finished = False
        # A stream of its own, so that the draws depend on neither the batch nor the device.
        self.random = np.random.default_rng(prompt.seed)

    def append(self, token: int, logprob: float) -> None:
        self.tokens.append(token)
        self.logprobs.append(logprob)
        if self.matcher:
            self.matcher.consume_token(token)
        self.finished = (
            token in self._stop_ids
            or len(self.tokens) >= self.sampling.max_tokens
            or bool(self._watcher and self._watcher.is_enough(token))
        )

    def output(self) -> Output:
        logprobs = self.logprobs if self.sampling.logprobs else None
        return Output(self.prompt.id, self.tokens, self.cached, logprobs, self.likeliest)


class Decoder(Protocol):
    def add(self, drafts: Sequence[Draft]) -> None: ...

    def step(self) -> list[Output]:
        """Run the model once, if there is work, and return what finished."""


def extend(drafts: Sequence[Draft], logits: Any) -> None:
    """Draw the next token of each draft. They have the same sampling settings, and have written the same so far.

    A token's log-probability is the model's own, before the format, the penalties and the temperature, as in vLLM.
    """
    logits, first = logits.float().cpu(), drafts[0]
    streams = [draft.random for draft in drafts]
    scores = penalised(logits, first.sampling, first.prompt.ids, first.tokens)
    if first.matcher:
        bias = np.frombuffer(first.matcher.compute_logit_bias(), np.uint8)
        if first.matcher.is_error():  # It would allow the end token alone, and pass off half a reply as whole.
            raise RuntimeError(f"the format cannot be enforced: {first.matcher.get_error()}")
        allowed = torch.from_numpy(np.flatnonzero(bias[: len(logits)]))
        tokens = allowed[draw(scores[allowed], first.sampling, streams)].tolist()
    else:
        tokens = draw(scores, first.sampling, streams)
    normaliser = logits.logsumexp(0) if first.sampling.logprobs else 0
    if first.sampling.alternatives and not first.tokens:
        top = logits.topk(first.sampling.alternatives)
        for draft in drafts:
            draft.likeliest = dict(zip(top.indices.tolist(), (top.values - normaliser).tolist(), strict=True))
    for draft, token, logprob in zip(drafts, tokens, (logits[tokens] - normaliser).tolist(), strict=True):
        draft.append(token, logprob)


def penalised(logits: Any, sampling: Sampling, prompt: Sequence[int], written: Sequence[int]) -> Any:
    """The logits after the penalties. As in vLLM, only `repetition_penalty` counts the prompt's tokens."""
    if sampling.repetition_penalty != 1:
        seen = torch.tensor([*prompt, *written]).unique()
        values, penalty = logits[seen], sampling.repetition_penalty
        logits = logits.index_put((seen,), torch.where(values > 0, values / penalty, values * penalty))
    if written and (sampling.presence_penalty or sampling.frequency_penalty):
        seen, counts = torch.tensor(written).unique(return_counts=True)
        penalties = sampling.presence_penalty + sampling.frequency_penalty * counts
        logits = logits.index_put((seen,), logits[seen] - penalties)
    return logits


def draw(logits: Any, sampling: Sampling, streams: Sequence[np.random.Generator]) -> list[int]:
    """One token for each stream of random numbers, after temperature, min-p, top-k and top-p in that order."""
    highest = logits.max()
    if not highest.isfinite():
        raise FloatingPointError("the model's logits are not numbers; try the option dtype: float32")
    if not sampling.temperature:
        return [int(logits.argmax())] * len(streams)
    weights = ((logits - highest) / sampling.temperature).exp()
    if sampling.min_p:
        weights = weights * (weights >= sampling.min_p)  # The likeliest token's weight is 1.
    if 0 < sampling.top_k < len(weights):
        weights = weights * (logits >= logits.topk(sampling.top_k).values[-1])
    if sampling.top_p < 1:
        descending = weights.sort(descending=True).values
        mass = descending.cumsum(0)
        weights = weights * (weights >= descending[torch.searchsorted(mass, sampling.top_p * mass[-1])])
    # A block, then a token in it, takes a few hundred random numbers instead of one for each token.
    blocks = np.pad(weights.numpy(), (0, -len(weights) % _BLOCK)).reshape(-1, _BLOCK)
    masses = blocks.sum(1)
    chosen = [(_race(masses, stream), stream) for stream in streams]
    return [block * _BLOCK + _race(blocks[block], stream) for block, stream in chosen]


def _race(weights: np.ndarray, stream: np.random.Generator) -> int:
    """An index, in proportion to its weight.

    Rounding differs between batches. It changes a race's winner only in a near tie, whereas it would move a point
    on the cumulative weights across any of thousands of unlikely tokens.
    """
    return int((weights / stream.standard_exponential(len(weights))).argmax())


def own_cache(output: Any) -> dict[str, Any]:
    """The cache in a model's output, under the name by which that model takes it back."""
    return {name: value for name, value in output.items() if isinstance(value, Cache)}


class LockstepDecoder:
    """Decodes with the model's own cache, which suits sliding windows and recurrent layers too.

    It batches only prompts of equal length, since padding leaks into recurrent state. Equal prompts run once.
    """

    def __init__(self, model: Any, batch_size: int) -> None:
        self._model = model
        self._parameters = inspect.signature(model.forward).parameters
        self._batch_size = batch_size
        self._waiting: list[Draft] = []
        self._running: list[Draft] = []
        self._cache: dict[str, Any] = {}

    def add(self, drafts: Sequence[Draft]) -> None:
        self._waiting += drafts

    def step(self) -> list[Output]:
        if self._running:
            # A model that returns no cache reads everything again.
            logits = self._forward(
                [draft.tokens[-1:] if self._cache else draft.prompt.ids + draft.tokens for draft in self._running]
            )
            rows = list(range(len(self._running)))
        elif self._waiting:
            prompts, rows = self._admit()
            logits = self._forward(prompts)
        else:
            return []
        for draft, row in zip(self._running, rows, strict=True):
            extend([draft], logits[row])
        finished = [draft.output() for draft in self._running if draft.finished]
        kept = [row for draft, row in zip(self._running, rows, strict=True) if not draft.finished]
        self._running = [draft for draft in self._running if not draft.finished]
        if not kept:
            self._cache = {}
        elif kept != list(range(len(logits))):
            for cache in self._cache.values():
                cache.reorder_cache(torch.tensor(kept, device=self._model.device))
        return finished

    def _admit(self) -> tuple[list[list[int]], list[int]]:
        """Start a batch. Returns its distinct prompts, and which of them each draft has."""
        length = len(self._waiting[0].prompt.ids)
        size = max(1, min(self._batch_size, _PROMPT_TOKENS_PER_BATCH // length))
        self._running = [draft for draft in self._waiting if len(draft.prompt.ids) == length][:size]
        self._waiting = [draft for draft in self._waiting if draft not in self._running]
        prompts: list[list[int]] = []
        for draft in self._running:
            if draft.prompt.ids in prompts:
                draft.cached = length
            else:
                prompts.append(draft.prompt.ids)
        return prompts, [prompts.index(draft.prompt.ids) for draft in self._running]

    def _forward(self, tokens: list[list[int]]) -> Any:
        ids = torch.tensor(tokens, device=self._model.device)
        arguments = dict(self._cache)
        if "logits_to_keep" in self._parameters:
            arguments["logits_to_keep"] = 1
        if "position_ids" in self._parameters:
            end = len(self._running[0].prompt.ids) + len(self._running[0].tokens)
            arguments["position_ids"] = torch.arange(end - ids.shape[1], end, device=ids.device).expand_as(ids)
        output = self._model(input_ids=ids, use_cache=True, **arguments)
        self._cache = own_cache(output)
        return output.logits[:, -1]


class Classifier:
    """The `Decoder` of a reward model, which writes nothing. It scores texts of about one length together."""

    def __init__(self, model: Any, batch_size: int, padding: int | None) -> None:
        self._model, self._padding = model, padding
        # Without a token for padding, the model could not tell where a shorter text ends.
        self._batch_size = 1 if padding is None else batch_size
        self._waiting: dict[int, Prompt] = {}

    def add(self, drafts: Sequence[Draft]) -> None:
        self._waiting.update((draft.prompt.id, draft.prompt) for draft in drafts)

    def step(self) -> list[Output]:
        if not self._waiting:
            return []
        # The oldest text always goes, with others that need little padding to reach its length.
        length = len(next(iter(self._waiting.values())).ids)
        fitting = (prompt for prompt in self._waiting.values() if 0.8 * length <= len(prompt.ids) <= length)
        batch = list(islice(fitting, min(self._batch_size, max(1, _PROMPT_TOKENS_PER_BATCH // length))))
        for prompt in batch:
            del self._waiting[prompt.id]
        positions = torch.arange(length)
        ids = [[*prompt.ids, *[self._padding] * (length - len(prompt.ids))] for prompt in batch]
        mask = positions < torch.tensor([[len(prompt.ids)] for prompt in batch])
        inputs = {"input_ids": torch.tensor(ids), "attention_mask": mask}
        if any(prompt.second_text for prompt in batch):
            inputs["token_type_ids"] = positions >= torch.tensor([[prompt.second_text or length] for prompt in batch])
        logits = self._model(**{name: values.long().to(self._model.device) for name, values in inputs.items()}).logits
        return [Output(prompt.id, logits=row) for prompt, row in zip(batch, logits.float().tolist(), strict=True)]
