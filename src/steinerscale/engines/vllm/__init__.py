"""The vLLM engine's options and abilities, and what it refuses before loading. Importing this loads no vLLM."""

import subprocess
import sys
from difflib import get_close_matches
from functools import cache
from typing import Any

from pydantic import ConfigDict, PositiveInt

from steinerscale.engines.base import ENGINES, Engine, ModelSource
from steinerscale.engines.local.backend import LocalBackend
from steinerscale.engines.local.libraries import silence_libraries
from steinerscale.engines.options import EngineOptions
from steinerscale.errors import SteinerscaleError

_PRINT_ARGUMENTS = "import dataclasses, vllm; print('\\n', *(f.name for f in dataclasses.fields(vllm.EngineArgs)))"


class VllmOptions(EngineOptions):
    """vLLM's engine arguments. The usual ones are named here, so that checking them needs no import of vLLM."""

    model_config = ConfigDict(extra="allow")

    max_model_len: PositiveInt = 1
    pipeline_parallel_size: PositiveInt = 1
    prefill_context_parallel_size: PositiveInt = 1
    # vLLM checks the values of these, and has their defaults.
    dtype: Any = None
    enable_chunked_prefill: Any = None
    enable_prefix_caching: Any = None
    enforce_eager: Any = None
    gpu_memory_utilization: Any = None
    kv_cache_dtype: Any = None
    kv_cache_memory_bytes: Any = None
    language_model_only: Any = None
    load_format: Any = None
    max_lora_rank: Any = None
    max_num_batched_tokens: Any = None
    max_num_seqs: Any = None
    prefix_cache_retention_interval: Any = None
    prefix_match_unit: Any = None
    reasoning_parser: Any = None
    structured_outputs_config: Any = None
    trust_remote_code: Any = None
    watermark: Any = None


@ENGINES.register
class VllmBackend(LocalBackend):
    name = "vllm"
    Options = VllmOptions
    libraries = ("vllm",)
    abilities = (*LocalBackend.abilities, "quantization", "tensor_parallel")

    def check(self, source: ModelSource, options: VllmOptions) -> None:
        super().check(source, options)
        for name in options.model_extra or ():
            if engine_arguments() and name not in engine_arguments():
                close = get_close_matches(name, engine_arguments(), n=1)
                hint = f"Did you mean '{close[0]}'?" if close else "Its options are vLLM's engine arguments."
                raise SteinerscaleError(f"The vllm engine has no option '{name}'. {hint}")

    def start(self, source: ModelSource, options: VllmOptions, longest: int) -> Engine:
        from steinerscale.engines.vllm.engine import VllmEngine

        return VllmEngine(source, longest)


@cache
def engine_arguments() -> list[str]:
    """The arguments of the installed vLLM. Empty where it does not import, as on some login nodes."""
    silence_libraries()
    done = subprocess.run([sys.executable, "-P", "-c", _PRINT_ARGUMENTS], capture_output=True, text=True, check=False)
    return next((line.split() for line in done.stdout.splitlines() if " max_model_len " in line), [])
