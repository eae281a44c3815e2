"""Vectors on disk, in a small file for each image or text."""

import hashlib
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from aicl.questions import Floats


@dataclass(frozen=True)
class VectorCache:
    folder: Path | None
    """With none, nothing is kept."""

    def find(self, encoder: str, digest: str) -> dict[str, Floats] | None:
        """None also if the entry is damaged, so that it is made again."""
        try:
            record = np.load(_file(self.folder, encoder, digest)) if self.folder else None
        except OSError, ValueError, EOFError:
            return None
        return None if record is None else {name: record[name] for name in record.dtype.names}

    def add(self, encoder: str, digest: str, views: Mapping[str, Floats]) -> None:
        if self.folder is None:
            return
        record = np.array(tuple(views.values()), [(name, view.dtype, view.shape) for name, view in views.items()])
        (file := _file(self.folder, encoder, digest)).parent.mkdir(parents=True, exist_ok=True)
        # Another process may be reading or writing the same entry.
        np.save(unfinished := file.with_stem(uuid.uuid4().hex), record, allow_pickle=False)
        unfinished.replace(file)


def _file(folder: Path, encoder: str, digest: str) -> Path:
    return folder / hashlib.sha256(encoder.encode()).hexdigest()[:16] / digest[:2] / f"{digest}.npy"
