"""The vLLM engine's backend: its options, our defaults for them, and what vLLM needs of the machine.

`engine.py` runs in the worker, and `host.py` in a process that holds vLLM. Importing this loads no vLLM.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import fields
from difflib import get_close_matches
from functools import cache
from importlib.util import find_spec
from typing import Any

from pydantic import ConfigDict, PositiveInt

from steinerscale.engines.base import ENGINES, Engine, ModelSource
from steinerscale.engines.local import LocalBackend
from steinerscale.engines.local.hub import Adapter, silence_libraries
from steinerscale.engines.options import EngineOptions
from steinerscale.errors import SteinerscaleError

USUAL_ARGUMENTS = {
    *("dtype", "enable_chunked_prefill", "enable_prefix_caching", "enforce_eager", "gpu_memory_utilization"),
    *("kv_cache_dtype", "kv_cache_memory_bytes", "language_model_only", "load_format", "max_lora_rank"),
    *("max_num_batched_tokens", "max_num_seqs", "prefix_cache_retention_interval", "prefix_match_unit"),
    *("reasoning_parser", "structured_outputs_config", "trust_remote_code", "watermark"),
}
"""The names that are accepted without importing vLLM, which is slow."""
_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


class VllmOptions(EngineOptions):
    """vLLM's engine arguments. It checks their values itself, except for these, which we compute with."""

    model_config = ConfigDict(extra="allow")

    max_model_len: PositiveInt = 1
    pipeline_parallel_size: PositiveInt = 1
    prefill_context_parallel_size: PositiveInt = 1


@ENGINES.register
class VllmBackend(LocalBackend):
    name = "vllm"
    Options = VllmOptions
    libraries = ("vllm",)
    abilities = (*LocalBackend.abilities, "quantization", "tensor_parallel")

    def check(self, source: ModelSource, options: VllmOptions) -> None:
        super().check(source, options)
        for name in sorted(set(options.model_extra or ()) - USUAL_ARGUMENTS):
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
    code = "import dataclasses, vllm; print('\\n', *(f.name for f in dataclasses.fields(vllm.EngineArgs)))"
    done = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True, check=False)
    return next((line.split() for line in done.stdout.splitlines() if " max_model_len " in line), [])


def with_defaults(arguments: Mapping[str, Any], adapter: Adapter | None, cpu_dtype: str | None) -> dict[str, Any]:
    """The arguments for `vllm.LLM`: those given, on top of our defaults. `cpu_dtype` is None on a GPU."""
    from vllm import EngineArgs

    defaults: dict[str, Any] = {
        "generation_config": "vllm",
        "use_tqdm_on_load": False,
        # By default a sliding window or a recurrent state is kept only where a prompt ends, so a team's second member
        # would compute the transcript again.
        "prefix_cache_retention_interval": None,
        # No study shows an image, so the memory of a multimodal model's other parts goes to the cache.
        "language_model_only": True,
        # Without room to grow in, a long reply is admitted to a full cache, pre-empted at once and computed again.
        "watermark": 0.03,
    }
    if arguments.get("runner") != "pooling":  # vLLM knows which reward models can have it.
        defaults["enable_prefix_caching"] = True
    if cpu_dtype:  # Seeded batches crash with chunked prefill on a CPU.
        defaults |= {"dtype": cpu_dtype, "enforce_eager": True, "enable_chunked_prefill": False}
    if adapter:
        defaults |= adapter_arguments(adapter)
    described = EngineArgs(**{**defaults, **arguments})
    if not cpu_dtype and described.enable_prefix_caching and described.create_model_config().is_hybrid:
        # A hybrid model's cache blocks have over 500 tokens, and each member would compute the last one again.
        defaults["prefix_match_unit"] = 16
    return {**defaults, **arguments}


def correction(output: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The default to change after a start that failed with this output. An argument that was given never changes."""
    most_sequences = re.search(r"lower max_num_seqs to at most ([1-9]\d*)", output)
    if most_sequences and "max_num_seqs" not in arguments:
        return {"max_num_seqs": int(most_sequences[1])}
    refuses_unit = re.search(r"Invalid prefix_match_unit|does not support [^\n]*--prefix-match-unit", output)
    if refuses_unit and "prefix_match_unit" not in arguments:
        return {"prefix_match_unit": None}
    return {}


def adapter_arguments(adapter: Adapter) -> dict[str, Any]:
    """The arguments with which vLLM applies all of the adapter. One that it would apply in part is refused."""
    from vllm import EngineArgs
    from vllm.lora.peft_helper import PEFTHelper

    # vLLM drops every other key of `adapter_config.json` without a word.
    if ignored := sorted(adapter.uncommon_settings - {field.name for field in fields(PEFTHelper)}):
        raise SteinerscaleError(
            f"The adapter {adapter.name} uses `{ignored[0]}`, which this release of vLLM would ignore. Merge the "
            "adapter into its model, or use the transformers engine."
        )
    rank = next((rank for rank in _LORA_RANKS if rank >= adapter.rank), adapter.rank)
    # A release that has this switch skips the adapter's `lm_head` and embeddings without it.
    switch = {field.name: True for field in fields(EngineArgs) if field.name == "enable_lora_embedding_modules"}
    return {"enable_lora": True, "max_lora_rank": rank, **switch}


def check_triton_can_compile() -> None:
    """Triton builds a C module at its first kernel, which is minutes into loading. This looks where it will look."""
    if not find_spec("triton"):
        return
    named = os.environ.get("CC")
    compiler = shutil.which(named) if named else shutil.which("gcc") or shutil.which("clang")
    if not compiler:
        problem = f"CC names '{named}', which is no program here" if named else "this machine has no gcc or clang"
        raise SteinerscaleError(
            f"Its Triton kernels need a C compiler, and {problem}. Install gcc, or put `module load gcc` in "
            "`slurm.setup`, or set CC to a compiler."
        )
    headers = sysconfig.get_path("include", "posix_prefix")
    command = [compiler, "-E", "-x", "c", f"-I{headers}", "-"]
    trial = subprocess.run(command, input=b"#include <Python.h>\n", capture_output=True, check=False)
    if trial.returncode:
        complaint = trial.stderr.decode(errors="replace").partition("\n")[0]
        raise SteinerscaleError(
            f"Its Triton kernels need Python's C headers, and {compiler} cannot read Python.h in {headers} "
            f"({complaint}). Install python{sysconfig.get_python_version()}-dev (-devel on Red Hat), or use a Python "
            "from conda or uv, which has them."
        )
