"""A set of embedded images, in the form that selection, retrieval and the vote share."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Self

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from aicl.questions import Floats, Ints

# The name of the view that holds a task's question.
TEXT_VIEW = "text"
# The name of the view that a retrained encoder gives.
RETRAINED_VIEW = "retrained"
# Their share of the weight before any label is known, against 1 for all the image encoders' views together.
# A view retrained on few labels does the vote more harm than good, so it has to earn nearly all of its weight.
PRIOR_SHARES = {TEXT_VIEW: 1.0, RETRAINED_VIEW: 0.01}
# Principal components kept of each view.
VIEW_WIDTH = 48
# A pool of more images than this keeps fewer, since the vote's time and memory grow with both.
LARGE_POOL = 20_000
# That many.
LARGE_POOL_WIDTH = 32
# Each component is divided by this power of its spread, so that the strongest do not drown the others.
WHITENING = 0.3
# Rows from which the components are found.
FITTED_ROWS = 3000
# Rows that are worked on at a time, which bounds the memory.
CHUNK_ROWS = 4096
# A row's nearest neighbour is looked for among a sample of this many.
MAX_COMPARED = 2000
# Images that are more similar than this count as copies of each other.
NEAR_COPY_SIMILARITY = 0.97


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

    def extended(self, read: ReadViews, size: int) -> Self:
        """With further rows, up to `size`, reduced along the same axes."""
        pool = copy(self)
        pool.views = np.zeros((size, *self.views.shape[1:]), dtype=np.float32)
        pool.views[: len(self)] = self.views
        pool._reduce(read, np.arange(len(self), size))
        return pool

    def _fill(self, read: ReadViews, size: int, seed: int) -> None:
        self.seed, self.fitted_size, rows = seed, size, np.arange(size)
        sample = read(_sample(rows, FITTED_ROWS, size, seed))
        self.view_names = list(sample)
        width = VIEW_WIDTH if size <= LARGE_POOL else LARGE_POOL_WIDTH
        # Standardising a retrained view would bring back what training has taught it to ignore.
        self._reductions = {name: _Reduction(view, width, name != RETRAINED_VIEW) for name, view in sample.items()}
        self.views = np.zeros((size, len(sample), width), dtype=np.float32)
        self._reduce(read, rows)
        image_views = sum(name not in PRIOR_SHARES for name in sample)
        weights = np.array([PRIOR_SHARES.get(name) or 1 / image_views for name in sample])
        self.prior_weights = weights / weights.sum()

    def _reduce(self, read: ReadViews, rows: Ints) -> None:
        for chunk in (rows[part] for part in row_chunks(len(rows))):
            for index, (name, view) in enumerate(read(chunk).items()):
                self.views[chunk, index] = self._reductions[name](view)

    def __len__(self) -> int:
        return len(self.views)

    def features(self, rows: Ints | slice, weights: Floats | None = None) -> Floats:
        """Unit vectors whose dot products are the weighted mean of the views' cosine similarities."""
        weights = self.prior_weights if weights is None else weights / weights.sum()
        weighted = self.views[rows] * np.sqrt(weights, dtype=np.float32)[:, None]
        return weighted.reshape(len(weighted), len(weights) * self.views.shape[2])

    def similarity_to(self, row: int, weights: Floats | None = None) -> Floats:
        """Of every row, as the dot product of their `features`."""
        weights = self.prior_weights if weights is None else weights / weights.sum()
        query = self.views[row] * weights.astype(np.float32)[:, None]
        return self.views.reshape(len(self), -1) @ query.ravel()

    def resemblance(self, rows: Ints, others: Ints, ignore_copies: bool = False) -> Floats:
        """Each row's similarity to the nearest of `others`, by the prior weights."""
        known = self.features(self.sample(others, MAX_COMPARED))
        highest = NEAR_COPY_SIMILARITY if ignore_copies else np.inf
        chunks = (self.features(rows[chunk]) @ known.T for chunk in row_chunks(len(rows)))
        return np.concatenate([chunk.max(axis=1, where=chunk <= highest, initial=-1) for chunk in chunks])

    def unwhitened(self, rows: Ints | slice) -> Floats:
        """Like `features`, with each component at its own spread. Whitening lifts the noise, which hides outliers."""
        views = self.views[rows] * np.array([reduction.divisors for reduction in self._reductions.values()])
        views *= np.sqrt(self.prior_weights)[:, None] / (np.linalg.norm(views, axis=-1, keepdims=True) + 1e-12)
        return views.reshape(len(views), -1)

    def sample(self, rows: Ints, most: int) -> Ints:
        """At most that many of `rows`, in their order. Small changes to `rows` change the sample little."""
        return _sample(rows, most, len(self), self.seed)


def row_chunks(count: int) -> list[slice]:
    return [slice(start, start + CHUNK_ROWS) for start in range(0, count, CHUNK_ROWS)]


def _sample(rows: Ints, most: int, size: int, seed: int) -> Ints:
    if len(rows) <= most:
        return rows
    lots = np.random.default_rng(seed).random(size)[rows]
    return rows[np.sort(np.argpartition(lots, most)[:most])]


class _Reduction:
    def __init__(self, sample: Floats, width: int, standardise: bool) -> None:
        fitted = normalize(sample.astype(np.float32))
        self._mean: Floats | int = fitted.mean(axis=0) if standardise else 0
        spread = fitted.std(axis=0) if standardise else np.float32(1)
        self._spread = spread + (1e-3 * np.mean(spread) + 1e-6)
        _, strengths, axes = randomized_svd(normalize(self._standardised(sample)), width, n_iter=3, random_state=0)
        self._width, power = width, WHITENING if standardise else 0
        self.divisors = np.ones(width, dtype=np.float32)
        self.divisors[: len(axes)] = (strengths + 1e-3 * strengths[0] + 1e-9) ** power
        self._axes = axes / self.divisors[: len(axes), None]

    def __call__(self, view: Floats) -> Floats:
        reduced = np.zeros((len(view), self._width), dtype=np.float32)
        reduced[:, : len(self._axes)] = normalize(self._standardised(view) @ self._axes.T)
        # A view in which all images are alike still has to say that they are.
        reduced[~reduced.any(axis=1), 0] = 1
        return reduced

    def _standardised(self, view: Floats) -> Floats:
        return (normalize(view.astype(np.float32), copy=False) - self._mean) / self._spread
