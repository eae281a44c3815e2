"""Where models run, and in which precision."""

import logging
import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path

import torch

from aicl.errors import AiclError

log = logging.getLogger(__name__)

# It exists where NVIDIA's driver is loaded.
NVIDIA_DRIVER = Path("/dev/nvidiactl")

_METAL_TURN = threading.RLock()


def choose_device(name: str | None = None) -> torch.device:
    """CUDA or MPS if there is one that works, unless `name` says otherwise."""
    if name is None:
        gpu = None if gpu_trouble() else torch.accelerator.current_accelerator(check_available=True)
        return gpu or torch.device("cpu")
    try:
        return _tried(name)
    except (RuntimeError, AssertionError) as error:
        raise AiclError(
            f"The device {name!r} cannot be used ({_first_line(error)}). Choose cpu, cuda, cuda:N or mps."
        ) from None


@cache
def gpu_trouble() -> str | None:
    """Why this machine's NVIDIA card is not used, with the fix. None if it works, or if there is none."""
    if not (torch.version.cuda and NVIDIA_DRIVER.exists()):
        return None
    try:
        _tried("cuda")
    except RuntimeError as error:
        # A card that is merely full may have room later.
        if is_out_of_memory(error):
            return None
        trouble = (
            f"The GPU cannot be used ({_first_line(error)}), so the processor is. This PyTorch needs a card and a "
            f"driver for CUDA {torch.version.cuda}. Update the driver, or get a build for your card from pytorch.org."
        )
        log.warning("%s", trouble)
        return trouble
    return None


def one_at_a_time(device: torch.device) -> AbstractContextManager[object]:
    """Metal aborts the process when two threads run operations at once."""
    return _METAL_TURN if device.type == "mps" else nullcontext()


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's allocator raises an exception of its own."""
    phrases = ("out of memory", "can't allocate memory")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(phrase in str(error) for phrase in phrases)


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


def _tried(name: str) -> torch.device:
    """A card that is too old holds tensors, and fails only when it has to compute."""
    with one_at_a_time(torch.device(name)):
        (ones := torch.ones(1, device=name)).add(1).item()
    return ones.device


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]
