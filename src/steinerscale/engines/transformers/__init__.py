"""The transformers engine's backend and options. Importing this loads no model library."""

from types import MappingProxyType
from typing import Literal

from pydantic import Field

from steinerscale.engines.base import ENGINES, Engine, ModelSource
from steinerscale.engines.local import LocalBackend
from steinerscale.engines.options import EngineOptions


class TransformersOptions(EngineOptions):
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    """`cpu`, `mps`, `cuda` or `cuda:N`."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """On a GPU, `auto` is the model's own. For a CPU, see [engines](engines.md#transformers)."""
    batch_size: int = Field(64, ge=1, le=4096)
    """Replies written at once."""
    cache_gb: float = Field(4, gt=0)
    """No more replies join a batch beyond this much attention cache."""
    trust_remote_code: bool = False
    """Run Python code that comes with the model."""


@ENGINES.register
class TransformersBackend(LocalBackend):
    name = "transformers"
    Options = TransformersOptions
    libraries = ("torch", "transformers", "llguidance")
    environment = MappingProxyType(
        {
            # By default torch's threads spin while they wait, and so can take the core from the one they wait for.
            "OMP_WAIT_POLICY": "PASSIVE",
            # In bfloat16 on a CPU, oneDNN keeps a kernel for each shape of batch. Its default of 1,024 takes gigabytes.
            "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
            "LRU_CACHE_CAPACITY": "64",
        }
    )

    def start(self, source: ModelSource, options: TransformersOptions, longest: int) -> Engine:
        from steinerscale.engines.transformers.engine import TransformersEngine

        return TransformersEngine(source, options)
