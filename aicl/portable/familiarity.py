"""Telling whether a new image is unlike all those that a model was made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from aicl.kinship import are_kin
from aicl.pool import MAX_COMPARED, Pool, ReadViews
from aicl.questions import Flags, Floats, Ints
from aicl.views import LIKENESS_VIEW, RETRAINED_VIEW

# Coordinates that are compared of each view. The principal components would hide what the pool never varied in.
COORDINATES = 64
# About this share of new images of the usual kind is flagged.
FLAGGED_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Familiarity:
    known: Floats
    """The coordinates of a sample of the pool."""
    reach: float
    """Nearly all of those have another within this distance."""

    @classmethod
    def fit(cls, pool: Pool, rows: Ints, read: ReadViews) -> Self:
        sample = pool.sample(rows, MAX_COMPARED)
        known = _coordinates(pool, read(sample))
        apart = ~(are_kin(pool, {}, sample, sample) | np.eye(len(sample), dtype=bool))
        nearest = euclidean_distances(known).min(axis=1, where=apart, initial=np.inf)
        nearest = nearest[np.isfinite(nearest)]
        return cls(known.astype(np.float16), float(np.quantile(nearest, 1 - FLAGGED_SHARE)) if len(nearest) else 0)

    def unfamiliar(self, pool: Pool, views: Mapping[str, Floats]) -> Flags:
        """`pool` holds the new images' `views`, reduced along the model's axes."""
        return euclidean_distances(_coordinates(pool, views), self.known.astype(np.float32)).min(axis=1) > self.reach


def _coordinates(pool: Pool, views: Mapping[str, Floats]) -> Floats:
    names = (view.name for view in pool.layout if view.kind not in (LIKENESS_VIEW, RETRAINED_VIEW))
    return np.hstack([pool.reductions[name].standardised(views[name])[:, :COORDINATES] for name in names])
