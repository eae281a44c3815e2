"""One pretrained vision model, from open_clip or timm, behind one interface."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np
import open_clip
import timm
import torch
from huggingface_hub import constants as hub
from PIL import Image
from timm.data.config import resolve_model_data_config
from timm.models import Eva, VisionTransformer
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from aicl.encoders.presets import with_side
from aicl.errors import AiclError

# Transformers trained at a larger size, such as DINOv2 at 518 px, are run at this one.
MAX_TIMM_SIDE = 224
# The spread of the weights that favour the picture's centre, as a share of half its side.
CENTRE_WIDTH = 0.35
# Texture shows in the early blocks and meaning in the late ones. Keys are quarters of the depth.
SUMMARIES = {1: ("spread",), 2: ("mean", "spread"), 3: ("class", "mean", "spread"), 4: ("centre",)}

# The hub's HTTP client fails on a time-out of weeks, which is how some machines say "never".
hub.HF_HUB_ETAG_TIMEOUT = min(hub.HF_HUB_ETAG_TIMEOUT, 24 * 3600)

# Several threads run one model at once.
_SUMMARIES_OF_THIS_PASS: ContextVar[dict[str, Tensor] | None] = ContextVar("summaries", default=None)


class Backbone(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, name: str, pretrained: bool = True) -> None:
        super().__init__()
        self.name = name
        source, side = with_side(name)
        library, _, model = source.partition(":")
        with explained_loading(name):
            self.model, config = (_timm if library == "timm" else _open_clip_tower)(model, pretrained, side)
        self.side: int = config["side"]
        for statistic in ("mean", "std"):
            self.register_buffer(statistic, 255 * torch.tensor(config[statistic]).view(3, 1, 1), persistent=False)
        blocks = self.blocks
        for quarter in SUMMARIES if len(blocks) >= 4 else ():
            blocks[len(blocks) * quarter // 4 - 1].register_forward_hook(partial(_summarise, name, quarter))
        self.eval()

    @property
    def blocks(self) -> Sequence[nn.Module]:
        """The transformer blocks; none for another kind of network."""
        trunk: Any = getattr(self.model, "trunk", self.model)
        if isinstance(trunk, VisionTransformer | Eva):
            return list(trunk.blocks)
        return list(trunk.transformer.resblocks) if hasattr(trunk, "transformer") else []

    def keep_patches_exact(self, device: torch.device) -> None:
        """Exempt a transformer's first layer from half precision. It is cheap, and most of the error arises there."""
        if self.blocks and (patches := next((m for m in self.modules() if isinstance(m, nn.Conv2d)), None)):
            patches.forward = torch.autocast(device.type, enabled=False)(patches.forward)  # type: ignore[method-assign]

    def forward(self, pixels: Tensor) -> Tensor:
        """The model's own embedding of uint8 pixels, shaped (images, side, side, 3)."""
        return self.model((pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std)

    def views(self, pixels: Tensor) -> dict[str, Tensor]:
        """The embedding, and summaries of the tokens at several depths, all from one pass."""
        summaries: dict[str, Tensor] = {}
        token = _SUMMARIES_OF_THIS_PASS.set(summaries)
        try:
            return {self.name: self(pixels).float(), **summaries}
        finally:
            _SUMMARIES_OF_THIS_PASS.reset(token)


def square_pixels(picture: Image.Image, side: int) -> Tensor:
    """Squeezed, not cropped, so that the model sees all that the expert sees."""
    # Pillow's bicubic filter, several times as fast.
    pixels = torch.from_numpy(np.array(picture)).permute(2, 0, 1)[None]
    return (
        nn.functional.interpolate(pixels, (side, side), mode="bicubic", antialias=True)[0].permute(1, 2, 0).contiguous()
    )


@contextmanager
def explained_loading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:300]
        raise AiclError(
            f"Cannot load the model {name} ({cause}). Check its name; on first use it is downloaded from "
            "huggingface.co, which must be reachable."
        ) from error


def open_clip_model(model: str, pretrained: bool = True, side: int | None = None) -> Any:
    with _WithoutRandomWeights() if pretrained else nullcontext():
        if model.startswith(("hf-hub:", "local-dir:")):
            return open_clip.create_model(model, require_pretrained=True, force_image_size=side)
        architecture, _, weights = model.partition("/")
        return open_clip.create_model(
            architecture, weights if pretrained else None, require_pretrained=pretrained, force_image_size=side
        )


class _WithoutRandomWeights(TorchFunctionMode):
    """Drawing the weights that a checkpoint then replaces would take most of the time of loading it."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (nn.init.normal_, nn.init.kaiming_uniform_, Tensor.uniform_):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **(kwargs or {}))


def _open_clip_tower(model: str, pretrained: bool, side: int | None) -> tuple[nn.Module, dict[str, Any]]:
    tower = open_clip_model(model, pretrained, side).visual
    return tower, {**tower.preprocess_cfg, "side": int(np.max(tower.preprocess_cfg["size"]))}


def _timm(model: str, pretrained: bool, side: int | None) -> tuple[nn.Module, dict[str, Any]]:
    network = timm.create_model(model, pretrained=pretrained, num_classes=0)
    config = resolve_model_data_config(network)
    usual = config["input_size"][-1]
    if not isinstance(network, VisionTransformer):
        return network, {**config, "side": side or usual}
    if (wanted := side or min(usual, MAX_TIMM_SIDE)) != usual:
        network.set_input_size((wanted, wanted))
    return network, {**config, "side": wanted}


def _summarise(model: str, quarter: int, _block: nn.Module, _inputs: object, tokens: Tensor) -> None:
    if (summaries := _SUMMARIES_OF_THIS_PASS.get()) is not None:
        summaries.update({f"{model} {quarter}/4 {kind}": _summary(kind, tokens) for kind in SUMMARIES[quarter]})


def _summary(kind: str, tokens: Tensor) -> Tensor:
    """`tokens` is (images, tokens, width): any class and register tokens, then a square grid of patches."""
    if kind == "class":
        return tokens[:, 0].float()
    side = math.isqrt(tokens.shape[1])
    patches = tokens[:, -side * side :].float()
    if kind == "centre":
        bell = torch.exp(
            -(((torch.arange(side, device=tokens.device) + 0.5) * 2 / side - 1) ** 2) / 2 / CENTRE_WIDTH**2
        )
        return (patches * torch.outer(bell, bell).view(-1, 1)).sum(dim=1) / bell.sum() ** 2
    mean = patches.mean(dim=1)
    return mean if kind == "mean" else (patches - mean[:, None]).square_().mean(dim=1).sqrt()
