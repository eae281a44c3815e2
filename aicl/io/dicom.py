"""A DICOM file's first frame, as a viewer opens it."""

from collections.abc import Callable
from io import BytesIO

import numpy as np
from PIL import Image

from aicl.errors import UnreadableImage

DEFLATED = b"1.2.840.10008.1.2.1.99"


def is_dicom(content: bytes) -> bool:
    return content[128:132] == b"DICM"


def read_dicom(content: bytes, before_decoding: Callable[[int], object]) -> Image.Image:
    """Greyscale with no stored window comes as floats, to be stretched over its own range.

    `before_decoding` is given the number of pixels.
    """
    # It takes a fifth of a second to import.
    from pydicom import dcmread, pixels

    if DEFLATED in content:
        raise UnreadableImage("the DICOM file is deflated, so its size cannot be checked; save it uncompressed")
    dataset = dcmread(BytesIO(content))
    if "Rows" not in dataset:
        raise UnreadableImage("the DICOM file holds no image")
    before_decoding(dataset.Rows * dataset.Columns)
    syntax = dataset.file_meta.TransferSyntaxUID
    if not pixels.get_decoder(syntax).is_available:
        raise UnreadableImage(f"the DICOM file is compressed as {syntax.name}; install python-gdcm to read that")
    frame, colours = pixels.pixel_array(dataset, index=0), dataset.PhotometricInterpretation
    if colours == "PALETTE COLOR":
        frame = pixels.apply_color_lut(frame, dataset)[..., :3]
        return Image.fromarray((frame >> 8 * (frame.itemsize - 1)).astype(np.uint8))
    if frame.ndim == 3:
        return Image.fromarray((frame >> max(dataset.BitsStored - 8, 0)).astype(np.uint8))

    levels, inverted = pixels.apply_modality_lut(frame, dataset).astype(np.float32), colours == "MONOCHROME1"
    if dataset.get("WindowCenter") is not None and dataset.get("WindowWidth"):
        centre, width = (float(np.ravel(value)[0]) for value in (dataset.WindowCenter, dataset.WindowWidth))
        shares = np.clip((levels - centre) / width + 0.5, 0, 1)
        return Image.fromarray(np.rint(255 * (1 - shares if inverted else shares)).astype(np.uint8))
    if dataset.get("VOILUTSequence"):
        levels = pixels.apply_voi(levels.astype(int), dataset).astype(np.float32)
    return Image.fromarray(-levels if inverted else levels)
