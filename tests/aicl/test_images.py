from contextlib import suppress
from functools import partial
from io import BytesIO

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps
from PIL.PngImagePlugin import PngInfo
from pydicom import Dataset, uid

from aicl.errors import UnreadableImage
from aicl.io.images import FORMATS, anonymous_jpeg, decode
from tests.support.pictures import dicom, distance, saved

RAMP = np.tile(np.linspace(0, 1, 64), (32, 1))
PICTURE = Image.fromarray((255 * RAMP * np.linspace(0.2, 1, 32)[:, None]).astype(np.uint8))


@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_gives_the_same_picture(kind):
    picture = decode(saved(PICTURE, kind), 224)
    assert picture.mode == "RGB"
    assert distance(picture, PICTURE) < 2


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("side", [32, 768])
def test_each_format_can_be_sent_shrunk_or_as_it_is(kind, mode, side):
    sent = Image.open(BytesIO(anonymous_jpeg(saved(PICTURE.convert(mode), kind), side)))
    assert sent.width == min(side, PICTURE.width)
    assert distance(sent, PICTURE.resize(sent.size)) < 3


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_encoder_and_the_lmm_get_the_picture_as_a_browser_turns_it(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    file = saved(PICTURE, "JPEG", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(BytesIO(file)))
    assert upright.size == ((32, 64) if orientation > 4 else (64, 32))
    assert distance(decode(file, 224), upright) < 1
    assert distance(Image.open(BytesIO(anonymous_jpeg(file, 224))), upright) < 2


@pytest.mark.parametrize(
    ("levels", "kind"),
    [
        ((RAMP * 4095).astype(np.uint16), "PNG"),
        ((RAMP * 65535).astype(">u2"), "TIFF"),
        ((RAMP * 2000 - 1000).astype(np.int32), "TIFF"),
        (RAMP.astype("f4") - 3, "TIFF"),
        (np.where(RAMP == 0, [[np.nan]] * 31 + [[-3]], RAMP - 3).astype("f4"), "TIFF"),
    ],
)
def test_deep_greyscale_is_rescaled_not_clipped(levels, kind):
    assert np.abs(np.asarray(decode(saved(Image.fromarray(levels), kind), 224))[..., 0] - 255 * RAMP).max() <= 1


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, RAMP),
        ({"colours": "MONOCHROME1"}, 1 - RAMP),
        ({"syntax": uid.RLELossless}, RAMP),
        ({"RescaleSlope": 2, "RescaleIntercept": -1000, "WindowCenter": [1000, 9], "WindowWidth": [4000, 9]}, 2 * RAMP),
    ],
)
def test_dicom_as_a_viewer_shows_it_and_without_its_header(options, expected):
    file = dicom((RAMP * 4000).astype(np.uint16), **options)
    assert np.abs(np.asarray(decode(file, 224))[..., 0] - 255 * expected.clip(0, 1)).max() <= 1
    assert b"Patient" not in anonymous_jpeg(file, 224)


COLOUR = np.dstack([RAMP, 1 - RAMP, RAMP / 2])
# The top row has no data.
CORNERED = np.where(np.arange(32)[:, None] == 0, np.nan, RAMP)


def holding(**attributes):
    (dataset := Dataset()).update(attributes)
    return [dataset]


@pytest.mark.parametrize(
    ("pixels", "options", "expected"),
    [
        ((COLOUR * 4095).astype("u2"), {"photometric": "rgb", "compression": "lzw"}, COLOUR),
        ((np.moveaxis(COLOUR, 2, 0) * 65535).astype("u2"), {"photometric": "rgb", "planarconfig": "separate"}, COLOUR),
        (COLOUR.astype("f4"), {"photometric": "rgb"}, COLOUR),
        ((np.dstack([COLOUR, 0 * RAMP]) * 255).astype("u1"), {"photometric": "rgb", "extrasamples": [0]}, COLOUR),
        (
            (np.dstack([COLOUR] * 3) * 4095).astype("u2"),
            {"photometric": "minisblack", "planarconfig": "contig"},
            COLOUR,
        ),
        (np.nan_to_num(CORNERED, nan=2).astype("f4"), {"extratags": [(42113, "s", 0, "2")]}, CORNERED),
        (np.nan_to_num(CORNERED, nan=-3.4e38).astype("f4"), {}, CORNERED),
        ((RAMP * 65535).astype("u2"), {"photometric": "miniswhite"}, 1 - RAMP),
        ((RAMP * 65535).astype("u2"), {"extratags": [(274, "H", 1, 3)]}, 1 - RAMP),
    ],
    ids=["12 bits", "planar", "float", "infrared", "9 bands", "no data", "undeclared", "white is zero", "turned"],
)
def test_scientific_tiff_is_not_blank(pixels, options, expected):
    tifffile.imwrite(file := BytesIO(), pixels, **options)
    assert np.abs(np.asarray(decode(file.getvalue(), 224)) - 255 * np.atleast_3d(np.nan_to_num(expected))).max() <= 2


