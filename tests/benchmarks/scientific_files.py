"""Accuracy on images saved as scientific TIFF and DICOM files, beside that on clean copies, with the same labels.

python -m tests.benchmarks.scientific_files COLOUR_DATASET GREY_DATASET
"""

import json
import sys
import tempfile
from io import BytesIO
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from pydicom import Dataset as Tags

from aicl.bench.datasets import Dataset
from aicl.encoders.presets import EncoderSpec
from aicl.folder import FileEmbedder
from aicl.pool import Pool
from aicl.vote import Vote
from tests.support.pictures import dicom, saved

IMAGES, LABELS, SEEDS = 300, 70, 20
GDAL_NODATA = 42113


def tiff(pixels, **options):
    tifffile.imwrite(file := BytesIO(), pixels, **options)
    return file.getvalue()


def padded(levels, value):
    levels[:2, :2] = value
    return levels


def enhanced_ct(grey):
    window, group = Tags(), Tags()
    window.WindowCenter, window.WindowWidth = 1128, 256
    group.FrameVOILUTSequence = [window]
    return dicom(padded(grey.astype(np.uint16) + 1000, 4000), SharedFunctionalGroupsSequence=[group])


COLOUR = {
    "12 bits in a 16-bit TIFF": lambda rgb: tiff(16 * rgb.astype(np.uint16), photometric="rgb"),
    "RGB and infrared": lambda rgb: tiff(np.dstack([rgb, rgb[..., 0] // 8]), photometric="rgb", extrasamples=[0]),
}
GREY = {
    "floats with a no-data value": lambda grey: tiff(
        padded(grey.astype(np.float32), -9999), extratags=[(GDAL_NODATA, "s", 0, "-9999")]
    ),
    "16 bits, white is zero": lambda grey: tiff(257 * (255 - grey.astype(np.uint16)), photometric="miniswhite"),
    "CT with padding": lambda grey: dicom(padded(grey.astype(np.uint16), 4000), PixelPaddingValue=4000),
    "enhanced CT": enhanced_ct,
}


def accuracy(dataset, contents):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(number)) for number in range(len(contents))]
        for file, content in zip(files, contents, strict=True):
            file.write_bytes(content)
        pool, right = Pool(FileEmbedder(EncoderSpec.parse("fast")).images(files)), []
    for seed in range(SEEDS):
        known, rest = np.split(np.random.default_rng(seed).permutation(len(pool)), [LABELS])
        vote = Vote(pool, [dataset.question], {row: dataset.labels(row) for row in known.tolist()})
        right += [vote.predictions.labels(row) == dataset.labels(row) for row in rest]
    return round(100 * np.mean(right), 1)


if __name__ == "__main__":
    for path, mode, forms in zip(sys.argv[1:], ("RGB", "L"), (COLOUR, GREY), strict=True):
        dataset = Dataset.read(Path(path), IMAGES)
        images = [np.asarray(Image.open(row.image).convert(mode)) for row in dataset.rows]
        for name, write in {"clean": lambda pixels: saved(Image.fromarray(pixels), "PNG"), **forms}.items():
            figure = accuracy(dataset, list(map(write, images)))
            print(json.dumps({"data": dataset.name, "files": name, "accuracy": figure}), flush=True)
