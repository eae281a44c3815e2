"""A transformer's matrix products in 8-bit integers, for processors that have no bf16."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

# Weights get 7 bits, since AVX2 adds up pairs of products in 16.
LARGEST_WEIGHT = 63
# Inputs get 8 bits, without a sign, so this stands for 0.
INPUT_ZERO = 128


class Int8Kernels(TorchFunctionMode):
    """Within its block, for models whose weights no longer change.

    Each token has a scale of its own, so an image's vectors do not depend on the others in its batch.
    """

    def __init__(self) -> None:
        super().__init__()
        self._packed: dict[tuple[int, torch.Size], tuple[Tensor, Tensor, Tensor]] = {}

    @staticmethod
    def suit(device: torch.device, dtype: torch.dtype) -> bool:
        """Where there is bf16, that is as fast and more exact."""
        return device.type == "cpu" and dtype == torch.float32 and bool(torch.cpu.get_capabilities().get("avx2"))

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_on_tokens = func is functional.linear and args[0].ndim == 3
        return (self._linear if is_on_tokens else func)(*args, **(kwargs or {}))

    def _linear(self, tokens: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if (key := (weight.data_ptr(), weight.shape)) not in self._packed:
            steps = _steps(weight, LARGEST_WEIGHT)
            rounded = torch.ops.onednn.qlinear_prepack((weight / steps).round().to(torch.int8), None)
            # The weight is kept too, so that its address cannot come to be another's.
            self._packed[key] = weight, rounded, steps.flatten()
        _, rounded, weight_steps = self._packed[key]
        token_steps, weight_zeros = _steps(tokens, INPUT_ZERO - 1), torch.zeros(len(weight), dtype=torch.long)
        levels = torch.addcdiv(torch.tensor(INPUT_ZERO + 0.5), tokens, token_steps).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, INPUT_ZERO, rounded, weight_steps, weight_zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(torch.tensor(0.0) if bias is None else bias, products, token_steps, out=products)


def _steps(values: Tensor, largest: int) -> Tensor:
    """For each row, the value that one integer stands for."""
    return torch.maximum(values.amax(dim=-1, keepdim=True), -values.amin(dim=-1, keepdim=True)) / largest + 1e-12
