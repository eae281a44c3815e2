"""A set of embedded images, in the form that selection, retrieval and the vote share."""

from collections.abc import Mapping

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from aicl.questions import Floats, Ints

TEXT_VIEW, RETRAINED_VIEW = "text", "retrained"
# Their share of the weight before any label is known, against 1 for all the image encoders' views together.
# A view retrained on few labels does the vote more harm than good, so it has to earn nearly all of its weight.
PRIOR_SHARES = {TEXT_VIEW: 1.0, RETRAINED_VIEW: 0.01}
VIEW_WIDTH = 32
FITTED_ROWS = 3000
CHUNK_ROWS, MAX_COMPARED = 8192, 2000
NEAR_COPY_SIMILARITY = 0.97


class Pool:
    """Each view of the images, such as one layer of one encoder, is standardised over the pool and reduced to its
    principal components, at unit length. Which views matter is left for the labels to say.
    """

    def __init__(self, views: Mapping[str, Floats], seed: int = 0) -> None:
        """`views` holds arrays of shape (images, any width). Rows keep their order throughout the library."""
        self.seed = seed
        self.view_names = list(views)
        rows = np.arange(len(next(iter(views.values()))))
        self.views = np.zeros((len(rows), len(views), VIEW_WIDTH), dtype=np.float32)
        fitted = self.sample(rows, FITTED_ROWS)
        for index, (name, view) in enumerate(views.items()):
            # Standardising a retrained view would bring back what training has taught it to ignore.
            _reduce(view, fitted, standardise=name != RETRAINED_VIEW, out=self.views[:, index])
        image_views = sum(name not in PRIOR_SHARES for name in views)
        weights = np.array([PRIOR_SHARES.get(name) or 1 / image_views for name in views])
        self.prior_weights = weights / weights.sum()

    def __len__(self) -> int:
        return len(self.views)

    def features(self, rows: Ints | slice, weights: Floats | None = None) -> Floats:
        """Unit vectors whose dot products are the weighted mean of the views' cosine similarities."""
        weights = self.prior_weights if weights is None else weights / weights.sum()
        weighted = self.views[rows] * np.sqrt(weights, dtype=np.float32)[:, None]
        return weighted.reshape(len(weighted), len(weights) * VIEW_WIDTH)

    def resemblance(self, rows: Ints, others: Ints, ignore_copies: bool = False) -> Floats:
        """Each row's similarity to the nearest of `others`, by the prior weights."""
        known = self.features(self.sample(others, MAX_COMPARED))
        highest = NEAR_COPY_SIMILARITY if ignore_copies else np.inf
        chunks = (self.features(rows[chunk]) @ known.T for chunk in row_chunks(len(rows)))
        return np.concatenate([chunk.max(axis=1, where=chunk <= highest, initial=-1) for chunk in chunks])

    def sample(self, rows: Ints, most: int) -> Ints:
        """At most that many of `rows`, in their order. Small changes to `rows` change the sample little."""
        if len(rows) <= most:
            return rows
        lots = np.random.default_rng(self.seed).random(len(self))[rows]
        return rows[np.sort(np.argpartition(lots, most)[:most])]


def row_chunks(count: int) -> list[slice]:
    return [slice(start, start + CHUNK_ROWS) for start in range(0, count, CHUNK_ROWS)]


def _reduce(view: Floats, fitted_rows: Ints, standardise: bool, out: Floats) -> None:
    fitted = normalize(view[fitted_rows].astype(np.float32))
    mean, spread = (fitted.mean(axis=0), fitted.std(axis=0)) if standardise else (0, 1)
    spread += 1e-3 * np.mean(spread) + 1e-6
    axes = randomized_svd(normalize((fitted - mean) / spread), VIEW_WIDTH, n_iter=3, random_state=0)[2]
    for rows in row_chunks(len(view)):
        out[rows, : len(axes)] = normalize((normalize(view[rows].astype(np.float32)) - mean) / spread @ axes.T)
    # A view in which all images are alike still has to say that they are.
    out[~out.any(axis=1), 0] = 1
