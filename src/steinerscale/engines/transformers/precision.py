"""Number formats on a CPU: which one `dtype: auto` takes, and how one that the CPU lacks still runs at full speed."""

from functools import partial
from typing import Any

import torch
from torch.nn.functional import linear

from steinerscale.engines.base import ModelSource

_BLOCK_SIZE = 2**21  # weights that are converted at once, few enough to stay in the CPU's cache
_FEWEST_TOKENS = 8  # With fewer, converting the weights takes longer than it saves.


def auto_dtype(source: ModelSource, config: Any) -> str:
    """What `dtype: auto` stands for on a CPU."""
    if source.logged_dtype:
        return source.logged_dtype
    stored_in_bfloat16 = torch.bfloat16 in (config.dtype, config.get_text_config().dtype)
    return "bfloat16" if stored_in_bfloat16 and torch.cpu._is_avx512_bf16_supported() else "float32"


def speed_up_16_bits(model: Any) -> None:
    """Have a 16-bit model multiply in float32, except in bfloat16 on AVX-512 BF16. torch's emulation is far slower.

    The precision stays the same: 16-bit hardware also sums exact products in float32, and rounds the result once.
    """
    is_native = model.dtype == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported()
    if model.dtype == torch.float32 or is_native:
        return
    for layer in model.modules():
        if type(layer) is torch.nn.Linear:  # A subclass may compute something else.
            layer.forward = partial(_linear_in_float32, layer)


def _linear_in_float32(layer: Any, inputs: Any) -> Any:
    if inputs.numel() < _FEWEST_TOKENS * layer.in_features:
        return linear(inputs, layer.weight, layer.bias)
    outputs = inputs.new_empty(*inputs.shape[:-1], layer.out_features)
    inputs = inputs.float()
    rows = _BLOCK_SIZE // layer.in_features
    for start in range(0, layer.out_features, rows):
        block = slice(start, start + rows)
        bias = None if layer.bias is None else layer.bias[block].float()
        outputs[..., block] = linear(inputs, layer.weight[block].float(), bias)
    return outputs
