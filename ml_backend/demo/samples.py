"""The images of a demo project."""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from aicl.errors import AiclError
from ml_backend.fingerprint import fingerprint
from ml_backend.importer import Folder

# Images in the default project.
DIGITS = 400
# They are enlarged to this many pixels.
DIGIT_SIDE = 256
# Its expert labels.
DIGITS_BUDGET = "30"


@dataclass(frozen=True)
class Sample:
    title: str
    classes: list[str]
    folder: Folder
    budget: str | None = None


def digit_images(count: int) -> list[tuple[bytes, str]]:
    """PNG files and labels from the UCI optical digits (E. Alpaydin and C. Kaynak), as scikit-learn bundles them."""
    digits = load_digits()
    return [(_enlarged(ink), str(label)) for ink, label in zip(digits.images[:count], digits.target, strict=False)]


def digits_sample(folder: Path) -> Sample:
    """The images are written into the folder."""
    folder.mkdir(exist_ok=True)
    for number, (png, _) in enumerate(digit_images(DIGITS)):
        (folder / f"digit-{number:03}.png").write_bytes(png)
    # Label Studio gives the choices the keys 1 to 9 and 0, in that order.
    return Sample("Handwritten digits", list("1234567890"), Folder(folder), DIGITS_BUDGET)


def folder_sample(path: Path, labels: str | None) -> Sample:
    classes = list(dict.fromkeys(name.strip() for name in (labels or "").split(",") if name.strip()))
    if len(classes) < 2:
        raise AiclError("Name at least two classes, as in --labels benign,malignant.")
    folder = Folder(path)
    return Sample(f"{folder.name[:40]} ({fingerprint(folder.path, sorted(classes))[:6]})", classes, folder)


def _enlarged(ink: np.ndarray) -> bytes:
    png = BytesIO()
    picture = Image.fromarray((255 - ink * 255 / 16).astype(np.uint8))
    picture.resize((DIGIT_SIDE, DIGIT_SIDE), Image.Resampling.BICUBIC).save(png, "PNG")
    return png.getvalue()
