"""Where models run, and in which precision."""

import torch

from aicl.errors import AiclError


def choose_device(name: str | None = None) -> torch.device:
    """CUDA or MPS if there is one, unless `name` says otherwise."""
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise AiclError(f"There is no device {name!r} ({error}). Choose cpu, cuda, cuda:N or mps.") from None


def fast_dtype(device: torch.device) -> torch.dtype:
    """Half precision wherever the hardware has it; emulated, it would be slower than fp32."""
    if device.type == "cpu":
        has = torch.cpu.get_capabilities()
        return torch.bfloat16 if has.get("avx512_bf16") or has.get("amx_bf16") else torch.float32
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float16


def mixed_precision(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, dtype if dtype != torch.float32 else None, enabled=dtype != torch.float32)
