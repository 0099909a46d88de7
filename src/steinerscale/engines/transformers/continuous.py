"""Continuous batching for models with plain causal attention: a finished reply's place is refilled at once.

All sequences are packed into one, and a shared prefix is stored and read once. A pass of the model sees first one token
of each reply that is being written, then stretches of prompts. Replies to one prompt share a row of the batch for as
long as they have written the same tokens, so most of a team's answer lines are computed only once.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface, DynamicLayer

from steinerscale.engines.base import Sampling
from steinerscale.engines.local.chat import Output, Prompt
from steinerscale.engines.tokens import common_length
from steinerscale.engines.transformers.decoding import Draft, extend, own_cache

_ATTENTION = "steinerscale_packed"
_UNSUPPORTED = ("softcap", "s_aux", "sliding_window", "position_bias")
_PROMPT_TOKENS_PER_STEP = 256
_RECENT_PREFIXES = 4
_GROWTH = 64


@dataclass(eq=False)
class Segment:
    """Prompt tokens that follow `parent`, and the keys and values of the first `filled` of them."""

    tokens: list[int]
    parent: "Segment | None" = None
    filled: int = 0
    layers: list[tuple[Any, ...]] = field(default_factory=list)
    """For each layer, its keys and its values as [key heads, tokens, width]."""

    @property
    def start(self) -> int:
        return len(self.parent.tokens) if self.parent else 0

    @property
    def remaining(self) -> int:
        return len(self.tokens) - self.filled

    def copy_start(self, other: "Segment", count: int) -> None:
        self.layers = [
            tuple(pad(part[:, :count], (0, 0, 0, len(self.tokens) - count)) for part in layer) for layer in other.layers
        ]
        self.filled = count


class Stretch(NamedTuple):
    """The next `size` tokens of a segment."""

    segment: Segment
    size: int


@dataclass(eq=False)
class _Member:
    """Drafts that are alike so far. Their prompt is a shared prefix, a tail, and one token to start decoding from."""

    drafts: list[Draft]
    prefix: Segment
    tail: Segment

    @property
    def draft(self) -> Draft:
        return self.drafts[0]

    @property
    def prompt_is_read(self) -> bool:
        return not (self.prefix.remaining or self.tail.remaining)

    @property
    def length(self) -> int:
        """Tokens of its own that the model has read."""
        return len(self.tail.tokens) + len(self.draft.tokens)

    @property
    def max_length(self) -> int:
        return len(self.tail.tokens) + self.draft.sampling.max_tokens


class Rows:
    """What each running reply has to itself, per layer as [rows, key heads, tokens, width]."""

    def __init__(self) -> None:
        self.layers: list[tuple[Any, ...]] = []

    def reserve(self, like: Segment, rows: int, tokens: int, most: int) -> None:
        """Make room for rows of `tokens`, which may grow to `most`, shaped like those of a filled segment."""
        if not self.layers:
            self.layers = [tuple(part[None, :, :0] for part in layer) for layer in like.layers]
        held_rows, _, held_tokens, _ = self.layers[0][0].shape
        if rows <= held_rows and tokens <= held_tokens:
            return
        # Negative padding crops, so growing one way gives back what is no longer needed the other way.
        change = (0, 0, 0, min(tokens + _GROWTH, most) - held_tokens, 0, 0, 0, rows + -rows % 8 - held_rows)
        for index, layer in enumerate(self.layers):
            self.layers[index] = tuple(pad(part, change) for part in layer)

    def load(self, row: int, segment: Segment) -> None:
        for layer, source in zip(self.layers, segment.layers, strict=False):  # an empty segment has no layers
            for part, filled in zip(layer, source, strict=True):
                part[row, :, : len(segment.tokens)] = filled

    def copy(self, source: int, target: int) -> None:
        for layer in self.layers:
            for part in layer:
                part[target] = part[source]


class Pass:
    """One pass of the model: a token of each member in its row, and then the stretches."""

    def __init__(self, rows: Rows, members: Sequence[_Member], stretches: Sequence[Stretch], device: Any) -> None:
        self._rows, self._stretches, self._layer = rows, stretches, 0
        lengths = [member.length for member in members]
        self._count = len(lengths)
        self._row_numbers = torch.arange(self._count, device=device)
        self._lengths = torch.tensor(lengths, device=device)
        self._unwritten = torch.arange(max(lengths, default=0) + 1, device=device) > self._lengths[:, None]
        readers: dict[Segment, list[int]] = {}
        for row, member in enumerate(members):
            readers.setdefault(member.prefix, []).append(row)
        self._readers = {prefix: torch.tensor(found, device=device) for prefix, found in readers.items()}

    def attend(self, query: Any, key: Any, value: Any, scale: float) -> Any:
        """From [heads, tokens, width] to [tokens, heads, width]. Layers call this in order."""
        at = self._count
        outputs = [self._decode(query[:, :at] * scale, key[:, :at], value[:, :at])] if at else []
        for segment, size in self._stretches:
            part = slice(at, at + size)
            outputs.append(self._prefill(segment, query[:, part], key[:, part], value[:, part], scale))
            at += size
        self._layer += 1
        return torch.cat(outputs)

    def _prefill(self, segment: Segment, query: Any, key: Any, value: Any, scale: float) -> Any:
        if self._layer == len(segment.layers):
            segment.layers.append(
                tuple(new.new_zeros(len(new), len(segment.tokens), new.shape[2]) for new in (key, value))
            )
        size = query.shape[1]
        end = segment.filled + size
        seen = []
        for index, (held, new) in enumerate(zip(segment.layers[self._layer], (key, value), strict=True)):
            held[:, segment.filled : end] = new
            before = [segment.parent.layers[self._layer][index]] if segment.parent else []
            seen.append(torch.cat([*before, held[:, :end]], 1)[None])
        total = segment.start + end
        causal = torch.ones(size, total, dtype=torch.bool, device=query.device).tril(total - size)
        output = scaled_dot_product_attention(query[None], seen[0], seen[1], causal, scale=scale, enable_gqa=True)
        return output[0].transpose(0, 1)

    def _decode(self, query: Any, key: Any, value: Any) -> Any:
        keys, values = (part[: self._count, :, : self._unwritten.shape[1]] for part in self._rows.layers[self._layer])
        rows, lengths = self._row_numbers, self._lengths
        keys[rows, :, lengths], values[rows, :, lengths] = key.transpose(0, 1), value.transpose(0, 1)
        query = query.unflatten(0, (len(key), -1)).permute(2, 0, 1, 3)  # [rows, key heads, group, width]
        mask = query.new_zeros(self._unwritten.shape).masked_fill_(self._unwritten, -torch.inf)
        own, own_mass = _attend(query, keys, values, mask[:, None, None])
        shared, shared_mass = torch.empty_like(own), torch.empty_like(own_mass)
        for prefix, readers in self._readers.items():
            keys, values = prefix.layers[self._layer]
            together = query[readers].transpose(0, 1).flatten(1, 2)
            output, mass = _attend(together[None], keys[None], values[None])
            shared[readers] = output[0].unflatten(1, (len(readers), -1)).transpose(0, 1)
            shared_mass[readers] = mass[0].unflatten(1, (len(readers), -1)).transpose(0, 1)
        # A softmax over both parts is the two softmaxes, weighted by their shares of the whole mass.
        return shared.lerp(own, (own_mass - shared_mass).sigmoid().to(own.dtype)).flatten(1, 2)


def _attend(query: Any, keys: Any, values: Any, mask: Any = None) -> tuple[Any, Any]:
    """The attention output over one part of a sequence, and the log of that part's mass. `query` is already scaled."""
    if query.is_cpu and keys.shape == values.shape:
        # In bfloat16 this is four times faster than the products below. The public function does not return the mass.
        fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        output, mass = fused(query, keys, values, attn_mask=mask, scale=1.0)
        return output, mass[..., None]
    scores = (query @ keys.mT).float()
    if mask is not None:
        scores += mask
    weights = scores.softmax(-1)
    return weights.to(values.dtype) @ values, scores.amax(-1, True) - weights.amax(-1, True).log()


