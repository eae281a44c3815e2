"""Choosing the examples that go with an image."""

from collections.abc import Container, Sequence

import numpy as np
from scipy.spatial.distance import cdist

from aicl.kinship import in_one_group
from aicl.pool import NEAR_COPY_SIMILARITY
from aicl.questions import Floats, Ints
from aicl.strategies import Distance, Prompting
from aicl.views import LIKENESS_VIEW, RETRAINED_VIEW, TEXT_VIEW
from aicl.vote import Vote


class Retriever:
    def __init__(
        self, vote: Vote, count: int, distance: Distance = Distance.COSINE, withheld: Container[int] = ()
    ) -> None:
        """`withheld` rows are never given as examples."""
        self._vote, self._count, self._distance = vote, count, distance
        self._rows = np.array([row for row in vote.examples if row not in withheld], dtype=int)
        self._weights = _retrieval_weights(vote)
        self._features = vote.pool.features(self._rows, self._weights).astype(float)
        # A question about one of a task's images is given away by a copy of that image alone.
        pools = map(vote.pool.about, {(), *(question.slots for question in vote.questions)})
        self._plain_features = [(pool, pool.features(self._rows)) for pool in pools]

    def examples_for(self, row: int, prompting: Prompting = Prompting.SIM_TOPK_PC) -> list[int]:
        """Rows of examples, nearest first. For a row that is itself an example, nothing that gives its label away."""
        if prompting is Prompting.ZERO_SHOT or not len(self._rows):
            return []
        ranked = self._ranked([row])[0]
        if row in self._vote.examples:
            ranked = ranked[~np.isin(ranked, self.kin_of(row))]
        if prompting is Prompting.RANDOM_PR:
            ranked = np.random.default_rng([self._vote.pool.seed, row]).permutation(np.sort(ranked))
        if prompting is Prompting.CONTRASTIVE:
            return self._of_likeliest_classes(row, ranked)
        return ranked[: self._count].tolist()

    def nearest(self, rows: Sequence[int]) -> list[list[int]]:
        """For each row, the nearest examples, itself among them if it is one."""
        return self._ranked(rows)[:, : self._count].tolist() if len(self._rows) else [[] for _ in rows]

    def kin_of(self, row: int) -> Ints:
        """The examples that are this row, or all but, or in its group."""
        kin = in_one_group(self._vote.groups, np.array([row]), self._rows)[0]
        for pool, features in self._plain_features:
            kin |= features @ pool.features(np.array([row]))[0] > NEAR_COPY_SIMILARITY
        return self._rows[kin]

    def _ranked(self, rows: Sequence[int]) -> Ints:
        """All examples, nearest first: (rows, examples)."""
        queries = self._vote.pool.features(np.array(rows), self._weights).astype(float)
        # The features are unit vectors, so cosine and Euclidean distance both follow the dot product.
        if self._distance is Distance.MANHATTAN:
            distances = cdist(queries, self._features, "cityblock")
        else:
            distances = -queries @ self._features.T
        return self._rows[np.argsort(distances, axis=1, kind="stable")]

    def _of_likeliest_classes(self, row: int, ranked: Ints) -> list[int]:
        ballot = self._vote.ballots[0]
        held_out = np.flatnonzero(ballot.held_out_rows == row)
        logs = ballot.held_out[held_out[0]] if len(held_out) else ballot.log_probabilities[row]
        likeliest = np.argsort(-(logs[:, 1] if ballot.question.multiple else logs[0]))
        chosen: list[int] = []
        for name in (ballot.question.classes[index] for index in likeliest):
            of_class = (int(other) for other in ranked if name in ballot.labels.get(other, ()) and other not in chosen)
            if (nearest := next(of_class, None)) is not None:
                chosen.append(nearest)
            if len(chosen) == max(self._count, 2):
                break
        return [int(other) for other in ranked if other in chosen]


def _retrieval_weights(vote: Vote) -> Floats:
    """After retraining, that view alone stands for the image: this is InvariantSelectPR."""
    kinds = np.array([view.kind for view in vote.pool.layout])
    if not (retrained := kinds == RETRAINED_VIEW).any():
        return vote.view_weights
    kept = np.isin(kinds, [TEXT_VIEW, LIKENESS_VIEW]) * vote.view_weights
    shares = retrained * vote.view_weights
    return kept + shares / shares.sum() * (1 - kept.sum())
