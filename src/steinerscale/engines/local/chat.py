"""Messages to token ids, and generated ids to a reply. Both local engines share this, so they see the same."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from steinerscale.core import Message
from steinerscale.engines.base import Failure, FinishReason, ModelSource, Reply, Request, Sampling
from steinerscale.engines.local.hub import model_folder, reported_as
from steinerscale.engines.tokens import EarlyStop, TokenWatcher, encode_alike, tokenize
from steinerscale.errors import SteinerscaleError
from steinerscale.grading import visible_span

THINK, END_THINK = "<think>", "</think>"
GREETING = (Message("user", "Say hello."),)
"""The prompt of a trial, which finds out how a model or a server behaves."""

_TEMPLATE_DATE = datetime(2025, 1, 1)
_ASKS_FOR_DATE = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_LENGTH_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "max_sequence_length")
_WORD_JOINER = "\u2060"


class Prompt(NamedTuple):
    """A request as token ids."""

    id: int
    ids: list[int]
    seed: int
    sampling: Sampling
    stop: EarlyStop | None = None
    opens_reasoning: bool = False
    start_text: str = ""
    """The reply so far."""
    start: Sequence[int] = ()
    """The tokens of the reply so far, which are the last of `ids`."""
    second_text: int | None = None
    """Where the second text of a pair begins among `ids`, for a reward model that marks it."""

    def watcher(self, tokenizer: Any) -> TokenWatcher | None:
        """What ends the reply early, if anything may."""
        if self.stop or self.sampling.stop:
            return TokenWatcher(self.stop, self.sampling.stop, tokenizer, self.start)
        return None


class Output(NamedTuple):
    """What a model made of a `Prompt`."""

    id: int
    tokens: Sequence[int] = ()
    """The last may be the one that ends the turn."""
    cached: int | None = None
    logprobs: Sequence[float] | None = None
    likeliest: Mapping[int, float] | None = None
    """The log-probabilities of some tokens that could have come first."""
    logits: Sequence[float] = ()
    """From a reward model, one for each label."""


class ChatTokenizer:
    """A model's tokenizer and chat template."""

    def __init__(self, source: ModelSource) -> None:
        self._source = source
        folder = tokenizer_folder = model_folder(source.id, source.commit, weights=False)
        if not (folder / "config.json").is_file():
            raise SteinerscaleError(f"{source.id} is an adapter. Name its base model, with this as `adapter`.")
        if source.adapter:
            adapter = model_folder(source.adapter, source.adapter_commit, weights=False)
            # A fine-tune that saved a tokenizer was trained with that tokenizer's template.
            if (adapter / "tokenizer.json").is_file():
                tokenizer_folder = adapter
        with reported_as(f"Cannot load the tokenizer of {source.id}"):
            trust_remote_code = bool(source.options.get("trust_remote_code"))
            self._tokenizer, self.config = _load(folder, tokenizer_folder, trust_remote_code)
            self.backend = self._tokenizer.backend_tokenizer
            self.stop_ids = _stop_ids(folder, self.config, self._tokenizer.eos_token_id)
            template = self._tokenizer.get_chat_template() if self._tokenizer.chat_template else ""
        if not (template or source.classifier):
            raise SteinerscaleError(f"{source.id} has no chat template. Use an instruction-tuned model.")
        self.template = _ASKS_FOR_DATE.sub(lambda call: json.dumps(_TEMPLATE_DATE.strftime(call[2])), template)
        special = [token.content for token in self._tokenizer.added_tokens_decoder.values() if token.special]
        self._special_token = re.compile("|".join(re.escape(token) for token in special if len(token) > 1) or "(?!)")
        own_length = next(filter(None, (getattr(self.config, key, None) for key in _LENGTH_KEYS)), None)
        limits = [source.context_length or own_length, source.options.get("max_model_len")]
        self.context_length = min((limit for limit in limits if isinstance(limit, int)), default=None)

    @property
    def opens_reasoning(self) -> bool:
        """Whether the template starts every reply inside hidden reasoning."""
        return self.render(GREETING).rstrip().endswith(THINK)

    @property
    def invites_reasoning(self) -> bool:
        """Whether the template shows that replies begin with hidden reasoning."""
        prompt = self.render(GREETING)
        if prompt.rstrip().endswith(END_THINK):
            return False
        # Qwen3's prompt says nothing of thinking. Only the switch that would turn it off gives it away.
        return THINK in prompt or prompt != self.render(GREETING, enable_thinking=False, thinking=False)

    def count_prompt(self, messages: Sequence[Message]) -> int:
        return len(self.backend.encode(self.render(messages), add_special_tokens=False))

    def token_ends(self, text: str) -> Sequence[int]:
        return tokenize(self.backend, text).ends

    def render(self, messages: Sequence[Message], **variables: Any) -> str:
        return self._fill_template(self.defused(messages), self._needs_parts, **variables)

    def defused(self, messages: Sequence[Message]) -> list[Message]:
        """The messages with special tokens broken by an invisible character, so that none can end a turn.

        A system turn goes into the user's first turn if the chat template would refuse or drop it.
        """

        def broken(token: re.Match[str]) -> str:
            return token[0][0] + _WORD_JOINER + token[0][1:]

        if messages and messages[0].role == "system" and not self._keeps_system_turn:
            messages = without_system_turn(messages)
        return [Message(role, self._special_token.sub(broken, content)) for role, content in messages]

    @cached_property
    def _keeps_system_turn(self) -> bool:
        system, asked = Message("system", "A trial of the system turn."), Message("user", "?")
        chats = [system, asked], [system, asked, Message("assistant", "?"), asked]
        return all(self._shows_first_message(chat, self._needs_parts) for chat in chats)

    @cached_property
    def _needs_parts(self) -> bool:
        """Whether the template reads only lists of texts and images, as some do. It would drop a plain text."""
        return not self._shows_first_message(GREETING, False) and self._shows_first_message(GREETING, True)

    def _shows_first_message(self, messages: Sequence[Message], in_parts: bool) -> bool:
        with suppress(SteinerscaleError):
            return messages[0].content in self._fill_template(messages, in_parts)
        return False

    def _fill_template(self, messages: Sequence[Message], in_parts: bool, **variables: Any) -> str:
        turns = [
            {"role": role, "content": [{"type": "text", "text": text}] if in_parts else text} for role, text in messages
        ]
        with reported_as(f"The chat template of {self._source.id} failed"):
            return self._tokenizer.apply_chat_template(
                turns,
                chat_template=self.template,
                tokenize=False,
                add_generation_prompt=not self._source.classifier,
                **{**self._source.template_arguments, **variables},
            )

    def encode(self, requests: Sequence[Request], limit: int | None) -> tuple[list[Prompt], list[Failure]]:
        """The prompts that leave room within `limit` tokens for a full reply, and failures for the rest."""
        prompts, failures = [], []
        for prompt in self._prompts(requests):
            if limit is None or len(prompt.ids) + prompt.sampling.max_tokens <= limit:
                prompts.append(prompt)
            else:
                failures.append(Failure(prompt.id, f"the prompt and its reply exceed the {limit:,} tokens allowed"))
        return prompts, failures

    def _prompts(self, requests: Sequence[Request]) -> list[Prompt]:
        distinct = dict.fromkeys(request.messages for request in requests)
        texts = {messages: self.render(messages) for messages in distinct}
        encoded = dict(zip(texts, encode_alike(self.backend, list(texts.values())), strict=True))
        prompts = []
        for request in requests:
            opens = texts[request.messages].rstrip().endswith(THINK)
            # The first line of hidden reasoning is no answer, whatever it looks like.
            stop = None if opens else request.stop
            prompt = Prompt(request.id, encoded[request.messages], request.seed, request.sampling, stop, opens)
            # The mark that `reply` put before the stored text is already in the prompt.
            written = request.start.removeprefix(THINK) if opens else request.start
            if written:
                start = self._as_written(written, request.start_tokens)
                prompt = prompt._replace(ids=prompt.ids + start, start_text=request.start, start=start)
            prompts.append(prompt)
        return prompts

    def _as_written(self, text: str, count: int) -> list[int]:
        """The tokens of a reply's start, which the model wrote in `count`.

        Two line breaks can be one token at the end of a text and two before a word, and the model reads that as a sign
        of what follows.
        """
        alone, before_word = tokenize(self.backend, text), tokenize(self.backend, f"{text}A")
        if len(alone.ids) != count and len(before_word.ids) > count > 0 and before_word.ends[count - 1] == len(text):
            return before_word.ids[:count]
        return alone.ids

    def reply(self, prompt: Prompt, output: Output) -> Reply:
        ended = bool(output.tokens) and output.tokens[-1] in self.stop_ids
        written = output.tokens[:-1] if ended else output.tokens
        # Decoded together with the start, because some decoders drop the space that begins a text.
        text = self._decode([*prompt.start, *written])
        opening = prompt.start_text
        if opening:
            text = text[len(self._decode(prompt.start)) :]
        elif prompt.opens_reasoning and not text.lstrip().startswith(THINK):
            opening = THINK
        if stop_positions := [text.index(stop) for stop in prompt.sampling.stop if stop in text]:
            text, ended = text[: min(stop_positions)], True
        finish: FinishReason = "length"
        if ended:
            finish = "stop"
        elif prompt.stop and len(output.tokens) < prompt.sampling.max_tokens:
            finish = "needed"
        reply = Reply(prompt.id, opening + text, finish, len(prompt.ids), output.cached, len(output.tokens))
        if output.logprobs is not None:
            ends = self._decoded_ends(written, text)
            if stop_positions:  # The tokens of the stop text are no part of the reply.
                ends = ends[: ends.index(len(text)) + 1]
            reply.logprobs = [(len(opening) + end, value) for end, value in zip(ends, output.logprobs, strict=False)]
        if output.likeliest:
            reply.alternatives = [(self.backend.decode([token]), value) for token, value in output.likeliest.items()]
        return reply

    def _decode(self, ids: Sequence[int]) -> str:
        return self.backend.decode(ids, skip_special_tokens=False)

    def _decoded_ends(self, ids: Sequence[int], text: str) -> list[int]:
        """Where each token ends in the text. One with only part of a character ends at the last whole character."""
        from tokenizers.decoders import DecodeStream

        if not ids:
            return []
        stream = DecodeStream(skip_special_tokens=False)
        ends = accumulate(len(stream.step(self.backend, token) or "") for token in ids[:-1])
        return [min(end, len(text)) for end in ends] + [len(text)]


