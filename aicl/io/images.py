"""Image files to the picture that an expert sees."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from io import BytesIO

import numpy as np
from PIL import Image, ImageChops, ImageCms, ImageOps, UnidentifiedImageError

from aicl.errors import ImageUnavailable, UnreadableImage
from aicl.io.dicom import is_dicom, read_dicom
from aicl.io.levels import stretched
from aicl.io.tiff import is_tiff, read_scientific_tiff

# Larger images are refused.
MAX_PIXELS = 80_000_000
# Decoding takes up to about 8 bytes a pixel, so images larger than this are decoded one at a time.
LARGE_PIXELS = 8_000_000
# The others are decoded this many at a time, however many threads there are.
SMALL_AT_ONCE = 8
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF")
# A picture is shrunk by whole factors only down to this many times the size needed, or it would alias.
HEADROOM = 2

# glibc keeps freed blocks of up to 32 MB for the thread that used them, and gives larger ones back at once.
Image.core.set_block_size(64 * 2**20)  # type: ignore[attr-defined]
_LARGE_TURN = threading.Lock()
_SMALL_TURNS = threading.Semaphore(SMALL_AT_ONCE)


def decode(content: bytes, needed_side: int) -> Image.Image:
    """Return the upright sRGB picture. A large one comes at a reduced size, no smaller than `needed_side`."""
    least = HEADROOM * needed_side
    with _explained_faults(), ExitStack() as turn:
        image = _loaded(content, least, lambda pixels: turn.enter_context(_room_for(pixels)))
        # Browsers ignore a WebP file's orientation.
        if image.format != "WEBP":
            ImageOps.exif_transpose(image, in_place=True)
        profile, image = image.info.get("icc_profile"), _in_eight_bits(image)
        if (factor := min(image.size) // least) > 1:
            image = image.reduce(factor)
        if image.mode == "RGBA":
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
        if profile:
            # Browsers pass over a profile that is damaged or does not fit, too.
            with suppress(ImageCms.PyCMSError):
                srgb = ImageCms.createProfile("sRGB")
                image = ImageCms.profileToProfile(image, BytesIO(profile), srgb, outputMode="RGB") or image
        return image if image.mode == "RGB" else image.convert("RGB")


def suffix_of(content: bytes) -> str:
    """The usual file extension for an image file, going by its content."""
    if not browsers_show(content):
        return ".dcm" if is_dicom(content) else ".tiff"
    with _explained_faults():
        kind = _open(content).format or ""
    return ".jpg" if kind in ("JPEG", "MPO") else f".{kind.lower()}"


def browsers_show(content: bytes) -> bool:
    return not (is_dicom(content) or is_tiff(content))


def verify(content: bytes, needed_side: int) -> None:
    """Raise UnreadableImage unless the whole file decodes."""
    decode(content, needed_side)


def png_of(content: bytes, needed_side: int) -> bytes:
    """The picture that `decode` gives, as a file that browsers show, with no metadata."""
    picture, png = decode(content, needed_side), BytesIO()
    red = picture.getchannel("R")
    is_grey = not any(ImageChops.difference(red, picture.getchannel(band)).getbbox() for band in "GB")
    picture = red if is_grey else picture
    picture.info.clear()
    picture.save(png, "PNG", compress_level=3)
    return png.getvalue()


def anonymous_jpeg(content: bytes, longest_side: int) -> bytes:
    """Re-encode an image file from its pixels alone, so that no metadata survives."""
    jpeg = BytesIO()
    # Colour keeps its full resolution, which small stained structures need. LMMs charge by pixels, not bytes.
    shrunk(decode(content, longest_side), longest_side).save(jpeg, "JPEG", quality=90, subsampling="4:4:4")
    return jpeg.getvalue()


def shrunk(picture: Image.Image, longest_side: int) -> Image.Image:
    """A copy with no metadata. A small picture keeps its size."""
    # Pillow's `thumbnail` can round a strip's short side to nothing, and keeps the file's own reader.
    scale = min(longest_side / max(picture.size), 1)
    width, height = (max(round(side * scale), 1) for side in picture.size)
    picture = picture.resize((width, height), reducing_gap=HEADROOM)
    picture.info.clear()
    return picture


def _loaded(content: bytes, least_side: int, before_decoding: Callable[[int], object]) -> Image.Image:
    if is_dicom(content):
        return read_dicom(content, before_decoding)
    if is_tiff(content) and (scientific := read_scientific_tiff(content, before_decoding)):
        return scientific
    (image := _open(content)).draft(None, (least_side, least_side))
    before_decoding(image.width * image.height)
    image.load()
    return image


def _open(content: bytes) -> Image.Image:
    image = Image.open(BytesIO(content), formats=FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    return image


def _room_for(pixels: int) -> AbstractContextManager[object]:
    if pixels > MAX_PIXELS:
        raise Image.DecompressionBombError
    return _LARGE_TURN if pixels > LARGE_PIXELS else _SMALL_TURNS


@contextmanager
def _explained_faults() -> Iterator[None]:
    try:
        yield
    except UnreadableImage:
        raise
    except UnidentifiedImageError:
        raise UnreadableImage(f"the file is not an image in a supported format ({', '.join(FORMATS)}, DICOM)") from None
    except Image.DecompressionBombError:
        raise UnreadableImage(f"the image has more than {MAX_PIXELS:,} pixels") from None
    except Exception as error:
        # Pillow's codecs report a failed allocation as an OSError.
        if isinstance(error, MemoryError) or "out of memory" in str(error):
            raise ImageUnavailable("there was not enough memory to decode the image") from None
        # Decoders raise nearly any kind on a damaged file, and one file must not stop the others.
        raise UnreadableImage(f"the image file is damaged: {str(error)[:200] or type(error).__name__}") from error


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """In a mode that can be averaged: L, RGB, RGBA or CMYK."""
    if image.mode == "F" or image.mode.startswith("I"):
        # Pillow would clip these to 0..255, which turns a 12-bit radiograph white.
        return Image.fromarray(stretched(np.array(image, dtype=np.float32)))
    wanted = "RGBA" if image.has_transparency_data else {"1": "L", "L": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    return image if image.mode == wanted else image.convert(wanted)
