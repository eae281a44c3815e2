"""The images of a demo project."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from aicl.errors import AiclError
from aicl.io.images import image_files
from ml_backend.fingerprint import fingerprint

# Images in the default project.
DIGITS = 400
# They are enlarged to this many pixels.
DIGIT_SIDE = 256
# Its expert labels.
DIGITS_BUDGET = "30"
# What both Label Studio and browsers take.
SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp")


@dataclass(frozen=True)
class Sample:
    title: str
    classes: list[str]
    files: dict[str, Callable[[], bytes]]
    """How to read each image, by a file name that Label Studio will leave as it is."""
    budget: str | None = None


def digit_images(count: int) -> list[tuple[bytes, str]]:
    """PNG files and labels from the UCI optical digits (E. Alpaydin and C. Kaynak), as scikit-learn bundles them."""
    digits = load_digits()
    return [(_enlarged(ink), str(label)) for ink, label in zip(digits.images[:count], digits.target, strict=False)]


def digits_sample() -> Sample:
    files = {f"digit-{number:03}.png": partial(bytes, png) for number, (png, _) in enumerate(digit_images(DIGITS))}
    # Label Studio gives the choices the keys 1 to 9 and 0, in that order.
    return Sample("Handwritten digits", list("1234567890"), dict(files), DIGITS_BUDGET)


def folder_sample(folder: Path, labels: str | None) -> Sample:
    classes = list(dict.fromkeys(name.strip() for name in (labels or "").split(",") if name.strip()))
    if len(classes) < 2:
        raise AiclError("Name at least two classes, as in --labels benign,malignant.")
    folder = folder.resolve()
    paths = image_files(folder, SUFFIXES)
    if not paths:
        raise AiclError(f"{folder} holds no image that ends in {', '.join(SUFFIXES)}.")
    mark = fingerprint(folder, sorted(classes))[:6]
    return Sample(
        f"{folder.name[:40]} ({mark})", classes, {_upload_name(folder, path): path.read_bytes for path in paths}
    )


def _upload_name(folder: Path, path: Path) -> str:
    stem = "".join(c if c.isascii() and (c.isalnum() or c == "-") else "_" for c in path.stem)[:50]
    return f"{stem}-{fingerprint(path.relative_to(folder))[:8]}{path.suffix.lower()}"


def _enlarged(ink: np.ndarray) -> bytes:
    png = BytesIO()
    picture = Image.fromarray((255 - ink * 255 / 16).astype(np.uint8))
    picture.resize((DIGIT_SIDE, DIGIT_SIDE), Image.Resampling.BICUBIC).save(png, "PNG")
    return png.getvalue()