class ClassifierTokenizer(ChatTokenizer):
    """For a reward model. One that has no chat template reads the question and the reply as a pair of texts."""

    def __init__(self, source: ModelSource) -> None:
        super().__init__(source)
        classes = self.config.architectures or []
        if not any(name.endswith("ForSequenceClassification") for name in classes) or self.config.num_labels > 2:
            raise SteinerscaleError(
                f"{source.id} is no sequence classifier with one or two labels, so it cannot be a `reward_model`. A "
                "language model verifies as {model: ID}, and any other kind of model through a `function`."
            )

    def count_prompt(self, messages: Sequence[Message]) -> int:
        return len(self._prompt(0, messages).ids)

    def _prompts(self, requests: Sequence[Request]) -> list[Prompt]:
        return [self._prompt(request.id, request.messages) for request in requests]

    def _prompt(self, id: int, messages: Sequence[Message]) -> Prompt:
        second_text = None
        if self.template:
            ids = self.backend.encode(self.render(messages), add_special_tokens=False).ids
            # transformers, which such a model was trained with, reads the last token that is not the padding. vLLM
            # reads the very last, and some models pad with the token that ends a turn.
            while len(ids) > 1 and ids[-1] == self.config.pad_token_id:
                ids.pop()
        else:
            pair = self._tokenizer(*(message.content for message in self.defused(messages)), verbose=False)
            ids, types = pair["input_ids"], pair.get("token_type_ids", ())
            second_text = types.index(1) if 1 in types else None
        return Prompt(id, ids, 0, Sampling(0, 0), second_text=second_text)

    def reply(self, prompt: Prompt, output: Output) -> Reply:
        score = output.logits[0] if len(output.logits) == 1 else output.logits[1] - output.logits[0]
        return Reply(prompt.id, "", "stop", len(prompt.ids), None, 0, score=score)


