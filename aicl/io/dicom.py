"""A DICOM file's first frame, as a viewer opens it."""

from collections.abc import Callable
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
lazy from pydicom import Dataset, dcmread, pixels

from aicl.errors import UnreadableImage
from aicl.io.levels import scaled, value_range
from aicl.questions import Flags
lazy from aicl.io.dicom_codecs import first_frame

DEFLATED = b"1.2.840.10008.1.2.1.99"


def is_dicom(content: bytes) -> bool:
    return content[128:132] == b"DICM"


def read_dicom(content: bytes, before_decoding: Callable[[int], object]) -> Image.Image:
    """Greyscale with no stored window is stretched over its own range.

    `before_decoding` is given the number of pixels.
    """
    if DEFLATED in content:
        raise UnreadableImage("the DICOM file is deflated, so its size cannot be checked; save it uncompressed")
    dataset = dcmread(BytesIO(content))
    if "Rows" not in dataset:
        raise UnreadableImage("the DICOM file holds no image")
    before_decoding(dataset.Rows * dataset.Columns)
    frame, colours = first_frame(dataset), dataset.PhotometricInterpretation
    if colours == "PALETTE COLOR":
        frame = pixels.apply_color_lut(frame, dataset)[..., :3]
        # pydicom takes every palette for little-endian, and some files keep 8-bit colours in 16-bit entries.
        frame = frame if dataset.file_meta.TransferSyntaxUID.is_little_endian else frame.byteswap()
        return Image.fromarray(scaled(frame.astype(np.float32), 0, 255 if frame.max() <= 255 else 65535))
    if frame.ndim == 3:
        return Image.fromarray(scaled(frame.astype(np.float32), 0, 2 ** max(dataset.BitsStored, 8) - 1))

    levels = pixels.apply_modality_lut(frame, _holder_of(dataset, "PixelValueTransformationSequence")).astype(
        np.float32
    )
    window, padding = _holder_of(dataset, "FrameVOILUTSequence"), _padding(dataset, frame)
    has_window = window.get("WindowCenter") is not None and window.get("WindowWidth")
    if not has_window and window.get("VOILUTSequence"):
        levels = pixels.apply_voi(levels.astype(int), window).astype(np.float32)
    levels[padding] = np.nan
    low, high = value_range(levels)
    if has_window:
        centre, width = (float(np.ravel(value)[0]) for value in (window.WindowCenter, window.WindowWidth))
        # A window that misses all the data would show nothing.
        if centre - width / 2 < high and low < centre + width / 2:
            low, high = centre - width / 2, centre + width / 2
    return Image.fromarray(scaled(levels, *((high, low) if colours == "MONOCHROME1" else (low, high))))


def _holder_of(dataset: Dataset, sequence: str) -> Dataset:
    """Enhanced CT and MR keep in a sequence what other files have at their top level."""
    groups = (dataset.get(f"{kind}FunctionalGroupsSequence") for kind in ("PerFrame", "Shared"))
    return next((group[0][sequence][0] for group in groups if group and group[0].get(sequence)), dataset)


def _padding(dataset: Dataset, frame: NDArray[Any]) -> Flags:
    """The pixels outside the scanned area."""
    ends = [end for name in ("Value", "RangeLimit") if isinstance(end := dataset.get(f"PixelPadding{name}"), int)]
    # Files often give a signed value as unsigned.
    stored = np.array(ends, dtype=int).astype(frame.dtype)
    return (frame >= stored.min()) & (frame <= stored.max()) if ends else np.zeros(frame.shape, dtype=bool)
