"""An encoder and a selector from another package. docs/plugins.md explains them."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from aicl.questions import Floats
from aicl.selection import Round


class Histograms:
    """Each model, such as `histogram:4`, gives the shares of the image's colours at that many levels a channel."""

    side, batch_size = 32, 64

    def __init__(self, models: Sequence[str]) -> None:
        self._levels = {model: int(model.removeprefix("histogram:")) for model in models}

    def __str__(self) -> str:
        return "cpu"

    def prepare(self, picture: Image.Image) -> Floats:
        return np.asarray(picture.resize((self.side, self.side)), dtype=np.float32).reshape(-1, 3)

    def embed(self, images: Sequence[Floats]) -> dict[str, Floats]:
        return {
            model: np.stack([_histogram(pixels, levels) for pixels in images]) for model, levels in self._levels.items()
        }


def _histogram(pixels: Floats, levels: int) -> Floats:
    counts, _ = np.histogramdd(pixels, levels, [(0, 256)] * 3)
    # The square roots of shares that add up to 1 make a unit vector.
    return np.sqrt(counts.ravel() / len(pixels))


def load_histograms(models: Sequence[str], _device: str | None) -> Histograms:
    return Histograms(models)


def farthest_first(now: Round) -> list[int]:
    """The image that is least like any example or pick."""
    if not len(now.taken):
        return [now.free[0]]
    return [now.free[now.vote.pool.resemblance(now.free, now.taken).argmin()]]
