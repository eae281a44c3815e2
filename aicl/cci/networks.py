"""What can be retrained: a head on frozen embeddings, or part or all of a vision model."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import torch
from safetensors.torch import load, save
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, nn
from torch.nn.functional import normalize

from aicl.encoders.backbone import Backbone
from aicl.errors import AiclError
from aicl.questions import Floats
from aicl.views import RETRAINED_VIEW

# The width of a head's output.
HEAD_WIDTH = 64
# The width of its hidden layer.
HEAD_HIDDEN = 512
# A small share, so that what the head learns soon outweighs the domain that its input gives away.
RESIDUAL_SHARE = 0.1


class Head(nn.Module):
    """A residual two-layer network on the principal components of all of an encoder's views."""

    mean: Tensor
    axes: Tensor

    def __init__(self, input_width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(input_width))
        self.register_buffer("axes", torch.zeros(input_width, HEAD_WIDTH))
        last = nn.Linear(HEAD_HIDDEN, HEAD_WIDTH)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        self.layers = nn.Sequential(nn.Linear(HEAD_WIDTH, HEAD_HIDDEN), nn.GELU(), last)

    @classmethod
    def for_images(cls, views: Mapping[str, Floats]) -> Self:
        """An untrained head, whose input is scaled to images like these. They need no labels."""
        joined = _joined(views).numpy()
        scales = [1 / (view.astype(np.float32).std(axis=0) + 1e-4) / view.shape[1] ** 0.5 for view in views.values()]
        scale = np.concatenate(scales)
        axes = randomized_svd((joined - joined.mean(axis=0)) * scale, HEAD_WIDTH, n_iter=2, random_state=0)[2]
        head = cls(joined.shape[1])
        head.mean[:] = torch.from_numpy(joined.mean(axis=0))
        head.axes[:, : len(axes)] = torch.from_numpy(scale[:, None] * axes.T)
        return head

    @classmethod
    def load(cls, safetensors: bytes) -> Self:
        weights = load(safetensors)
        head = cls(len(weights["mean"]))
        head.load_state_dict(weights)
        return head.eval()

    def weights(self) -> bytes:
        return save(self.state_dict())

    def inputs(self, views: Mapping[str, Floats]) -> Tensor:
        return normalize((_joined(views).to(self.mean.device) - self.mean) @ self.axes)

    def forward(self, inputs: Tensor) -> Tensor:
        return RESIDUAL_SHARE * inputs + self.layers(inputs)

    @torch.inference_mode()
    def embed(self, views: Mapping[str, Floats]) -> dict[str, Floats]:
        return {RETRAINED_VIEW: normalize(self(self.inputs(views))).cpu().numpy()}


class Tower(Backbone):
    """A vision model whose own weights are retrained. Its embedding is its only view."""

    @classmethod
    def load(cls, name: str, safetensors: bytes) -> Self:
        tower = cls(name)
        tower.load_state_dict(load(safetensors), strict=False)
        return tower

    def weights(self) -> bytes:
        """Only what training could change."""
        return save({name: w.detach().contiguous() for name, w in self.named_parameters() if w.requires_grad})

    def thaw(self, last_blocks: int | None) -> None:
        """Let training change that many blocks from the end, or everything if None."""
        if last_blocks and not self.blocks:
            raise AiclError(f"{self.name} has no transformer blocks. Train its head, or all of it with depth full.")
        self.requires_grad_(last_blocks is None)
        for block in self.blocks[-last_blocks:] if last_blocks else ():
            block.requires_grad_(True)

    def views(self, pixels: Tensor) -> dict[str, Tensor]:
        return {RETRAINED_VIEW: self(pixels).float()}


def _joined(views: Mapping[str, Floats]) -> Tensor:
    return torch.from_numpy(np.hstack(list(views.values()), dtype=np.float32))
