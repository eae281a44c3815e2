"""The names of a pool's views, and their weights before any label is known."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from aicl.questions import Floats

# The name of the view that holds a task's question.
TEXT_VIEW = "text"
# The name of the view that a retrained encoder gives.
RETRAINED_VIEW = "retrained"
# The name of the views that say how alike a task's images are.
LIKENESS_VIEW = "likeness"
# Their share of the weight before any label is known, against 1 for all the image encoders' views together.
# A view retrained on few labels does the vote more harm than good, so it has to earn nearly all of its weight.
PRIOR_SHARES = {TEXT_VIEW: 1.0, RETRAINED_VIEW: 0.01, LIKENESS_VIEW: 0.3}
SLOTS_MARK = " of slots "
# How the name of a view from within a model ends, as in "2/4 mean".
MIDDLE_LAYER = re.compile(r" [123]/4 \w+$")


class View(NamedTuple):
    kind: str
    """Such as one layer of one encoder."""
    slots: tuple[int, ...] = ()
    """Where a task has several images, those that it is made from."""

    @classmethod
    def named(cls, name: str) -> Self:
        kind, _, slots = name.partition(SLOTS_MARK)
        return cls(kind, tuple(map(int, slots.split())))

    @property
    def is_middle_layer(self) -> bool:
        return bool(MIDDLE_LAYER.search(self.kind))

    @property
    def name(self) -> str:
        return f"{self.kind}{SLOTS_MARK}{' '.join(map(str, self.slots))}" if self.slots else self.kind


def by_slot(views: Mapping[str, Floats], kind: str) -> Floats:
    """The views of one kind: (rows, slots, width)."""
    return np.stack([view for name, view in views.items() if View.named(name).kind == kind], axis=1)


def prior_weights(views: Sequence[View]) -> Floats:
    kinds = Counter(view.kind for view in views)
    image_kinds = len(kinds.keys() - PRIOR_SHARES.keys())
    weights = np.array([(PRIOR_SHARES.get(view.kind) or 1 / image_kinds) / kinds[view.kind] for view in views])
    return weights / weights.sum()
