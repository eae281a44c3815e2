"""A pydicom plug-in for the compressions that Pillow cannot read. The usual plug-in for JPEG is under the GPL."""

import math
from typing import Any

import imagecodecs
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels import get_decoder, pixel_array
from pydicom.pixels.decoders.base import DecodeRunner

from aicl.errors import UnreadableImage

JPEG = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
JPEG_LS = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)
JPEG_2000 = (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
SYNTAXES = (*JPEG, *JPEG_LS, *JPEG_2000)
READABLE = (*SYNTAXES, *uid.UncompressedTransferSyntaxes, uid.JPEGBaseline8Bit, uid.RLELossless)


def is_available(syntax: str) -> bool:
    return syntax in SYNTAXES


def decode_frame(frame: bytes, runner: DecodeRunner) -> bytes:
    """The codecs write into room of a fixed size, so no frame can be larger than the header, which has been checked."""
    shape = (runner.rows, runner.columns, runner.samples_per_pixel)
    room: Any = bytearray(math.prod(shape) * max(runner.bits_allocated // 8, 2))
    if runner.transfer_syntax in JPEG:
        # Colours are left as they are stored, for pydicom to convert.
        stored = "RGB" if runner.samples_per_pixel == 3 else None
        pixels = imagecodecs.jpeg8_decode(frame, colorspace=stored, outcolorspace=stored, out=room)
    elif runner.transfer_syntax in JPEG_LS:
        pixels = imagecodecs.jpegls_decode(frame, out=room)
    else:
        pixels = imagecodecs.jpeg2k_decode(frame, out=room)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    runner.set_option("planar_configuration", 0)
    return pixels.reshape(shape).tobytes()


def first_frame(dataset: Dataset) -> NDArray[Any]:
    """By whichever plug-in can. pydicom tries this one last."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in READABLE:
        raise UnreadableImage(f"the DICOM file is compressed as {syntax.name}; save it uncompressed")
    return pixel_array(dataset, index=0)


for _syntax in SYNTAXES:
    get_decoder(_syntax).add_plugin("imagecodecs", (__name__, decode_frame.__name__))