def without_system_turn(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Messages that begin with a system turn, with its text at the start of the user's first turn instead."""
    system, first, *rest = messages
    return (first._replace(content=f"{system.content}\n\n{first.content}"), *rest)


def greeting_after_system_turn(messages: Sequence[Message]) -> tuple[Message, ...]:
    """`GREETING`, after the system turn of these messages if they have one. That can switch thinking on or off."""
    return (messages[0], *GREETING) if messages[0].role == "system" else GREETING


def shows_thinking(text: str) -> bool:
    """Whether a reply, or the start of one, has ended some hidden reasoning or is still within it.

    Empty reasoning counts too: a model may have no thoughts on a greeting, and many on a question.
    """
    start, end = visible_span(text)
    return END_THINK in text or (start == end and bool(text.strip()))


@lru_cache(maxsize=4)
def _load(folder: Path, tokenizer_folder: Path, trust_remote_code: bool) -> tuple[Any, Any]:
    from transformers import AutoConfig, AutoTokenizer

    config = AutoConfig.from_pretrained(folder, trust_remote_code=trust_remote_code)
    # Mistral's own format, the default wherever vLLM is installed, has neither a template nor offsets.
    tokenizer = AutoTokenizer.from_pretrained(
        tokenizer_folder, config=config, trust_remote_code=trust_remote_code, mistral_format=False
    )
    # Some multimodal models have their template only in the file that their image processor reads.
    processor_file = tokenizer_folder / "chat_template.json"
    if not tokenizer.chat_template and processor_file.is_file():
        tokenizer.chat_template = json.loads(processor_file.read_bytes())["chat_template"]
    # A tokenizer saved after training keeps the trainer's truncation and padding.
    tokenizer.backend_tokenizer.no_truncation()
    tokenizer.backend_tokenizer.no_padding()
    return tokenizer, config.get_text_config()


def _stop_ids(folder: Path, config: Any, end_token: int | None) -> frozenset[int]:
    """The tokens that end a turn, according to any of the model's files."""
    path = folder / "generation_config.json"
    generation = json.loads(path.read_bytes()) if path.is_file() else {}
    stop_ids: set[int] = set()
    for named in (generation.get("eos_token_id"), getattr(config, "eos_token_id", None), end_token):
        if named is not None:
            stop_ids.update(named if isinstance(named, list) else [named])
    return frozenset(stop_ids)
