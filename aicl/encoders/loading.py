"""From an encoder's models to one loaded encoder. Each kind imports its library only when it is first asked for."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from PIL import Image

from aicl import plugins
from aicl.encoders.interface import ImageEncoder
from aicl.encoders.presets import EncoderSpec, prefix_of
from aicl.questions import Floats

if TYPE_CHECKING:
    from aicl.cci.networks import Head
    from aicl.encoders.encoder import TextEncoder


def load_encoder(spec: EncoderSpec, device: str | None = None) -> ImageEncoder:
    """Models that follow each other and have one loader are loaded together, which lets them share work."""
    runs = groupby(spec.models, lambda model: plugins.load(plugins.ENCODERS, prefix_of(model)))
    parts = [loader(list(models), device) for loader, models in runs]
    return parts[0] if len(parts) == 1 else CombinedEncoder(parts)


def load_text_encoder(model: str, device: str | None = None) -> TextEncoder:
    with plugins.IMPORTING:
        from aicl.encoders.encoder import TextEncoder
    return TextEncoder(model, device)


def load_head(weights: bytes) -> Head:
    with plugins.IMPORTING:
        from aicl.cci.networks import Head
    return Head.load(weights)


def load_tower(base: EncoderSpec, weights: bytes, device: str | None = None) -> ImageEncoder:
    """The encoder's first model, with the weights that retraining has changed."""
    with plugins.IMPORTING:
        from aicl.cci.networks import Tower
        from aicl.encoders.encoder import Encoder
    return Encoder([Tower.load(base.models[0], weights)], device)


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
