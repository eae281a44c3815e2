"""What a saved model is given, and what it says."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from aicl.questions import Labels, spelled


class Task(NamedTuple):
    images: Sequence[Sequence[Path]]
    """For each of the model's `inputs`, its file, or those of its list."""
    question: str = ""

    @property
    def files(self) -> list[Path]:
        return [Path(file) for files in self.images for file in files]

    @property
    def slots(self) -> list[int]:
        """Of each of the `files`."""
        return [slot for slot, files in enumerate(self.images) for _ in files]


class Prediction(NamedTuple):
    task: Task
    labels: Labels
    score: float
    """The chance that all the labels are right."""
    probabilities: Mapping[str, Mapping[str, float]]
    """By question, and then by class."""
    unfamiliar: bool
    """It is unlike the images that the model was made from, so that neither label nor score can be relied on."""

    @property
    def file(self) -> Path:
        """The first, if the task has several."""
        return self.task.files[0]

    @property
    def label(self) -> str:
        return spelled(self.labels)


def checksum(digests: Sequence[str], slots: Sequence[int] = (0,), question: str = "") -> str:
    """Of a task, from the SHA-256 of each of its files."""
    return hashlib.sha256(json.dumps([digests, slots, question]).encode()).hexdigest()[:24]
