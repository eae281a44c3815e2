"""The views of tasks that have several images. A slot is a place for one image, or for a list of them."""

from collections.abc import Mapping, Sequence
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize

from aicl.graph import graph_modes, neighbours
from aicl.pool import Pool
from aicl.questions import Floats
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


class SlotViews:
    """Each slot gets views of its own: its image's, or the mean of its list's. One more view for each two slots, and
    for each list, says how alike their images are, which no view of a single image can.
    """

    def __init__(self, lists: Sequence[bool], sample: TaskImages) -> None:
        """`lists` says of each slot whether it can hold several images."""
        self.lists = tuple(lists)
        self._pairs = [*combinations(range(len(lists)), 2), *((slot, slot) for slot in np.flatnonzero(lists).tolist())]
        self._means = {kind: view.mean(axis=0, dtype=np.float32) for kind, view in sample.views.items()}
        self._comparison = _Comparison(sample.views)
        self._quantiles = np.quantile(self._similarities(sample), np.linspace(0, 1, QUANTILES), axis=1)

    def __call__(self, tasks: TaskImages) -> dict[str, Floats]:
        """A row for each task. An empty slot gets the mean image."""
        views = {}
        for slot in range(len(self.lists)):
            members = tasks.members(slot)
            counts = members.sum(axis=1)[:, None]
            for kind, view in tasks.views.items():
                means = np.where(
                    counts, members @ view.astype(np.float32) / np.maximum(counts, 1), self._means.get(kind, 0)
                )
                views[View(kind, (slot,)).name] = means.astype(np.float16)
        for number, similarities in enumerate(self._similarities(tasks)):
            # As an angle, a rank becomes a unit vector, and near ranks have a high dot product.
            angles = np.pi * (similarities[:, None] > self._quantiles[:, number]).mean(axis=1)
            circles = np.hstack([np.cos(angles), np.sin(angles)]) * np.tile(self._comparison.shares**0.5, 2)
            views[View(LIKENESS_VIEW, self._pairs[number]).name] = circles
        return views

    def _similarities(self, tasks: TaskImages) -> Floats:
        """(pairs of slots, tasks, measures): the mean cosine between an image of the one and another of the other."""
        members, measures = [tasks.members(slot) for slot in range(len(self.lists))], self._comparison(tasks.views)
        counts = [one.sum(axis=1) for one in members]
        similarities = np.empty((len(self._pairs), len(tasks.slots), len(measures)), dtype=np.float32)
        for column, vectors in enumerate(measures):
            sums = [one @ vectors for one in members]
            for number, (first, second) in enumerate(self._pairs):
                with_itself = counts[first] * (first == second)
                total = (sums[first] * sums[second]).sum(axis=1) - with_itself
                similarities[number, :, column] = total / np.maximum(counts[first] * counts[second] - with_itself, 1)
        # Rounding errors must not rank two pairs of identical images apart.
        return similarities.round(3)


class _Comparison:
    """Measures by which single images are compared: each view, and the clusters that they fall in. Two images of one
    class can look quite different and still be linked through others.
    """

    def __init__(self, sample: Mapping[str, Floats]) -> None:
        frozen = {kind: view for kind, view in sample.items() if kind != RETRAINED_VIEW}
        # An image that many tasks show would otherwise be its own neighbours.
        distinct = list({row.tobytes(): number for number, row in enumerate(np.hstack(list(frozen.values())))}.values())
        pool = Pool({kind: view[distinct[:MAX_LINKED]] for kind, view in frozen.items()})
        self._reductions, self._known = pool.reductions, pool.features(slice(None))
        self._modes = graph_modes(self._known, CLUSTER_MODES)
        self.shares = np.array(
            [(1 - CLUSTER_SHARE) / len(frozen)] * len(frozen) + [CLUSTER_SHARE / len(WALKS)] * len(WALKS)
        )
        """The weight of each measure."""

    def __call__(self, images: Mapping[str, Floats]) -> list[Floats]:
        """For each measure, a unit vector of each image."""
        pool = Pool.along(self._reductions, images)
        direct = np.split(pool.unwhitened(slice(None)), len(self._reductions), axis=1)
        places = self._modes.vectors[neighbours(pool.features(slice(None)), self._known)].mean(axis=1)
        walked = (places * np.maximum(self._modes.persistence, 0) ** steps for steps in WALKS)
        return [normalize(vectors) for vectors in (*direct, *walked)]
