"""The views of tasks that have several images. A slot is a place for one image, or for a list of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize

from aicl.graph import Modes, graph_modes, neighbours
from aicl.pool import Pool
from aicl.questions import Floats
from aicl.reduction import Reduction
from aicl.views import LIKENESS_VIEW, RETRAINED_VIEW, View

# Images of the sample that are linked to find their clusters.
MAX_LINKED = 1500
# The modes of that graph which are used.
CLUSTER_MODES = 48
# The lengths of the random walks on it. A longer one merges more clusters.
WALKS = (4, 12)
# The weight of the clusters in how alike two images are. The rest is their views'.
CLUSTER_SHARE = 0.7
# A similarity is ranked among this many quantiles of those in the sample.
QUANTILES = 33


class TaskImages(NamedTuple):
    views: Mapping[str, Floats]
    """A row for each image, task after task."""
    slots: Sequence[Sequence[int]]
    """For each task, the slot of each of its images."""

    def members(self, slot: int) -> csr_array:
        """(tasks, images), with a 1 for each image that a task has in that slot."""
        owners = np.repeat(np.arange(len(self.slots)), list(map(len, self.slots)))
        images = np.flatnonzero(np.fromiter(chain(*self.slots), int) == slot)
        ones = np.ones(len(images), dtype=np.float32)
        return csr_array((ones, (owners[images], images)), shape=(len(self.slots), len(owners)))


@dataclass(frozen=True, eq=False)
class Comparison:
    """Measures by which single images are compared: each view, and the clusters that they fall in. Two images of one
    class can look quite different and still be linked through others.
    """

    reductions: Mapping[str, Reduction]
    known: Floats
    modes: Modes

    @classmethod
    def fit(cls, sample: Mapping[str, Floats]) -> Self:
        frozen = {kind: view for kind, view in sample.items() if kind != RETRAINED_VIEW}
        # An image that many tasks show would otherwise be its own neighbours.
        distinct = list({row.tobytes(): number for number, row in enumerate(np.hstack(list(frozen.values())))}.values())
        pool = Pool({kind: view[distinct[:MAX_LINKED]] for kind, view in frozen.items()})
        return cls(pool.reductions, known := pool.features(slice(None)), graph_modes(known, CLUSTER_MODES))

    @property
    def shares(self) -> Floats:
        """The weight of each measure."""
        counts = [len(self.reductions), len(WALKS)]
        return np.repeat(np.array([1 - CLUSTER_SHARE, CLUSTER_SHARE]) / counts, counts)

    def similarities(self, tasks: TaskImages, lists: Sequence[bool]) -> Floats:
        """(pairs of slots, tasks, measures): the mean cosine between an image of the one and another of the other."""
        members, measures = [tasks.members(slot) for slot in range(len(lists))], self._measures(tasks.views)
        counts, pairs = [one.sum(axis=1) for one in members], _pairs(lists)
        similarities = np.empty((len(pairs), len(tasks.slots), len(measures)), dtype=np.float32)
        for column, vectors in enumerate(measures):
            sums = [one @ vectors for one in members]
            for number, (first, second) in enumerate(pairs):
                with_itself = counts[first] * (first == second)
                total = (sums[first] * sums[second]).sum(axis=1) - with_itself
                similarities[number, :, column] = total / np.maximum(counts[first] * counts[second] - with_itself, 1)
        # Rounding errors must not rank two pairs of identical images apart.
        return similarities.round(3)

    def _measures(self, images: Mapping[str, Floats]) -> list[Floats]:
        """For each measure, a unit vector of each image."""
        pool = Pool.along(self.reductions, images)
        direct = pool.by_view(pool.unwhitened(slice(None)))
        places = self.modes.vectors[neighbours(pool.features(slice(None)), self.known)].mean(axis=1)
        walked = (places * np.maximum(self.modes.persistence, 0) ** steps for steps in WALKS)
        return [normalize(vectors) for vectors in (*direct, *walked)]


@dataclass(frozen=True, eq=False)
class SlotViews:
    """Each slot gets views of its own: its image's, or the mean of its list's. One more view for each two slots, and
    for each list, says how alike their images are, which no view of a single image can.
    """

    lists: tuple[bool, ...]
    """For each slot, whether it can hold several images."""
    means: Mapping[str, Floats]
    comparison: Comparison
    quantiles: Floats

    @classmethod
    def fit(cls, lists: Sequence[bool], sample: TaskImages) -> Self:
        means = {kind: view.mean(axis=0, dtype=np.float32) for kind, view in sample.views.items()}
        comparison = Comparison.fit(sample.views)
        quantiles = np.quantile(comparison.similarities(sample, lists), np.linspace(0, 1, QUANTILES), axis=1)
        return cls(tuple(lists), means, comparison, quantiles)

    def __call__(self, tasks: TaskImages) -> dict[str, Floats]:
        """A row for each task. An empty slot gets the mean image."""
        views: dict[str, Floats] = {}
        for slot in range(len(self.lists)):
            members = tasks.members(slot)
            counts = members.sum(axis=1)[:, None]
            for kind, view in tasks.views.items():
                means = members @ view.astype(np.float32) / np.maximum(counts, 1)
                views[View(kind, (slot,)).name] = np.where(counts, means, self.means.get(kind, 0)).astype(np.float16)
        similarities = self.comparison.similarities(tasks, self.lists)
        for number, pair in enumerate(_pairs(self.lists)):
            # As an angle, a rank becomes a unit vector, and near ranks have a high dot product.
            angles = np.pi * (similarities[number, :, None] > self.quantiles[:, number]).mean(axis=1)
            circles = np.hstack([np.cos(angles), np.sin(angles)]) * np.tile(self.comparison.shares**0.5, 2)
            views[View(LIKENESS_VIEW, pair).name] = circles
        return views


def _pairs(lists: Sequence[bool]) -> list[tuple[int, int]]:
    """Each two slots, and each list with itself."""
    return [*combinations(range(len(lists)), 2), *((slot, slot) for slot, is_list in enumerate(lists) if is_list)]
