"""Clusters of images, from which both forms of SRS pick."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from aicl.graph import graph_modes
from aicl.questions import Floats, Ints

# No more images are clustered at once, so that the quadratic steps have a fixed cost.
MAX_CLUSTERED = 1500

Clustering = Callable[[Floats, int, int], Ints]
"""From features, the number of clusters and a seed to each row's cluster."""


def spectral_clusters(features: Floats, count: int, seed: int) -> Ints:
    """The cluster of each unit vector, from their neighbour graph."""
    count = min(count, len(features))
    modes = graph_modes(features, count).vectors
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return KMeans(count, n_init=1, random_state=seed).fit_predict(normalize(modes))


def ranked_clusters(features: Floats, assigned: Ints) -> list[Ints]:
    """Largest first, each ordered from its centre outwards."""
    clusters = sorted((np.flatnonzero(assigned == cluster) for cluster in np.unique(assigned)), key=len, reverse=True)
    return [rows[np.argsort(-features[rows] @ features[rows].mean(axis=0), kind="stable")] for rows in clusters]
