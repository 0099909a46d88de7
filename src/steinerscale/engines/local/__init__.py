"""What the engines that load Hugging Face weights share, and `auto`, which stands for one of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from steinerscale.core import Message
from steinerscale.engines.base import (
    ENGINES,
    SAMPLING_ABILITIES,
    Ability,
    Failure,
    ModelSource,
    Reply,
    Request,
    Sampling,
)
from steinerscale.engines.local import hub
from steinerscale.engines.local.chat import (
    ChatTokenizer,
    ClassifierTokenizer,
    Output,
    Prompt,
    greeting_after_system_turn,
    shows_thinking,
)
from steinerscale.engines.options import ChatModelBackend
from steinerscale.errors import SteinerscaleError

_TRIAL_ID = -1
_TRIAL_SAMPLING = Sampling(temperature=0, max_tokens=12)


@ENGINES.register
class LocalBackend(ChatModelBackend):
    """Pins, fetches and counts for a model on the Hub or in a folder.

    As `auto` it serves until `choose_engine` has picked a subclass, on the machine that runs the model.
    """

    name = "auto"
    loads_weights = True
    abilities: tuple[Ability, ...] = (
        *("enforce_format", "logprobs", "continue_replies", "adapter", "reasoning_effort", "reward_model"),
        *SAMPLING_ABILITIES,
    )

    def pin(self, id: str, revision: str | None) -> str | None:
        return hub.model_version(id, revision)

    def check_unchanged(self, source: ModelSource) -> None:
        # Days can pass between pinning a folder and loading it, and trainers overwrite their checkpoints.
        for name, pinned in ((source.id, source.commit), (source.adapter, source.adapter_commit)):
            if name and Path(name).is_absolute() and self.pin(name, None) != pinned:
                raise SteinerscaleError(
                    f"The files in {name} have changed since the study was read. Run it again to use the new ones."
                )

    def fetch(self, source: ModelSource) -> str:
        return str(hub.fetch_model(source))

    def tokenizer(self, source: ModelSource) -> ChatTokenizer:
        if source.classifier:
            return ClassifierTokenizer(source)
        chat = ChatTokenizer(source)
        if source.reasoning_effort and "reasoning_effort" not in chat.template:
            raise SteinerscaleError(
                f"The chat template of {source.id} does not read `reasoning_effort`, so it would change nothing. "
                "Remove it. The model may have a switch of its own, to be set in `chat_template_kwargs`."
            )
        return chat

    def check_format(self, source: ModelSource) -> None:
        chat = ChatTokenizer(source)
        # vLLM's parser for channels reports that the reasoning is over before it has begun.
        if "<|channel|>" in chat.template:
            raise SteinerscaleError(
                f"{source.id} begins every reply with a channel header, which an enforced format would forbid. "
                "Run it in a study with enforce_format: false."
            )
        if chat.invites_reasoning and not source.options.get("reasoning_parser"):
            raise _format_forbids_thinking(source)


class LocalEngine(ABC):
    """An `Engine` that turns requests into token ids and ids into replies. A subclass runs the model on the ids."""

    def __init__(self, source: ModelSource) -> None:
        self._source = source
        self._tokenizer = ClassifierTokenizer(source) if source.classifier else ChatTokenizer(source)
        self._length_limit = self._tokenizer.context_length
        self._prompts: dict[int, Prompt] = {}
        self._finished: list[Reply | Failure] = []
        # With a parser, a format applies after the reasoning. Random weights show nothing of how the model replies.
        self._needs_trial = not (source.options.get("reasoning_parser") or source.random_weights)
        self._tried_greetings: set[tuple[Message, ...]] = set()

    @abstractmethod
    def _add(self, prompts: list[Prompt]) -> None:
        """Queue the prompts of one turn."""

    @abstractmethod
    def _step(self) -> Sequence[Output | Failure]:
        """Work or wait for a moment, and return what finished."""

    def submit(self, requests: Sequence[Request]) -> None:
        for request in requests:
            if self._needs_trial and request.sampling.regex:
                self._check_does_not_think(greeting_after_system_turn(request.messages))
        prompts, failures = self._tokenizer.encode(requests, self._length_limit)
        self._finished += failures
        self._prompts.update((prompt.id, prompt) for prompt in prompts)
        self._add(prompts)

    def poll(self) -> list[Reply | Failure]:
        if not self._finished:
            self._collect()
        finished, self._finished = self._finished, []
        return finished

    def _collect(self) -> None:
        for output in self._step():
            prompt = self._prompts.pop(output.id)
            self._finished.append(output if isinstance(output, Failure) else self._tokenizer.reply(prompt, output))

    def _check_does_not_think(self, greeting: tuple[Message, ...]) -> None:
        """Let the model begin one reply freely, since some think although their chat template gives no sign of it."""
        if greeting in self._tried_greetings:
            return
        self.submit([Request(_TRIAL_ID, greeting, 0, _TRIAL_SAMPLING)])
        while _TRIAL_ID in self._prompts:
            self._collect()
        trial = next(result for result in self._finished if result.id == _TRIAL_ID)
        self._finished.remove(trial)
        if isinstance(trial, Reply) and shows_thinking(trial.text):
            raise _format_forbids_thinking(self._source)
        self._tried_greetings.add(greeting)


def _format_forbids_thinking(source: ModelSource) -> SteinerscaleError:
    return SteinerscaleError(
        f"{source.id} begins its replies with hidden reasoning, which an enforced format would forbid. Switch its "
        "thinking off in `chat_template_kwargs`, or set enforce_format: false, or use the vllm engine with the option "
        "`reasoning_parser` (such as qwen3 or deepseek_r1), so that the format applies afterwards."
    )
