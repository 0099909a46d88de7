"""What the engines that load Hugging Face weights share, and `auto`, which stands for one of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from steinerscale.engines.base import ENGINES, SAMPLING_ABILITIES, Ability, Engine, EngineBackend, ModelSource
from steinerscale.engines.local import hub
from steinerscale.engines.local.chat import ChatTokenizer, ClassifierTokenizer
from steinerscale.engines.options import check_template_arguments, model_shaping_options
from steinerscale.engines.selection import open_engine
from steinerscale.errors import SteinerscaleError


class LocalBackend(EngineBackend):
    """Pins, fetches and counts for a model on the Hub or in a folder."""

    loads_weights = True
    abilities: tuple[Ability, ...] = (
        *("enforce_format", "logprobs", "continue_replies", "adapter", "reasoning_effort", "reward_model"),
        *SAMPLING_ABILITIES,
    )

    def shaping_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return model_shaping_options(options)

    def pin(self, id: str, revision: str | None) -> str | None:
        return hub.model_version(id, revision)

    def fetch(self, source: ModelSource) -> str:
        return str(hub.fetch_model(source))

    def tokenizer(self, source: ModelSource) -> ChatTokenizer:
        if source.classifier:
            return ClassifierTokenizer(source)
        chat = ChatTokenizer(source)
        if source.reasoning_effort and not chat.takes_reasoning_effort:
            raise SteinerscaleError(
                f"The chat template of {source.id} does not read `reasoning_effort`, so it would change nothing. "
                "Remove it. The model may have a switch of its own, to be set in `chat_template_kwargs`."
            )
        return chat

    def check(self, source: ModelSource, options: Any) -> None:
        check_template_arguments(source)

    def check_format(self, source: ModelSource) -> None:
        """Refuse a format that would be forced on a reply where the model's hidden reasoning belongs."""
        reasoning = ChatTokenizer(source).reasoning
        # vLLM's parser for channels reports that the reasoning is over before it has begun.
        if reasoning == "channels":
            raise SteinerscaleError(
                f"{source.id} begins every reply with a channel header, which an enforced format would forbid. "
                "Run it in a study with enforce_format: false."
            )
        if reasoning and not source.options.get("reasoning_parser"):
            raise SteinerscaleError(
                f"{source.id} begins its replies with hidden reasoning, which an enforced format would forbid. Switch "
                "its thinking off in `chat_template_kwargs`, or set enforce_format: false, or use the vllm engine with "
                "the option `reasoning_parser` (such as qwen3 or deepseek_r1), so that the format applies afterwards."
            )

    def check_unchanged(self, source: ModelSource) -> None:
        # Days can pass between pinning a folder and loading it, and trainers overwrite their checkpoints.
        for name, pinned in ((source.id, source.commit), (source.adapter, source.adapter_commit)):
            if name and Path(name).is_absolute() and self.pin(name, None) != pinned:
                raise SteinerscaleError(
                    f"The files in {name} have changed since the study was read. Run it again to use the new ones."
                )


@ENGINES.register
class AutoBackend(LocalBackend):
    """Serves until `choose_engine` settles it, on the machine that runs the model."""

    name = "auto"

    def start(self, source: ModelSource, options: Any, longest: int) -> Engine:
        return open_engine(self.name, source, longest=longest)
