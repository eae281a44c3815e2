"""What is asked about each image, and the array form in which the method handles answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Ints = NDArray[np.integer]
Flags = NDArray[np.bool]

Label = tuple[str, ...]
"""The classes chosen for one question: exactly one, or any number if the question is `multiple`."""

Labels = Mapping[str, Label]
"""The label for each question, by the question's name."""


NONE_OF_THESE = "none of these"
"""How an empty label is written."""


def spelled(labels: Labels) -> str:
    """For people to read."""
    return "; ".join(map(spelled_label, labels.values()))


def spelled_label(label: Label) -> str:
    return ", ".join(label) or NONE_OF_THESE


@dataclass(frozen=True)
class Question:
    """A choice among classes.

    The method sees it as a row of decisions, each among the same number of options: a single-choice question is one
    decision among its classes, and a multiple-choice one is a no-or-yes decision for each class.
    """

    name: str
    classes: tuple[str, ...]
    multiple: bool = False
    descriptions: Mapping[str, str] = field(default_factory=dict, hash=False)
    slots: tuple[int, ...] = ()
    """Where a task shows several images, those that the question is about. Empty for all of them."""

    @property
    def shape(self) -> tuple[int, int]:
        """The number of decisions, and of options in each."""
        return (len(self.classes), 2) if self.multiple else (1, len(self.classes))

    def is_about(self, slot: int) -> bool:
        return slot in self.slots or not self.slots

    def encode(self, label: Label) -> list[int]:
        """The option that `label` takes in each decision."""
        if self.multiple:
            return [int(name in label) for name in self.classes]
        return [self.classes.index(label[0])]

    def decode(self, options: Ints) -> Label:
        if self.multiple:
            return tuple(name for name, chosen in zip(self.classes, options, strict=True) if chosen)
        return (self.classes[options[0]],)

    def one_hot(self, labels: list[Label]) -> Floats:
        """An array of shape (labels, decisions, options)."""
        decisions, options = self.shape
        chosen = np.array([self.encode(label) for label in labels], dtype=int).reshape(len(labels), decisions)
        return np.eye(options)[chosen]


def has_class(labels: Labels, name: str) -> bool:
    return any(name in label for label in labels.values())
