"""The graph that links each image to its nearest others."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from aicl.questions import Floats, Ints

# Each image is linked to this many nearest others.
GRAPH_NEIGHBOURS = 10


class Modes(NamedTuple):
    """The slowest modes of a random walk on the graph. They vary little within a cluster."""

    persistence: Floats
    """The share of each mode that is left after one step."""
    vectors: Floats
    """(images, modes)."""


def neighbours(features: Floats, known: Floats) -> Ints:
    """For each unit vector, its nearest among those `known`, itself too if it is one of them."""
    count = min(GRAPH_NEIGHBOURS + 1, len(known))
    return np.argpartition(-features @ known.T, count - 1)[:, :count]


def graph_modes(features: Floats, count: int) -> Modes:
    size = len(features)
    graph = np.zeros((size, size), dtype=np.float32)
    np.put_along_axis(graph, neighbours(features, features), 1, axis=1)
    graph += graph.T
    scale = graph.sum(axis=1) ** -0.5
    return Modes(*eigh(graph * scale * scale[:, None], subset_by_index=[max(size - count, 0), size - 1]))