def packed_attention(
    module: Any, query: Any, key: Any, value: Any, attention_mask: Any, *, packed: Pass, **settings: Any
) -> tuple[Any, None]:
    """An attention function as transformers calls it. `packed` comes from the call of the model."""
    if attention_mask is not None or any(settings.get(name) is not None for name in _UNSUPPORTED):
        raise NotImplementedError("this model's attention is not plain causal attention")
    scale = settings.get("scaling") or query.shape[-1] ** -0.5
    return packed.attend(query[0], key[0], value[0], scale)[None], None


class ContinuousDecoder:
    def __init__(self, model: Any, batch_size: int, cache_tokens: int) -> None:
        self._model = model
        self._batch_size = batch_size
        self._cache_tokens = cache_tokens
        self._rows = Rows()
        self._waiting: deque[tuple[Draft, list[int]]] = deque()
        self._starting: list[_Member] = []
        self._running: list[_Member] = []
        self._recent: deque[Segment] = deque(maxlen=_RECENT_PREFIXES)

    def add(self, drafts: Sequence[Draft]) -> None:
        for group, shared in _groups(drafts):
            self._waiting.extend((draft, shared) for draft in group)

    def step(self) -> list[Output]:
        stretches = self._plan_prompts()
        self._join()
        if not (stretches or self._running):
            return []
        for member, logits in zip(self._running, self._forward(stretches), strict=True):
            extend(member.drafts, logits)
        finished = [draft.output() for member in self._running for draft in member.drafts if draft.finished]
        self._regroup()
        return finished

    def _plan_prompts(self) -> list[Stretch]:
        """This step's share of the prompts, admitting drafts for as long as there is room."""
        planned: dict[Segment, int] = {}
        room, index = _PROMPT_TOKENS_PER_STEP, 0
        while room and (index < len(self._starting) or self._admit()):
            member = self._starting[index]
            for segment in (member.prefix, member.tail):
                if segment not in planned and (size := min(room, segment.remaining)):
                    planned[segment] = size
                    room -= size
            index += 1
        return [Stretch(*entry) for entry in planned.items()]

    def _admit(self) -> bool:
        if not self._waiting or not self._has_room(*self._waiting[0]):
            return False
        draft, shared = self._waiting.popleft()
        prefix, draft.cached = self._prefix(shared)
        member = _Member([draft], prefix, Segment(draft.prompt.ids[len(shared) : -1], prefix))
        self._starting.append(member)
        while self._waiting and _alike(draft, self._waiting[0][0]) and self._has_room(*self._waiting[0]):
            twin, _ = self._waiting.popleft()
            twin.cached = len(twin.prompt.ids) - 1
            member.drafts.append(twin)
        return True

    def _has_room(self, draft: Draft, shared: list[int]) -> bool:
        members = self._running + self._starting
        if not members:
            return True
        # Counted by draft, since each may come to need a row.
        row_lengths = [member.max_length for member in members for _ in member.drafts]
        if len(row_lengths) >= self._batch_size:
            return False
        prefixes = {member.prefix for member in members}
        tokens = sum(len(prefix.tokens) for prefix in prefixes)
        if all(prefix.tokens != shared for prefix in prefixes):
            tokens += len(shared)
        row_lengths.append(len(draft.prompt.ids) - len(shared) + draft.sampling.max_tokens)
        return tokens + len(row_lengths) * max(row_lengths) <= self._cache_tokens

    def _prefix(self, tokens: list[int]) -> tuple[Segment, int]:
        """A segment for these tokens, and how many of them another request has paid for."""
        known = dict.fromkeys([*self._recent, *(member.prefix for member in self._running + self._starting)])
        if same := next((segment for segment in known if segment.tokens == tokens), None):
            return same, len(tokens)
        prefix = Segment(tokens)
        reusable = {segment: min(segment.filled, common_length(segment.tokens, tokens)) for segment in known}
        if any(reusable.values()):
            best = max(reusable, key=lambda segment: reusable[segment])
            prefix.copy_start(best, reusable[best])
        self._recent.append(prefix)
        return prefix, prefix.filled

    def _join(self) -> None:
        """Give a row to each member whose prompt has been read."""
        first = len(self._running)
        self._running += [member for member in self._starting if member.prompt_is_read]
        self._starting = [member for member in self._starting if not member.prompt_is_read]
        if not self._running:
            return
        self._rows.reserve(
            self._running[0].prefix,
            rows=sum(len(member.drafts) for member in self._running),
            tokens=max(member.length for member in self._running) + 1,
            most=max(member.max_length for member in self._running),
        )
        for row, member in enumerate(self._running[first:], first):
            self._rows.load(row, member.tail)
            member.tail.layers = []

    def _forward(self, stretches: list[Stretch]) -> Any:
        """Run the model, and return the logits of each running member."""
        running, device = self._running, self._model.device
        tokens = [(member.draft.tokens or member.draft.prompt.ids)[-1] for member in running]
        positions = [member.tail.start + member.length for member in running]
        for segment, size in stretches:
            tokens += segment.tokens[segment.filled : segment.filled + size]
            positions += range(segment.start + segment.filled, segment.start + segment.filled + size)
        output = self._model(
            input_ids=torch.tensor([tokens], device=device),
            position_ids=torch.tensor([positions], device=device),
            use_cache=False,
            logits_to_keep=torch.arange(len(running), device=device),
            packed=Pass(self._rows, running, stretches, device),
        )
        for segment, size in stretches:
            segment.filled += size
        return output.logits[0]

    def _regroup(self) -> None:
        """Free the rows whose drafts have all finished, and copy those whose drafts have parted ways."""
        for row in reversed(range(len(self._running))):
            member = self._running[row]
            by_token: dict[int, list[Draft]] = {}
            for draft in member.drafts:
                if not draft.finished:
                    by_token.setdefault(draft.tokens[-1], []).append(draft)
            if not by_token:
                last = self._running.pop()
                if row < len(self._running):
                    self._running[row] = last
                    self._rows.copy(len(self._running), row)
                continue
            member.drafts, *parted = by_token.values()
            for drafts in parted:
                self._running.append(replace(member, drafts=drafts))
                self._rows.copy(row, len(self._running) - 1)


