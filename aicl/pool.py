"""A set of embedded images, in the form that selection, retrieval and the vote share."""

from collections.abc import Callable, Collection, Mapping
from copy import copy
from typing import Self

import numpy as np
from sklearn.preprocessing import normalize

from aicl.questions import Floats, Ints
from aicl.reduction import Reduction
from aicl.views import LIKENESS_VIEW, View, prior_weights
from aicl.views import RETRAINED_VIEW as RETRAINED_VIEW
from aicl.views import TEXT_VIEW as TEXT_VIEW

# Principal components kept of a view. It takes that many to tell a hundred classes apart.
VIEW_WIDTH = 160
# Those kept of a view from a model's middle layers.
MIDDLE_WIDTH = 32
# A pool of more images than this keeps fewer, since the vote's time and memory grow with both.
LARGE_POOL = 20_000
# That share of them.
LARGE_POOL_SHARE = 0.6
# Rows from which the components are found.
FITTED_ROWS = 3000
# Rows that are worked on at a time, which bounds the memory.
CHUNK_ROWS = 4096
# A row's nearest neighbour is looked for among a sample of this many.
MAX_COMPARED = 2000
# Images that are more similar than this count as copies of each other.
NEAR_COPY_SIMILARITY = 0.97
# For a question about some of a task's images, the views of the others keep this much of their prior weight.
OTHER_SLOTS_SHARE = 0.005


ReadViews = Callable[[Ints], Mapping[str, Floats]]
"""From rows to their views, each of shape (rows, any width)."""


class Pool:
    """Each view of the images, such as one layer of one encoder, is standardised over the pool and reduced to its
    principal components, at unit length. Which views matter is left for the labels to say.
    """

    def __init__(self, views: Mapping[str, Floats], seed: int = 0) -> None:
        """`views` holds arrays of shape (images, any width). Rows keep their order throughout the library."""
        self._fill(
            lambda rows: {name: view[rows] for name, view in views.items()}, len(next(iter(views.values()))), seed
        )

    @classmethod
    def streamed(cls, read: ReadViews, size: int, seed: int = 0) -> Self:
        """The same pool, from views that are read a chunk at a time and never all in memory."""
        pool = cls.__new__(cls)
        pool._fill(read, size, seed)
        return pool

    @classmethod
    def along(cls, reductions: Mapping[str, Reduction], views: Mapping[str, Floats]) -> Self:
        """Other images, reduced as those of the pool that has these `reductions`."""
        pool, size = cls.__new__(cls), len(next(iter(views.values())))
        pool.seed, pool.fitted_size = 0, size
        pool._arrange(reductions, lambda rows: {name: views[name][rows] for name in reductions}, size)
        return pool

    def about(self, slots: Collection[int]) -> Self:
        """The same rows, weighted for a question about those of a task's images; about all if there are none."""
        if not slots:
            return self
        pool, shares = copy(self), [1 if set(view.slots) <= set(slots) else OTHER_SLOTS_SHARE for view in self.layout]
        pool.prior_weights = self.prior_weights * shares / (self.prior_weights @ shares)
        return pool

    def extended(self, read: ReadViews, size: int) -> Self:
        """With further rows, up to `size`, reduced along the same axes."""
        pool = copy(self)
        pool.views = np.zeros((size, self.views.shape[1]), dtype=np.float32)
        pool.views[: len(self)] = self.views
        pool._reduce(read, np.arange(len(self), size))
        return pool

    def _fill(self, read: ReadViews, size: int, seed: int) -> None:
        self.seed, self.fitted_size, rows = seed, size, np.arange(size)
        sample = read(_sample(rows, FITTED_ROWS, size, seed))
        self._arrange({name: _reduction(View.named(name), view, size) for name, view in sample.items()}, read, size)

    def _arrange(self, reductions: Mapping[str, Reduction], read: ReadViews, size: int) -> None:
        self.reductions, self.view_names, self.layout = reductions, list(reductions), list(map(View.named, reductions))
        self.prior_weights = prior_weights(self.layout)
        self._widths = np.array([len(reduction.divisors) for reduction in reductions.values()])
        self.views = np.zeros((size, self._widths.sum()), dtype=np.float32)
        """Each row's reduced views, side by side."""
        self._reduce(read, np.arange(size))

    def _reduce(self, read: ReadViews, rows: Ints) -> None:
        for chunk in (rows[part] for part in row_chunks(len(rows))):
            self.views[chunk] = np.hstack([self.reductions[name](view) for name, view in read(chunk).items()])

    def __len__(self) -> int:
        return len(self.views)

    def features(self, rows: Ints | slice, weights: Floats | None = None) -> Floats:
        """Unit vectors whose dot products are the weighted mean of the views' cosine similarities."""
        return self.views[rows] * np.sqrt(self._column_weights(weights))

    def by_view(self, features: Floats) -> list[Floats]:
        """The columns of each view."""
        return np.split(features, self._widths.cumsum()[:-1], axis=1)

    def similarity_to(self, row: int, weights: Floats | None = None) -> Floats:
        """Of every row, as the dot product of their `features`."""
        return self.views @ (self.views[row] * self._column_weights(weights))

    def _column_weights(self, weights: Floats | None) -> Floats:
        weights = self.prior_weights if weights is None else weights / weights.sum()
        return np.repeat(weights.astype(np.float32), self._widths)

    def resemblance(self, rows: Ints, others: Ints, ignore_copies: bool = False) -> Floats:
        """Each row's similarity to the nearest of `others`, by the prior weights."""
        return self.nearness(rows, self.features(self.sample(others, MAX_COMPARED)), ignore_copies)

    def nearness(self, rows: Ints, known: Floats, ignore_copies: bool = False) -> Floats:
        """The same, to the nearest of those `features`."""
        highest = NEAR_COPY_SIMILARITY if ignore_copies else np.inf
        chunks = (self.features(rows[chunk]) @ known.T for chunk in row_chunks(len(rows)))
        return np.concatenate([chunk.max(axis=1, where=chunk <= highest, initial=-1) for chunk in chunks])

    def unwhitened(self, rows: Ints | slice) -> Floats:
        """Like `features`, with each component at its own spread. Whitening lifts the noise, which hides outliers."""
        views = self.views[rows] * np.concatenate([reduction.divisors for reduction in self.reductions.values()])
        return np.hstack([normalize(view) for view in self.by_view(views)]) * np.sqrt(self._column_weights(None))

    def sample(self, rows: Ints, most: int) -> Ints:
        """At most that many of `rows`, in their order. Small changes to `rows` change the sample little."""
        return _sample(rows, most, len(self), self.seed)


def row_chunks(count: int) -> list[slice]:
    return [slice(start, start + CHUNK_ROWS) for start in range(0, count, CHUNK_ROWS)]


def _reduction(view: View, sample: Floats, pool_size: int) -> Reduction:
    width = (MIDDLE_WIDTH if view.is_middle_layer else VIEW_WIDTH) * (LARGE_POOL_SHARE if pool_size > LARGE_POOL else 1)
    # Standardising a retrained view would bring back what training has taught it to ignore.
    as_given = view.kind in (RETRAINED_VIEW, LIKENESS_VIEW)
    return Reduction.fit(sample, min(round(width), sample.shape[1]), standardise=not as_given)


def _sample(rows: Ints, most: int, size: int, seed: int) -> Ints:
    if len(rows) <= most:
        return rows
    lots = np.random.default_rng(seed).random(size)[rows]
    return rows[np.sort(np.argpartition(lots, most)[:most])]
