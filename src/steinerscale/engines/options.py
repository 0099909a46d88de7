"""An engine's options: reading them, refusing those that belong elsewhere, and telling which change a reply."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from steinerscale.core import NEUTRAL_SAMPLING
from steinerscale.engines.base import EngineBackend, ModelSource, asks_random_weights
from steinerscale.errors import SteinerscaleError, suggest

_MISPLACED_OPTIONS = {
    "Name the model under `models`.": "model model_weights served_model_name hf_config_path",
    "Set `revision` on the model.": "revision code_revision tokenizer_revision",
    "Set `quantization` on the model.": "quantization quantization_config",
    "Set `tensor_parallel` on the model.": "tensor_parallel tensor_parallel_size",
    "Set `adapter` on the model.": (
        "adapter enable_lora enable_lora_embedding_modules default_mm_loras lora_target_modules"
    ),
    "It is a key of the model.": "chat_template_kwargs reasoning_effort context_length",
    "It is a setting of the study.": "seed",
    "It is a setting of the study, or of a model.": " ".join(["temperature", "max_tokens", *NEUTRAL_SAMPLING]),
    "A run starts a worker for each GPU by itself.": "data_parallel_size",
    "A study file gets shared. Set HF_TOKEN in the environment.": "hf_token",
    "A study file gets shared. Name an environment variable with `api_key_env`.": "api_key",
    "It would change the replies without changing their cell in the log.": (
        "generation_config override_generation_config hf_overrides model_class_overrides logits_processors "
        "logprobs_mode masked_token_ids watermark_config tokenizer skip_tokenizer_init tokens_only "
        "chat_template runner convert disable_sliding_window"
    ),
}
"""What to tell a user who gives one of these options to an engine that does not declare it."""


class EngineOptions(BaseModel):
    """The base of an engine's options: a pydantic model that refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


def parse_options(backend: EngineBackend, options: Mapping[str, Any]) -> Any:
    """The options as a `backend.Options`. No message repeats a value, which might be a key in the wrong place."""
    schema = backend.Options or EngineOptions
    undeclared = [name for name in options if name not in schema.model_fields]
    for name in undeclared:
        for advice, names in _MISPLACED_OPTIONS.items():
            if name in names.split():
                raise SteinerscaleError(f"'{name}' cannot be an engine option. {advice}")
        if schema.model_config.get("extra") != "allow":
            hint = suggest(name, schema.model_fields) if schema.model_fields else "It takes none."
            raise SteinerscaleError(f"The {backend.name} engine has no option '{name}'. {hint}")
    try:
        return schema.model_validate(options)
    except ValidationError as error:
        problem = error.errors()[0]
        which = f"option '{problem['loc'][0]}'" if problem["loc"] else "options"
        fix = " Give it under the `options` of the model or of the engine." if problem["type"] == "missing" else ""
        raise SteinerscaleError(f"The {backend.name} engine's {which}: {problem['msg']}.{fix}") from None


class ChatModelBackend(EngineBackend):
    """The base of the engines for real language models, which read the same options as changing a reply.

    So a cell can be begun on one of them and finished on another.
    """

    def shaping_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        shaping = {key: options[key] for key in ("extra_body", "kv_cache_dtype", "reasoning_parser") if key in options}
        if asks_random_weights(options):
            shaping["load_format"] = "dummy"
        return shaping

    def check(self, source: ModelSource, options: Any) -> None:
        for name in ("add_generation_prompt", "chat_template", "continue_final_message", "tokenize"):
            if name in source.chat_template_kwargs:
                raise SteinerscaleError(f"{source.id}: '{name}' is the engine's to set, not `chat_template_kwargs`.")
