"""The first page of a TIFF file with more than 8 bits, extra bands, a no-data value or a rare compression."""

from collections.abc import Callable
from io import BytesIO

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from aicl.io.levels import scaled, value_range

# Colour is taken to have the least of these depths that holds its values, since files store them all in 16 bits.
COLOUR_DEPTHS = (8, 12, 14, 16)
# For the limit on an image's size, this many bytes of its bands count as a pixel.
BYTES_PER_PIXEL = 8
# Pillow cannot decode these, which slide scanners and GDAL write.
RARE_COMPRESSIONS = ("WEBP", "JPEGXL", "JPEG2000", "APERIO_JP2000", "LERC")


def is_tiff(content: bytes) -> bool:
    return content.startswith(tuple(TiffImagePlugin.PREFIXES))


def read_scientific_tiff(content: bytes, before_decoding: Callable[[int], object]) -> Image.Image | None:
    """None for an ordinary one. Of several bands, the first three are red, green and blue.

    `before_decoding` is given the number of pixels.
    """
    with TiffFile(BytesIO(content)) as file:
        if not _is_scientific(page := file.pages.first):
            return None
        before_decoding(max(page.size // page.samplesperpixel, page.nbytes // BYTES_PER_PIXEL))
        # The axes are separate bands, slices, height, width and interleaved bands.
        first_slice = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        bands = np.moveaxis(first_slice, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        no_data, orientation = page.tags.valueof("GDAL_NODATA"), page.tags.valueof("Orientation", 1)

    has_alpha = bool(page.extrasamples) and page.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED
    is_colour = bands.shape[2] - has_alpha >= 3
    levels = bands[..., :3].astype(np.float32) if is_colour else bands[..., 0].astype(np.float32)
    if no_data is not None:
        levels[levels == np.float32(str(no_data).replace(",", "."))] = np.nan
    low, high = value_range(levels)
    if bands.dtype == np.uint8 or (is_colour and bands.dtype == np.uint16):
        low, high = 0, next(2**depth - 1 for depth in COLOUR_DEPTHS if high < 2**depth)
    elif is_colour and 0 <= low <= high <= 1:
        low, high = 0, 1
    pixels = scaled(levels, *((high, low) if page.photometric == PHOTOMETRIC.MINISWHITE else (low, high)))
    picture = Image.fromarray(pixels)
    picture.getexif()[ExifTags.Base.Orientation] = int(orientation)
    picture.info["icc_profile"] = page.iccprofile
    return picture


def _is_scientific(page: TiffPage) -> bool:
    if page.photometric not in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB):
        return False
    colours = 3 if page.photometric == PHOTOMETRIC.RGB else 1
    transparency = sum(kind != EXTRASAMPLE.UNSPECIFIED for kind in page.extrasamples[:1])
    has_extra_bands = page.samplesperpixel > colours + transparency
    if COMPRESSION(page.compression).name.startswith(RARE_COMPRESSIONS):
        return True
    return page.dtype not in (np.uint8, np.bool) or has_extra_bands or "GDAL_NODATA" in page.tags
