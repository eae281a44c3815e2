"""Spectral-based Representative Sampling (SRS), continued by uncertainty once there are labels."""

import numpy as np

from aicl.questions import Ints
from aicl.selection import Round
from aicl.selectors.clustering import MAX_CLUSTERED, ranked_clusters, spectral_clusters
from aicl.vote import Vote

# The first round picks one image from each of at most this many clusters.
MAX_CLUSTERS = 100
# And of at least this many, unless that is over a third of the budget.
FEWEST_CLUSTERS = 10
# Later rounds choose among a sample of this many images.
MAX_COVERED = 2000
# How fast a pick stops standing for an image as their similarity falls.
COVERAGE_DECAY = 3.0
# From this many examples on, a pick's own uncertainty counts in full.
EXAMPLES_TO_TRUST_MARGINS = 30


def srs(now: Round) -> list[int]:
    free = now.urgent if len(now.urgent) else now.free
    first_round = min(max(now.budget // 4, min(now.budget // 3 + 1, FEWEST_CLUSTERS)), MAX_CLUSTERS)
    if len(now.taken) < first_round and (picks := _representatives(now.vote, now.taken, free, first_round)):
        return picks
    return _uncertain_and_uncovered(now.vote, now.taken, free, min(now.left, max(now.wanted, now.budget // 20)))


def _representatives(vote: Vote, taken: Ints, free: Ints, count: int) -> list[int]:
    """SRS with one cluster for each pick: the centre of every cluster that has no example or pick yet."""
    rows = np.concatenate([taken, vote.pool.sample(free, MAX_CLUSTERED)])
    features = vote.pool.features(rows)
    clusters = ranked_clusters(features, spectral_clusters(features, count, vote.pool.seed))
    return [int(rows[cluster[0]]) for cluster in clusters if cluster.min() >= len(taken)][: count - len(taken)]


def _uncertain_and_uncovered(vote: Vote, taken: Ints, free: Ints, count: int) -> list[int]:
    """Greedily take the rows that stand for the most uncertainty that no example or pick stands for yet."""
    rows = vote.pool.sample(free, MAX_COVERED)
    features = vote.pool.features(rows, vote.view_weights)
    closeness = np.exp(COVERAGE_DECAY * (features @ features.T - 1))
    nearest_taken = (features @ vote.pool.features(taken, vote.view_weights).T).max(axis=1, initial=-1)
    covered = np.exp(COVERAGE_DECAY * (nearest_taken - 1))
    uncertainty = ((1 - vote.margins(rows)) ** 2 + 1e-3).astype(np.float32)
    # Once margins can be trusted, a pick should also be uncertain itself.
    own_weight = uncertainty ** (2 * min(1, len(vote.examples) / EXAMPLES_TO_TRUST_MARGINS) ** 2)
    picks: list[int] = []
    for _ in range(min(count, len(rows))):
        gains = np.maximum(closeness - covered, 0) @ uncertainty * own_weight
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        covered = np.maximum(covered, closeness[picks[-1]])
    return rows[picks].tolist()