def _alike(one: Draft, other: Draft) -> bool:
    return one.sampling == other.sampling and one.prompt.ids == other.prompt.ids


def _groups(drafts: Sequence[Draft]) -> Iterator[tuple[list[Draft], list[int]]]:
    """Runs of drafts that share at least half of each prompt, with the tokens that they share."""
    group: list[Draft] = []
    shared: list[int] = []
    longest = 0
    for draft in drafts:
        ids = draft.prompt.ids[:-1]
        length = common_length(shared, ids)
        if group and 2 * length < max(longest, len(ids)):
            yield group, shared
            group = []
        if group:
            shared, longest = shared[:length], max(longest, len(ids))
        else:
            shared, longest = ids, len(ids)
        group.append(draft)
    if group:
        yield group, shared


def continuous_decoder(model: Any, batch_size: int, cache_bytes: float) -> ContinuousDecoder | None:
    """Switch the model to packed attention, if on a trial that gives what its own attention gives."""
    ids = list(range(10, 26))
    output = model(input_ids=torch.tensor([ids], device=model.device), use_cache=True)
    layers = [layer for cache in own_cache(output).values() for layer in cache.layers]
    # These two kinds of rotary embedding change with the longest sequence in the pass.
    rotary = str(getattr(model.config.get_text_config(), "rope_parameters", ""))
    if {type(layer) for layer in layers} != {DynamicLayer} or "dynamic" in rotary or "longrope" in rotary:
        return None
    own_attention = model.config._attn_implementation
    AttentionInterface.register(_ATTENTION, packed_attention)
    try:
        model.set_attn_implementation(_ATTENTION)
        agrees = _agrees(model, ids, output.logits[0, -1].float())
    except (NotImplementedError, TypeError, ValueError, RuntimeError, IndexError):
        agrees = False
    if not agrees:
        model.set_attn_implementation(own_attention)
        return None
    token_bytes = sum(layer.keys.nbytes + layer.values.nbytes for layer in layers) / len(ids)
    return ContinuousDecoder(model, batch_size, int(cache_bytes / token_bytes))


def _agrees(model: Any, ids: list[int], expected: Any) -> bool:
    trial = ContinuousDecoder(model, 1, len(ids))
    trial.add([Draft(Prompt(0, ids, 0, Sampling(0, 1)), frozenset())])
    trial.step()
    trial._join()
    error = (trial._forward([])[0].float() - expected).norm() / (expected - expected.mean()).norm()
    return bool(error < (1e-3 if model.dtype == torch.float32 else 0.1))
