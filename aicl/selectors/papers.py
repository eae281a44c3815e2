"""SRS as its paper has it, and the paper's two baselines."""

import numpy as np

from aicl.selection import Round
from aicl.selectors.clustering import MAX_CLUSTERED, Clustering, ranked_clusters, spectral_clusters

# The paper's number of images in a batch.
PAPER_BATCH = 64


def srs_paper(now: Round, clustering: Clustering = spectral_clusters) -> list[int]:
    """In each early batch, one cluster for each class, and from each cluster in turn the row nearest its centre."""
    pool, classes = now.vote.pool, max(len(question.classes) for question in now.vote.questions)
    size = min(max(PAPER_BATCH, 2 * now.left // now.batches + 1), MAX_CLUSTERED)
    picks: list[int] = []
    for number in range(now.batches):
        rows = now.free[number * size : (number + 1) * size]
        if len(rows):
            features = pool.features(rows)
            clusters = ranked_clusters(features, clustering(features, min(classes, len(rows)), pool.seed))
            in_turn = sorted((rank, int(rows[i])) for cluster in clusters for rank, i in enumerate(cluster))
            picks += [row for _, row in in_turn[: -((len(picks) - now.left) // (now.batches - number))]]
    return picks


def at_random(now: Round) -> list[int]:
    return np.random.default_rng(now.vote.pool.seed).permutation(now.free)[: now.left].tolist()


def from_the_beginning(now: Round) -> list[int]:
    return now.free[: now.left].tolist()
