"""Image files to the picture that an expert sees."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from aicl.errors import UnreadableImage

MAX_PIXELS = 80_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff")


def decode(content: bytes, needed_side: int) -> Image.Image:
    """Return the upright RGB picture. A large JPEG is decoded at a reduced size, no smaller than `needed_side`."""
    with _explained_faults():
        image = Image.open(BytesIO(content), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.draft(None, (2 * needed_side, 2 * needed_side))
        return _to_rgb(ImageOps.exif_transpose(image))


@contextmanager
def _explained_faults() -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        raise UnreadableImage(f"the file is not an image in a supported format ({', '.join(FORMATS)})") from None
    except Image.DecompressionBombError:
        raise UnreadableImage(f"the image has more than {MAX_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise UnreadableImage(f"the image file is damaged: {error}") from error


def suffix_of(content: bytes) -> str:
    """The usual file extension for an image file, going by its content."""
    with _explained_faults():
        kind = Image.open(BytesIO(content), formats=FORMATS).format or ""
    return ".jpg" if kind in ("JPEG", "MPO") else f".{kind.lower()}"


def anonymous_jpeg(content: bytes, longest_side: int) -> bytes:
    """Re-encode an image file from its pixels alone, so that no metadata survives."""
    picture = decode(content, longest_side)
    picture.thumbnail((longest_side, longest_side))
    picture.info.clear()
    jpeg = BytesIO()
    picture.save(jpeg, "JPEG", quality=90)
    return jpeg.getvalue()


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):
        # Pillow would clip these to 0..255, which turns a 12-bit radiograph white.
        levels = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0)
        levels = (levels - levels.min()) * (255 / (float(np.ptp(levels)) or 1))
        image = Image.fromarray(levels.round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
