"""What an image encoder has to do."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from PIL import Image

from aicl.questions import Floats


class ImageEncoder(Protocol):
    """Several threads may call its methods at once. Its `str` says where it runs, for the status."""

    side: int
    """It needs pictures of at least this many pixels each way. Larger ones may be shrunk towards that first."""
    batch_size: int
    """How many images suit one call of `embed`. It may be given more."""

    def prepare(self, picture: Image.Image) -> Any:
        """Its input for one upright sRGB picture of any size. Keep it small: a whole batch is held in memory."""

    def embed(self, images: Sequence[Any]) -> dict[str, Floats]:
        """One or more views by name, each of unit vectors shaped (images, width). The names must not vary."""


EncoderLoader = Callable[[Sequence[str], str | None], ImageEncoder]
"""Is given the names of one or more models, each with its prefix, and the device, or None for the best there is."""
