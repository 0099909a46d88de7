"""Finding a node's GPUs, and sharing them out among the workers of one model."""

import os
import shutil
import subprocess
from pathlib import Path

from steinerscale.engines.base import EngineBackend, ModelSource
from steinerscale.errors import SteinerscaleError

# AMD's runtime reads both, and vLLM refuses to start there if they differ.
_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")


def visible_gpus(*, ask_driver: bool = True) -> list[str] | None:
    """The GPUs that this process may use, or None for AMD's where no variable lists them."""
    cuda, hip = map(_listed, _VARIABLES)
    if cuda and hip and cuda != hip:
        raise SteinerscaleError(f"{' and '.join(_VARIABLES)} name different GPUs. Unset one of them.")
    if any(variable in os.environ for variable in _VARIABLES):
        return cuda or hip
    # Slurm sets this one for AMD's GPUs. The other two then count from 0 within it.
    count = len(_listed("ROCR_VISIBLE_DEVICES"))
    if not count and ask_driver and shutil.which("nvidia-smi"):
        found = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True, check=False)
        count = sum(line.startswith("GPU ") for line in found.stdout.splitlines())
    if not count and Path("/dev/kfd").exists():
        return None
    return [str(index) for index in range(count)]


def device_groups(backend: EngineBackend, source: ModelSource) -> list[dict[str, str]]:
    """For each copy of the model that the node can hold, the environment variables that show it its GPUs."""
    # A simulated engine gets a worker for each listed GPU, so that a dry run rehearses the real one.
    if not (backend.loads_weights or backend.simulated):
        return [{}]
    devices, size = visible_gpus(ask_driver=backend.loads_weights) or [], source.gpus
    if 0 < len(devices) < size and backend.loads_weights:
        raise SteinerscaleError(f"It needs {size} GPUs, but the job sees {len(devices)}.")
    starts = range(0, len(devices) - size + 1, size)
    return [dict.fromkeys(_VARIABLES, ",".join(devices[start : start + size])) for start in starts] or [{}]


def _listed(variable: str) -> list[str]:
    names = map(str.strip, os.environ.get(variable, "").split(","))
    return [name for name in names if name not in ("", "-1", "NoDevFiles")]
