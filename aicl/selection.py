"""Choosing the images that experts label."""

import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from aicl.questions import Floats, Ints
from aicl.strategies import Selection
from aicl.vote import Vote

# Picks are chosen at least this far ahead of the experts.
LEAST_LEAD = 6
GRAPH_NEIGHBOURS = 10
# Larger pools are stood for by a sample, so that the quadratic steps have a fixed cost.
MAX_CLUSTERED, MAX_COVERED, MAX_CLUSTERS = 1500, 2000, 100
COVERAGE_DECAY = 3.0
EXAMPLES_TO_TRUST_MARGINS = 30
PAPER_BATCH = 64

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


@dataclass(frozen=True)
class Picker:
    budget: int
    strategy: Selection = Selection.SRS
    batches: int = 1
    """The paper's v: `srs-paper` spends the budget on this many first batches of the pool."""
    clustering: Clustering = spectral_clusters
    """What `srs-paper` clusters with."""

    def top_up(
        self,
        vote: Vote,
        queued: Sequence[int],
        labelled: int,
        lead: int,
        candidates: Collection[int],
        urgent: Collection[int] = (),
    ) -> list[int]:
        """Extend the queue of picks by whole rounds until it holds `lead` of them or all that the budget has left.

        `labelled` of the budget is spent. Examples and queued rows are never picked from `candidates`, and while
        any of those are `urgent`, as after a shift in the data, SRS picks no others.
        """
        queue, left = list(queued), max(self.budget - labelled, 0)
        while len(queue) < min(lead, left):
            taken = np.array([*vote.examples, *queue], dtype=int)
            free = np.setdiff1d(np.fromiter(candidates, dtype=int), taken)
            if not len(free):
                break
            if self.strategy is Selection.SRS and (pressing := np.isin(free, list(urgent))).any():
                free = free[pressing]
            spent = labelled + len(queue)
            queue += self._round(vote, taken, free, spent, wanted=min(lead, left) - len(queue))
        return queue[:left]

    def _round(self, vote: Vote, taken: Ints, free: Ints, spent: int, wanted: int) -> list[int]:
        pool, left = vote.pool, self.budget - spent
        if self.strategy is Selection.BEGIN:
            return free[:left].tolist()
        if self.strategy is Selection.RANDOM:
            return np.random.default_rng(pool.seed).permutation(free)[:left].tolist()
        if self.strategy is Selection.SRS_PAPER:
            return self._as_in_the_paper(vote, free, left)
        first_round = min(max(self.budget // 4, min(self.budget // 2, 10)), MAX_CLUSTERS)
        if len(taken) < first_round and (picks := _representatives(vote, taken, free, first_round)):
            return picks
        return _uncertain_and_uncovered(vote, taken, free, min(left, max(wanted, self.budget // 20)))

    def _as_in_the_paper(self, vote: Vote, free: Ints, count: int) -> list[int]:
        """In each early batch, one cluster for each class, and from each cluster in turn the row nearest its centre."""
        size = min(max(PAPER_BATCH, 2 * count // self.batches + 1), MAX_CLUSTERED)
        picks: list[int] = []
        for number in range(self.batches):
            rows = free[number * size : (number + 1) * size]
            if len(rows):
                classes = max(len(question.classes) for question in vote.questions)
                features = vote.pool.features(rows)
                clusters = _ranked_clusters(
                    features, self.clustering(features, min(classes, len(rows)), vote.pool.seed)
                )
                in_turn = sorted((rank, int(rows[i])) for cluster in clusters for rank, i in enumerate(cluster))
                picks += [row for _, row in in_turn[: -((len(picks) - count) // (self.batches - number))]]
        return picks


def _ranked_clusters(features: Floats, assigned: Ints) -> list[Ints]:
    """Largest first, each ordered from its centre outwards."""
    clusters = sorted((np.flatnonzero(assigned == cluster) for cluster in np.unique(assigned)), key=len, reverse=True)
    return [rows[np.argsort(-features[rows] @ features[rows].mean(axis=0), kind="stable")] for rows in clusters]


def _representatives(vote: Vote, taken: Ints, free: Ints, count: int) -> list[int]:
    """SRS with one cluster for each pick: the centre of every cluster that has no example or pick yet."""
    rows = np.concatenate([taken, vote.pool.sample(free, MAX_CLUSTERED)])
    features = vote.pool.features(rows)
    clusters = _ranked_clusters(features, spectral_clusters(features, count, vote.pool.seed))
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
