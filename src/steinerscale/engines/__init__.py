"""Choosing, checking and opening an engine by its name. Importing this loads no model library.

`base.py` says what an engine is. The engines are `vllm` and `transformers`, which share `local`, and `server`,
`simulated` and those of `user_code`. An exception in a plugin's backend becomes a message that names the plugin.
"""

import os
import shutil
import subprocess
from collections.abc import Collection
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from steinerscale.engines.base import (
    ENGINES,
    SAMPLING_ABILITIES,
    Engine,
    EngineBackend,
    EstimatingTokenizer,
    ModelSource,
    Sampling,
    Tokenizer,
)
from steinerscale.engines.options import parse_options
from steinerscale.engines.user_code import GuardedEngine
from steinerscale.errors import SteinerscaleError

# AMD's runtime reads both, and vLLM refuses to start there if they differ.
_GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")


def choose_engine(name: str, *, has_gpu: bool | None = None) -> str:
    """The installed engine that a study's `engine` setting stands for. `auto` is never simulated.

    It is judged for this machine, unless `has_gpu` describes another, such as the node of a queued job.
    """
    if name == "auto":
        if not _missing_libraries("vllm") and _vllm_can_run(has_gpu):
            return "vllm"
        if not (missing := _missing_libraries("transformers")):
            return "transformers"
        vllm_problem = "is not installed" if _missing_libraries("vllm") else "finds no GPU"
        raise SteinerscaleError(
            f"No engine can run here: vllm {vllm_problem}, and the transformers engine needs {missing}. In the "
            'steinerscale checkout, run pip install ".[vllm]" on a machine with a GPU, or pip install '
            '".[transformers]" on any other.'
        )
    if missing := _missing_libraries(name):
        fix = "" if ENGINES.origin(name) else f' In the steinerscale checkout, run pip install ".[{name}]"'
        raise SteinerscaleError(f"The {name} engine needs {missing}, which cannot be found.{fix}")
    return name


def _missing_libraries(name: str) -> str:
    return " and ".join(library for library in ENGINES.named(name).libraries if not find_spec(library))


def _vllm_can_run(has_gpu: bool | None) -> bool:
    """Judged from outside, because asking vLLM means importing it, which can take a minute on a cluster."""
    needs_no_gpu = any(build in version("vllm") for build in ("cpu", "tpu", "xpu"))
    if needs_no_gpu or os.environ.get("VLLM_TARGET_DEVICE") == "cpu":
        return True
    if has_gpu is None:
        return visible_gpus() != []  # None stands for AMD's GPUs, which cannot be counted.
    return has_gpu


def check_engine(
    name: str, source: ModelSource, samplings: Collection[Sampling] = (), *, enforce_format: bool = False
) -> None:
    """Refuse options and features that the engine does not have. It reads none of the model's files.

    `samplings` are all the ways in which the model will be asked.
    """
    backend = ENGINES[choose_engine(name)]
    used: dict[str, object] = {
        "enforce_format": enforce_format,
        "logprobs": any(sampling.logprobs for sampling in samplings),
        "reasoning_effort": source.reasoning_effort,
        "adapter": source.adapter,
        "quantization": source.quantization,
        "tensor_parallel": source.tensor_parallel > 1,
        "reward_model": source.classifier,
        **{key: any(key in sampling.active_settings for sampling in samplings) for key in SAMPLING_ABILITIES},
    }
    for key, value in used.items():
        if value and key not in backend.abilities:
            raise SteinerscaleError(
                f"{source.id}: `{key}` needs the vllm engine or another that offers it, and this is {backend.name}. "
                f"Change the engine, or remove `{key}`."
            )
    if "no_temperature" not in backend.abilities and any(sampling.temperature is None for sampling in samplings):
        raise SteinerscaleError(f"{source.id}: the {backend.name} engine needs a number as `temperature`, not none.")
    if enforce_format and used["stop"]:
        raise SteinerscaleError(f"{source.id}: `stop` could cut a reply short of its enforced format. Remove one.")
    options = parse_options(backend, source.options)
    with ENGINES.blame(backend.name):
        backend.check(source, options)
    if backend.name == "server":
        from steinerscale.engines.server import check_samplings

        check_samplings(source, samplings)


def has_temperature(name: str, source: ModelSource) -> bool:
    """False for a hosted model that ignores or refuses a temperature. It is asked, and logged, without one."""
    from steinerscale.engines.server import server_options

    try:
        return name != "server" or server_options(source).provider_for(source.id).has_temperature
    except SteinerscaleError:
        return True  # `check_engine` reports bad options. A command such as `status` works in spite of them.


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
    options = parse_options(backend, source.options)
    with ENGINES.blame(backend.name):
        engine = backend.start(source, options, longest)
        if ENGINES.origin(backend.name) or "continue_replies" not in backend.abilities:
            return GuardedEngine(backend, engine)
        return engine


def device_groups(backend: EngineBackend, source: ModelSource) -> list[dict[str, str]]:
    """For each copy of the model that the node can hold, the environment variables that show it its GPUs."""
    # A simulated engine gets a worker for each listed GPU, so that a dry run rehearses the real one.
    if not (backend.loads_weights or backend.simulated):
        return [{}]
    gpus, size = visible_gpus(ask_driver=backend.loads_weights) or [], source.gpus
    if 0 < len(gpus) < size and backend.loads_weights:
        raise SteinerscaleError(f"It needs {size} GPUs, but the job sees {len(gpus)}.")
    starts = range(0, len(gpus) - size + 1, size)
    return [dict.fromkeys(_GPU_VARIABLES, ",".join(gpus[start : start + size])) for start in starts] or [{}]


def visible_gpus(*, ask_driver: bool = True) -> list[str] | None:
    """The GPUs that this process may use, or None for AMD's where no variable lists them."""
    cuda, hip = map(_gpus_listed_in, _GPU_VARIABLES)
    if cuda and hip and cuda != hip:
        raise SteinerscaleError(f"{' and '.join(_GPU_VARIABLES)} name different GPUs. Unset one of them.")
    if any(variable in os.environ for variable in _GPU_VARIABLES):
        return cuda or hip
    # Slurm sets this one for AMD's GPUs. The other two then count from 0 within it.
    count = len(_gpus_listed_in("ROCR_VISIBLE_DEVICES"))
    if not count and ask_driver and shutil.which("nvidia-smi"):
        found = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True, check=False)
        count = sum(line.startswith("GPU ") for line in found.stdout.splitlines())
    if not count and Path("/dev/kfd").exists():
        return None
    return [str(index) for index in range(count)]


def _gpus_listed_in(variable: str) -> list[str]:
    names = map(str.strip, os.environ.get(variable, "").split(","))
    return [name for name in names if name not in ("", "-1", "NoDevFiles")]
