"""Gaussian-process regression from a pool's features to one-hot labels, refined on the unlabelled images."""

import numpy as np
from scipy.linalg import solve
from scipy.special import softmax

from aicl.kernel import Kernel
from aicl.pool import Pool, row_chunks
from aicl.questions import Flags, Floats, Ints

# These bound the cubic steps, so that time grows linearly with the pool and hardly at all with further examples.
MAX_ANCHORS, MAX_UNLABELLED = 1600, 800
PSEUDO_LABEL_SHARPNESS, PSEUDO_LABEL_NOISE = 8.0, 2.0


class Regression:
    def __init__(self, pool: Pool, rows: Ints, truth: Floats, trained: Flags) -> None:
        """`truth` is one-hot, (rows, decisions, options). `trained` flags the rows that a retrained view has seen."""
        seen = truth.any(axis=0)
        self._even_odds = (seen / seen.sum(axis=-1, keepdims=True)).astype(np.float32)
        targets = truth - self._even_odds
        self.kernel = Kernel.fit(pool, rows, targets, trained)

        unlabelled = pool.sample(np.setdiff1d(np.arange(len(pool)), rows), MAX_UNLABELLED)
        anchors = self._anchors(rows, targets)
        rows, targets, noise = rows[anchors], targets[anchors], np.full(len(anchors), self.kernel.noise)
        self._solve(rows, targets, noise)
        # Then again, with unlabelled rows as noisy examples of their predicted labels.
        guesses = softmax(np.where(seen, PSEUDO_LABEL_SHARPNESS * self(unlabelled), -np.inf), axis=-1)
        self._solve(
            np.concatenate([rows, unlabelled]),
            np.concatenate([targets, guesses - self._even_odds]),
            np.concatenate([noise, np.full(len(unlabelled), PSEUDO_LABEL_NOISE)]),
        )

    def __call__(self, rows: Ints) -> Floats:
        """Outputs of shape (rows, decisions, options), near 1 for the right option and 0 for the others."""
        outputs = np.empty((len(rows), *self._even_odds.shape), dtype=np.float32)
        for chunk in row_chunks(len(rows)):
            covariance = self.kernel.between(self.kernel.features(rows[chunk]), self._centres)
            outputs[chunk] = np.tensordot(covariance, self._duals, axes=1) + self._even_odds
        return outputs

    def _anchors(self, rows: Ints, targets: Floats) -> Ints:
        """Which examples to regress on. Of very many, the first, and those that the first explain worst."""
        everyone = np.arange(len(rows))
        if len(rows) <= MAX_ANCHORS:
            return everyone
        first, others = np.split(everyone, [MAX_ANCHORS // 2])
        self._solve(rows[first], targets[first], np.full(len(first), self.kernel.noise))
        misfit = np.abs(self(rows[others]) - self._even_odds - targets[others]).max(axis=(1, 2))
        return np.concatenate([first, others[np.argsort(-misfit)[: len(first)]]])

    def _solve(self, rows: Ints, targets: Floats, noise: Floats) -> None:
        self._centres = self.kernel.features(rows)
        covariance = self.kernel.between(self._centres, self._centres) + np.diag(noise)
        duals = solve(covariance, targets.reshape(len(rows), -1), assume_a="pos")
        self._duals = duals.reshape(targets.shape).astype(np.float32)
