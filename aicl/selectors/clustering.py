"""Clusters of images, from which both forms of SRS pick."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from aicl.questions import Floats, Ints

# Each image is linked to this many nearest others.
GRAPH_NEIGHBOURS = 10
# No more images are clustered at once, so that the quadratic steps have a fixed cost.
MAX_CLUSTERED = 1500

Clustering = Callable[[Floats, int, int], Ints]
"""From features, the number of clusters and a seed to each row's cluster."""


def spectral_clusters(features: Floats, count: int, seed: int) -> Ints:
    """The cluster of each unit vector, from their neighbour graph."""
    size = len(features)
    count, neighbours = min(count, size), min(GRAPH_NEIGHBOURS + 1, size)
    graph = np.zeros((size, size), dtype=np.float32)
    np.put_along_axis(graph, np.argpartition(-features @ features.T, neighbours - 1)[:, :neighbours], 1, axis=1)
    graph += graph.T
    scale = graph.sum(axis=1) ** -0.5
    modes = eigh(graph * scale * scale[:, None], subset_by_index=[size - count, size - 1])[1]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return KMeans(count, n_init=1, random_state=seed).fit_predict(normalize(modes))


def ranked_clusters(features: Floats, assigned: Ints) -> list[Ints]:
    """Largest first, each ordered from its centre outwards."""
    clusters = sorted((np.flatnonzero(assigned == cluster) for cluster in np.unique(assigned)), key=len, reverse=True)
    return [rows[np.argsort(-features[rows] @ features[rows].mean(axis=0), kind="stable")] for rows in clusters]
