"""Choosing, checking and opening an engine by its name. Every call into a plugin's engine passes through here."""

import os
from collections.abc import Collection
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from steinerscale.engines.base import (
    ENGINES,
    SAMPLING_ABILITIES,
    Ability,
    Engine,
    EngineBackend,
    EstimatingTokenizer,
    ModelSource,
    Sampling,
    Tokenizer,
)
from steinerscale.engines.devices import visible_gpus
from steinerscale.engines.guarded import GuardedEngine
from steinerscale.engines.options import EngineOptions, parse_options
from steinerscale.errors import SteinerscaleError


def choose_engine(name: str, *, has_gpu: bool | None = None) -> str:
    """The installed engine that a study's `engine` setting stands for. `auto` is never simulated.

    It is judged for this machine, unless `has_gpu` describes another, such as the node of a queued job.
    """
    if name == "auto":
        if not _missing_libraries("vllm") and _vllm_can_run(has_gpu):
            return "vllm"
        if not (missing := _missing_libraries("transformers")):
            return "transformers"
        vllm_lacks = "is not installed" if _missing_libraries("vllm") else "finds no GPU"
        raise SteinerscaleError(
            f"No engine can run here: vllm {vllm_lacks}, and the transformers engine needs {' and '.join(missing)}. In "
            'the steinerscale checkout, run pip install ".[vllm]" on a machine with a GPU, or pip install '
            '".[transformers]" on any other.'
        )
    if missing := _missing_libraries(name):
        fix = "" if ENGINES.origin(name) else f' In the steinerscale checkout, run pip install ".[{name}]"'
        raise SteinerscaleError(f"The {name} engine needs {' and '.join(missing)}, which cannot be found.{fix}")
    return name


def _missing_libraries(name: str) -> list[str]:
    return [library for library in ENGINES.named(name).libraries if not find_spec(library)]


def _vllm_can_run(has_gpu: bool | None) -> bool:
    """Judged from outside, because asking vLLM means importing it, which can take a minute on a cluster."""
    other_build = any(build in version("vllm") for build in ("cpu", "tpu", "xpu"))
    if other_build or os.environ.get("VLLM_TARGET_DEVICE") == "cpu":
        return True
    return visible_gpus() != [] if has_gpu is None else has_gpu


def check_engine(
    name: str, source: ModelSource, samplings: Collection[Sampling] = (), *, enforce_format: bool = False
) -> None:
    """Refuse options and features that the engine does not have. It reads none of the model's files.

    `samplings` are all the ways in which the model will be asked.
    """
    backend = ENGINES[choose_engine(name)]
    asked: dict[Ability, Any] = {
        "enforce_format": enforce_format,
        "logprobs": any(sampling.logprobs for sampling in samplings),
        "reasoning_effort": source.reasoning_effort,
        "adapter": source.adapter,
        "quantization": source.quantization,
        "tensor_parallel": source.tensor_parallel > 1,
        "reward_model": source.classifier,
    }
    for key in SAMPLING_ABILITIES:
        asked[key] = any(key in sampling.asked for sampling in samplings)
    for key, value in asked.items():
        if value and key not in backend.abilities:
            raise SteinerscaleError(
                f"{source.id}: `{key}` needs the vllm engine or another that offers it, and this is {backend.name}. "
                f"Change the engine, or remove `{key}`."
            )
    if "no_temperature" not in backend.abilities and any(sampling.temperature is None for sampling in samplings):
        raise SteinerscaleError(f"{source.id}: the {backend.name} engine needs a number as `temperature`, not none.")
    if enforce_format and asked["stop"]:
        raise SteinerscaleError(f"{source.id}: `stop` could cut a reply short of its enforced format. Remove one.")
    options = _options(backend, source)
    with ENGINES.blame(backend.name):
        backend.check(source, options)
        for sampling in samplings:
            backend.check_sampling(source, options, sampling)


def has_temperature(name: str, source: ModelSource) -> bool:
    """False for a hosted model that ignores or refuses a temperature. Nothing is contacted."""
    with ENGINES.blame(name):
        return ENGINES.named(name).has_temperature(source)


def check_format(name: str, source: ModelSource) -> None:
    """Refuse a model on which a format cannot be enforced. It may read the model's tokenizer."""
    backend = ENGINES[choose_engine(name)]
    with ENGINES.blame(backend.name):
        backend.check_format(source)


def check_unchanged(name: str, source: ModelSource) -> None:
    """Refuse a model that is no longer the one that was pinned or logged."""
    with ENGINES.blame(name):
        ENGINES.named(name).check_unchanged(source)


def pin(id: str, revision: str | None, name: str) -> str | None:
    """The version of a model or an adapter under this engine, such as its Hub commit."""
    with ENGINES.blame(name):
        return ENGINES.named(name).pin(id, revision)


def fetch(name: str, source: ModelSource) -> str:
    """Download what a run needs, and say where it is."""
    with ENGINES.blame(name):
        return ENGINES.named(name).fetch(source)


def load_tokenizer(name: str, source: ModelSource) -> Tokenizer:
    """What counts and cuts text for a model under this engine. No weights are downloaded or loaded."""
    with ENGINES.blame(name):
        return ENGINES.named(name).tokenizer(source) or EstimatingTokenizer(source.context_length)


def open_engine(name: str, source: ModelSource, *, longest: int) -> Engine:
    """Load a model. `longest` is the study's worst-case prompt plus reply, in tokens."""
    backend = ENGINES[choose_engine(name)]
    options = _options(backend, source)
    with ENGINES.blame(backend.name):
        engine = backend.start(source, options, longest)
        trusted = "continue_replies" in backend.abilities and not ENGINES.origin(backend.name)
        return engine if trusted else GuardedEngine(backend, engine)


def _options(backend: EngineBackend, source: ModelSource) -> Any:
    return parse_options(backend.Options or EngineOptions, backend.name, source.options)
