"""From an encoder's models to one loaded encoder."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from PIL import Image

from aicl import plugins
from aicl.encoders.interface import ImageEncoder
from aicl.encoders.presets import EncoderSpec, prefix_of
from aicl.questions import Floats


def load_encoder(spec: EncoderSpec, device: str | None = None) -> ImageEncoder:
    """Models that follow each other and have one loader are loaded together, which lets them share work."""
    runs = groupby(spec.models, lambda model: plugins.load(plugins.ENCODERS, prefix_of(model)))
    parts = [loader(list(models), device) for loader, models in runs]
    return parts[0] if len(parts) == 1 else CombinedEncoder(parts)


class CombinedEncoder:
    """The views of several encoders, side by side."""

    def __init__(self, parts: Sequence[ImageEncoder]) -> None:
        self._parts = parts
        self.side, self.batch_size = max(part.side for part in parts), min(part.batch_size for part in parts)

    def __str__(self) -> str:
        return " and ".join(dict.fromkeys(map(str, self._parts)))

    def prepare(self, picture: Image.Image) -> list[Any]:
        return [part.prepare(picture) for part in self._parts]

    def embed(self, images: Sequence[list[Any]]) -> dict[str, Floats]:
        inputs = zip(self._parts, zip(*images, strict=True), strict=True)
        return {name: view for part, own in inputs for name, view in part.embed(own).items()}