@pytest.mark.parametrize("compression", ["webp", "jpegxl", "jpeg2000", "lerc", "zstd", "lzma"])
def test_tiff_with_a_rare_compression(compression):
    pixels = np.rint(255 * np.dstack([RAMP, 1 - RAMP, RAMP])).astype("u1")
    tifffile.imwrite(file := BytesIO(), pixels, photometric="rgb", compression=compression)
    assert np.abs(np.asarray(decode(file.getvalue(), 224), float) - pixels).mean() < 2


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"PixelPaddingValue": 9000}, CORNERED),
        ({"PixelPaddingValue": 9000, "WindowCenter": -5000, "WindowWidth": 10}, CORNERED),
        (
            {
                "SharedFunctionalGroupsSequence": holding(
                    FrameVOILUTSequence=holding(WindowCenter=0, WindowWidth=2000),
                    PixelValueTransformationSequence=holding(RescaleSlope=1, RescaleIntercept=-1000),
                )
            },
            np.nan_to_num(2 * CORNERED, nan=1).clip(0, 1),
        ),
    ],
    ids=["padding", "window beside the data", "enhanced"],
)
def test_dicom_padding_and_windows_leave_a_picture(options, expected):
    file = dicom(np.nan_to_num(4000 * CORNERED, nan=9000).astype(np.uint16), bits=16, **options)
    assert np.abs(np.asarray(decode(file, 224))[..., 0] - 255 * np.nan_to_num(expected)).max() <= 1


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGExtended12Bit, partial(imagecodecs.jpeg8_encode, level=98, bitspersample=12)),
        (uid.JPEGLosslessSV1, partial(imagecodecs.jpeg8_encode, lossless=True, bitspersample=12)),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.HTJ2KLossless, partial(imagecodecs.htj2k_encode, reversible=True)),
    ],
)
def test_compressed_dicom(syntax, encode):
    pixels = (RAMP * 4000).astype(np.uint16)
    file = dicom(pixels, syntax=syntax, frame=encode(pixels))
    assert np.abs(np.asarray(decode(file, 224))[..., 0] - 255 * RAMP).max() <= 1


@pytest.mark.parametrize(
    ("syntax", "entry", "step"),
    [
        (uid.ExplicitVRLittleEndian, "<u2", 257),
        (uid.ExplicitVRLittleEndian, "<u2", 1),
        (uid.ExplicitVRBigEndian, ">u2", 256),
    ],
)
def test_a_palette_in_either_byte_order_and_depth(syntax, entry, step):
    parts = {"Descriptor": [256, 0, 16], "Data": (np.arange(256) * step).astype(entry).tobytes()}
    palette = {f"{c}PaletteColorLookupTable{part}": parts[part] for c in ("Red", "Green", "Blue") for part in parts}
    file = dicom(np.asarray(PICTURE), "PALETTE COLOR", 8, syntax, **palette)
    assert distance(decode(file, 224), PICTURE) < 1


def test_dicom_that_cannot_be_read_says_why():
    pixels = np.zeros((4, 4), np.uint16)
    for file, cause in (
        (dicom(pixels, Rows=60_000, Columns=60_000), "more than 80,000,000 pixels"),
        (dicom(pixels, syntax=uid.DeflatedExplicitVRLittleEndian), "deflated"),
        (dicom(pixels, syntax=uid.MPEG2MPML, frame=b"film"), "compressed as MPEG2"),
        (
            dicom(pixels, syntax=uid.JPEGLSLossless, frame=imagecodecs.jpegls_encode(np.zeros((40, 40), "u2"))),
            "damaged",
        ),
        (dicom((COLOUR * 100).astype("u2"), "RGB", bits=16), "from 0 to 100, all show as one shade"),
    ):
        with pytest.raises(UnreadableImage, match=cause):
            decode(file, 224)


@pytest.mark.parametrize(("size", "sent"), [((1, 1), (1, 1)), ((1, 30_000), (1, 768)), ((30_000, 2), (768, 1))])
def test_extreme_shapes(size, sent):
    file = saved(Image.new("RGB", size, "red"), "PNG")
    assert decode(file, 224).size == size
    assert Image.open(BytesIO(anonymous_jpeg(file, 768))).size == sent


def test_transparency_shows_the_white_page():
    assert decode(saved(Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "PNG"), 224).getpixel((0, 0)) == (255, 255, 255)


def test_what_leaves_is_small_and_has_no_metadata():
    exif, text = Image.Exif(), PngInfo()
    exif[ExifTags.Base.Artist] = "Patient Name"
    text.add_text("comment", "Patient Name")
    large = PICTURE.resize((3000, 1500))
    for file in (
        saved(large, "JPEG", exif=exif, comment="Patient Name", xmp=b"Patient Name"),
        saved(large, "PNG", pnginfo=text),
    ):
        assert b"Patient Name" in file
        sent = anonymous_jpeg(file, 768)
        assert b"Patient" not in sent
        assert Image.open(BytesIO(sent)).size == (768, 384)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9000, 15000])
def test_too_many_pixels_are_refused(side):
    with pytest.raises(UnreadableImage, match="more than 80,000,000 pixels"):
        decode(saved(Image.new("1", (side, side)), "PNG"), 224)


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from([*FORMATS, "DICOM"]), st.integers(0, 600), st.binary(max_size=8), st.integers(1, 3000))
def test_a_damaged_file_is_decoded_or_reported(kind, place, noise, length):
    file = dicom(np.asarray(PICTURE), bits=8) if kind == "DICOM" else saved(PICTURE, kind)
    with suppress(UnreadableImage):
        assert decode((file[:place] + noise + file[place + len(noise) :])[:length], 224).mode == "RGB"
