"""Gaussian-process regression from a pool's features to one-hot labels, refined on the unlabelled images."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve
from scipy.special import softmax

from aicl.pool import Pool, row_chunks
from aicl.questions import Flags, Floats, Ints
from aicl.voting.class_balance import class_shifts, pseudo_labels
from aicl.voting.kernel import MAX_EXPLAINED, Kernel

# Examples that are regressed on. Solving takes cubic time, so this keeps further ones cheap.
MAX_ANCHORS = 1600
# Unlabelled images that join them with their predicted labels.
MAX_UNLABELLED = 800
# The variance of the noise in their predicted labels.
PSEUDO_LABEL_NOISE = 2.0
# The probability, before any label, that guesses from class names are of use.
PRIOR_CREDIBLE = 0.3
# The largest share of those guesses that the regression starts from.
MOST_CREDIT = 1.0
# That share is halved at this many examples, which then say most of what the guesses would.
CREDIT_HALVED_AT = 300
# The share that is lost, times this, weights the guesses' logarithms, which still rule out unlikely options.
LOG_GUESS_WEIGHT = 0.03


@dataclass(frozen=True, eq=False)
class Start:
    """The outputs before any example is consulted."""

    even_odds: Floats
    credit: float = 0
    """The share of the guesses that is added to them."""

    def __call__(self, rows: Ints, guesses: Floats | None) -> Floats:
        start = np.tile(self.even_odds.astype(np.float32), (len(rows), 1, 1))
        return start if guesses is None else start + self.credit * self.leaning(guesses[rows])

    def leaning(self, guesses: Floats) -> Floats:
        return (guesses - self.even_odds).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Fit:
    """All that a regression has learnt. It applies to any pool that is reduced along the same axes."""

    kernel: Kernel
    start: Start
    centres: Floats
    duals: Floats
    shifts: Floats
    """Added to every row's outputs."""
    log_guess_weight: float = 0

    def __call__(self, pool: Pool, rows: Ints, guesses: Floats | None) -> Floats:
        outputs = self.start(rows, guesses) + self.shifts
        outputs += self.log_guesses(rows, guesses)
        for chunk in row_chunks(len(rows)):
            covariance = self.kernel.between(pool.features(rows[chunk], self.kernel.weights), self.centres)
            outputs[chunk] += np.tensordot(covariance, self.duals, axes=1)
        return outputs

    def log_guesses(self, rows: Ints, guesses: Floats | None) -> Floats | float:
        """What the logarithms of the guesses add to the outputs."""
        if guesses is None:
            return 0
        return self.log_guess_weight * np.log(guesses[rows] / guesses[rows].max(axis=-1, keepdims=True) + 1e-6)


class Regression:
    def __init__(self, pool: Pool, rows: Ints, truth: Floats, trained: Flags, guesses: Floats | None = None) -> None:
        """`truth` is one-hot, (rows, decisions, options). `trained` flags the rows that a retrained view has seen.

        `guesses` are probabilities for the whole pool that need no labels, such as zero-shot ones. The regression
        starts from them as far as the labels bear them out.
        """
        seen = truth.any(axis=0)
        self._pool, self._guesses, self._start = pool, guesses, Start(seen / seen.sum(axis=-1, keepdims=True))
        targets = truth - self._start.even_odds
        self.kernel = Kernel.fit(pool, rows, targets, trained)
        credit = 0 if guesses is None else self._credit(rows, targets, self._start.leaning(guesses[rows]))
        self._start = replace(self._start, credit=credit / (1 + len(rows) / CREDIT_HALVED_AT))

        unlabelled = pool.sample(np.delete(np.arange(len(pool)), rows), MAX_UNLABELLED)
        anchors = self._anchors(rows, truth)
        rows, truth, noise = rows[anchors], truth[anchors], np.full(len(anchors), self.kernel.noise)
        self._solve(rows, truth, noise)
        # Then again, with unlabelled rows as noisy examples of their predicted labels.
        predicted = pseudo_labels(self(unlabelled), truth)
        self._solve(
            np.concatenate([rows, unlabelled]),
            np.concatenate([truth, predicted]),
            np.concatenate([noise, np.full(len(unlabelled), PSEUDO_LABEL_NOISE)]),
        )
        self.fit: Fit = replace(self.fit, log_guess_weight=LOG_GUESS_WEIGHT * (credit - self._start.credit))
        # This equals `self(unlabelled)`: at a row that was regressed on, the fit is its label less noise times dual.
        fitted = predicted - PSEUDO_LABEL_NOISE * self.fit.duals[len(rows) :]
        outputs = fitted + self.fit.log_guesses(unlabelled, guesses)
        self.fit = replace(self.fit, shifts=class_shifts(outputs, truth, self._start.credit))

    def __call__(self, rows: Ints) -> Floats:
        """Outputs of shape (rows, decisions, options), near 1 for the right option and 0 for the others."""
        return self.fit(self._pool, rows, self._guesses)

    def _credit(self, rows: Ints, targets: Floats, leaning: Floats) -> float:
        """The posterior mean of the share of the guesses to start from, which may well be none."""
        count = min(len(rows), MAX_EXPLAINED)
        targets, leaning = targets[:count].reshape(count, -1), leaning[:count].reshape(count, -1)
        features = self._pool.features(rows[:count], self.kernel.weights)
        precision = np.linalg.inv(self.kernel.between(features, features) + self.kernel.noise * np.eye(count))
        shares = np.linspace(0, MOST_CREDIT, 11)
        misfits = np.array([np.sum(rest * (precision @ rest)) for rest in (targets - s * leaning for s in shares)])
        prior = np.where(shares > 0, PRIOR_CREDIBLE / 10, 1 - PRIOR_CREDIBLE)
        fit = -count * np.linalg.matrix_rank(targets) / 2 * np.log(misfits + 1e-9)
        return float(softmax(fit + np.log(prior)) @ shares)

    def _anchors(self, rows: Ints, truth: Floats) -> Ints:
        """Which examples to regress on. Of very many, the first, and those that the first explain worst."""
        everyone = np.arange(len(rows))
        if len(rows) <= MAX_ANCHORS:
            return everyone
        first, others = np.split(everyone, [MAX_ANCHORS // 2])
        self._solve(rows[first], truth[first], np.full(len(first), self.kernel.noise))
        misfit = np.abs(self(rows[others]) - truth[others]).max(axis=(1, 2))
        return np.concatenate([first, others[np.argsort(-misfit)[: len(first)]]])

    def _solve(self, rows: Ints, truth: Floats, noise: Floats) -> None:
        centres = self._pool.features(rows, self.kernel.weights)
        covariance = self.kernel.between(centres, centres) + np.diag(noise)
        targets = truth - self._start(rows, self._guesses)
        duals = solve(covariance, targets.reshape(len(rows), -1), assume_a="pos")
        duals = duals.reshape(targets.shape).astype(np.float32)
        self.fit = Fit(self.kernel, self._start, centres, duals, np.zeros_like(duals[0]))
