"""The transformers engine: a model in this process, on a CPU, CUDA or MPS."""

import gc
import warnings
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import torch
from llguidance import LLMatcher, LLTokenizer

from steinerscale.engines.base import Failure, ModelSource
from steinerscale.engines.local import LocalEngine
from steinerscale.engines.local.chat import Output, Prompt
from steinerscale.engines.local.hub import fetch_model, load_adapter, reported_as
from steinerscale.engines.transformers import TransformersOptions
from steinerscale.engines.transformers.continuous import continuous_decoder
from steinerscale.engines.transformers.decoding import Classifier, Decoder, Draft, LockstepDecoder
from steinerscale.engines.transformers.precision import auto_dtype, speed_up_16_bits
from steinerscale.errors import SteinerscaleError


class TransformersEngine(LocalEngine):
    def __init__(self, source: ModelSource, options: TransformersOptions) -> None:
        super().__init__(source)
        self._formats: dict[str, LLMatcher] = {}
        self._decoder: Decoder | None
        with reported_as(f"transformers could not load {source.id}"):
            model = _load(source, options)
            if source.classifier:
                self._decoder = Classifier(model, options.batch_size, self._tokenizer.config.pad_token_id)
            else:
                self._decoder = _decoder(model, options)
        self.capacity = 2 * options.batch_size
        self.provenance = {
            "engine": "transformers",
            "version": version("transformers"),
            "dtype": str(model.dtype).removeprefix("torch."),
            "device": torch.cuda.get_device_name(model.device) if model.device.type == "cuda" else model.device.type,
        }

    def _add(self, prompts: list[Prompt]) -> None:
        assert self._decoder
        drafts = []
        for prompt in prompts:
            matcher = self._matcher(prompt.sampling.regex) if prompt.sampling.regex else None
            if matcher and matcher.is_error():
                reason = f"The format is not a regular expression that can be enforced. {matcher.get_error()}"
                self._finished.append(Failure(prompt.id, reason))
                del self._prompts[prompt.id]
            else:
                drafts.append(Draft(prompt, self._tokenizer.stop_ids, prompt.watcher(self._tokenizer.backend), matcher))
        self._decoder.add(drafts)

    def _matcher(self, regex: str) -> LLMatcher:
        """What follows one reply through an enforced format. Each format is compiled once."""
        if regex not in self._formats:
            self._formats[regex] = LLMatcher(self._vocabulary, LLMatcher.grammar_from_regex(regex), log_level=0)
        return self._formats[regex].deep_copy()

    @cached_property
    def _vocabulary(self) -> LLTokenizer:
        with reported_as(f"Cannot enforce a format with the tokenizer of {self._source.id}"):
            return LLTokenizer(self._tokenizer.backend.to_str(), eos_token=sorted(self._tokenizer.stop_ids))

    def _step(self) -> Sequence[Output]:
        assert self._decoder
        with reported_as(f"transformers stopped while running {self._source.id}"), torch.inference_mode():
            return self._decoder.step()

    def close(self) -> None:
        self._decoder = None
        gc.collect()
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()


def _load(source: ModelSource, options: TransformersOptions) -> Any:
    from transformers import AutoConfig, AutoModelForSequenceClassification
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    device = options.device
    if device == "auto" and torch.cuda.is_available():
        device = "cuda"
    elif device == "auto":
        device = "mps" if torch.backends.mps.is_available() else "cpu"
    folder = fetch_model(source)
    config = AutoConfig.from_pretrained(folder, trust_remote_code=options.trust_remote_code)
    loader: Any = AutoModelForSequenceClassification if source.classifier else _model_class(config)
    model, loading = loader.from_pretrained(
        folder,
        dtype=auto_dtype(source, config) if (options.dtype, device) == ("auto", "cpu") else options.dtype,
        trust_remote_code=options.trust_remote_code,
        output_loading_info=True,
    )
    if missing := sorted(loading["missing_keys"]):  # transformers fills these with random numbers.
        raise SteinerscaleError(f"{source.id} lacks {len(missing)} of its weights, such as {missing[0]}.")
    if adapter := load_adapter(source):
        if not find_spec("peft"):
            raise SteinerscaleError('An adapter needs peft. In the checkout, run pip install ".[transformers]"')
        from peft import PeftModel

        with reported_as(f"The adapter {source.adapter} does not fit {source.id}"):
            warnings.filterwarnings("error", ".*missing adapter keys")  # or it would quietly do nothing
            model = PeftModel.from_pretrained(model, str(adapter.folder)).get_base_model()
    if device == "cpu":
        speed_up_16_bits(model)
    return model.to(device).eval()


def _model_class(config: Any) -> Any:
    """The class that writes text. A multimodal model with none for text alone is loaded whole."""
    from transformers import AutoModelForCausalLM, AutoModelForMultimodalLM
    from transformers.models.auto import modeling_auto

    is_multimodal = config.model_type in modeling_auto.MODEL_FOR_MULTIMODAL_LM_MAPPING_NAMES
    has_text_class = config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    return AutoModelForMultimodalLM if is_multimodal and not has_text_class else AutoModelForCausalLM


def _decoder(model: Any, options: TransformersOptions) -> Decoder:
    with torch.inference_mode():
        continuous = continuous_decoder(model, options.batch_size, options.cache_gb * 2**30)
    return continuous or LockstepDecoder(model, options.batch_size)
