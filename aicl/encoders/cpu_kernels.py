"""Faster stand-ins for the two operations that a transformer spends its time in on a processor."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

# Attention is computed for this many images at a time.
IMAGES_PER_ATTENTION = 4


class CpuKernels(TorchFunctionMode):
    """Within its block, for models whose weights no longer change. It needs no knowledge of their modules."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype
        self._packed: dict[tuple[int, torch.Size], tuple[Tensor, Tensor]] = {}

    @staticmethod
    def suit(device: torch.device, dtype: torch.dtype) -> bool:
        """In fp32, torch's own kernels are the faster."""
        return device.type == "cpu" and dtype == torch.bfloat16 and torch.backends.mkldnn.is_available()

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is functional.linear and args[0].ndim == 3:
            return self._linear(*args, **kwargs)
        if func is functional.scaled_dot_product_attention and len(args) == 3:
            others = (value for name, value in kwargs.items() if name != "scale")
            if not any(isinstance(value, Tensor) or value for value in others):
                return _attention(args[0], args[1], args[2], kwargs.get("scale"))
        return func(*args, **kwargs)

    def _linear(self, tokens: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        """By oneDNN, with the weights laid out for it once."""
        if (key := (weight.data_ptr(), weight.shape)) not in self._packed:
            # The weight is kept too, so that its address cannot come to be another's.
            self._packed[key] = weight, torch.ops.mkldnn._reorder_linear_weight(weight.to(self._dtype))
        bias = None if bias is None else bias.to(self._dtype)
        return torch.ops.mkldnn._linear_pointwise(tokens.to(self._dtype), self._packed[key][1], bias, "none", [], "")


def _attention(queries: Tensor, keys: Tensor, values: Tensor, scale: float | None) -> Tensor:
    """Plain matrix products use the processor's bf16 instructions, which torch's fused attention needs AMX for."""
    queries = queries * (scale or queries.shape[-1] ** -0.5)
    parts = zip(*(tensor.split(IMAGES_PER_ATTENTION) for tensor in (queries, keys, values)), strict=True)
    return torch.cat([(q @ k.mT).softmax(dim=-1) @ v for q, k, v in parts])
