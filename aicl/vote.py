"""The local prediction: Gaussian-process regression on the examples, refined on the unlabelled images."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve
from scipy.sparse.csgraph import connected_components
from scipy.special import log_softmax, softmax

from aicl.calibration import fit_sharpness
from aicl.kernel import Kernel
from aicl.pool import Pool, row_chunks
from aicl.predictions import Predictions
from aicl.questions import Floats, Ints, Label, Labels, Question

# These bound the cubic steps, so that time grows linearly with the pool and not at all with further examples.
MAX_ANCHORS, MAX_UNLABELLED, MAX_HELD_OUT, MAX_GIVEN = 1600, 800, 250, 100
PSEUDO_LABEL_SHARPNESS, PSEUDO_LABEL_NOISE = 8.0, 2.0
NEAR_COPY_SIMILARITY = 0.97


@dataclass(frozen=True)
class Fit:
    """A regression function: a weighted sum of kernels around some rows' features."""

    kernel: Kernel
    centres: Floats
    duals: Floats
    mean: Floats

    def __call__(self, rows: Ints) -> Floats:
        """Outputs of shape (rows, decisions, options), near 1 for the right option and 0 for the others."""
        outputs = np.empty((len(rows), *self.duals.shape[1:]), dtype=np.float32)
        for chunk in row_chunks(len(rows)):
            outputs[chunk] = np.tensordot(
                self.kernel.between(self.kernel.features(rows[chunk]), self.centres), self.duals, 1
            )
        return outputs + self.mean


class Ballot:
    """The vote on one question."""

    def __init__(
        self, pool: Pool, question: Question, labels: Mapping[int, Label], trained_on: Collection[int]
    ) -> None:
        self.pool, self.question, self.labels = pool, question, labels
        self._rows = np.array(list(labels))
        truth = question.one_hot(list(labels.values()))
        self._seen = truth.any(axis=0)
        self._even_odds = self._seen / self._seen.sum(axis=-1, keepdims=True)
        self._targets = truth - self._even_odds
        trained = np.isin(self._rows, list(trained_on))
        self._judged, given = np.flatnonzero(~trained)[:MAX_HELD_OUT], np.flatnonzero(trained)[:MAX_GIVEN]
        fitted = np.concatenate([given, self._judged])
        informative = len(self._judged) > 0 and self._targets[fitted].any()
        self.kernel = (
            Kernel.fit(pool, self._rows[fitted], self._targets[fitted], len(given))
            if informative
            else Kernel.prior(pool)
        )

    def margins(self, rows: Ints) -> Floats:
        """From 0, a tie in some decision, to 1, as clear as an example."""
        best_two = np.sort(self._fit(rows), axis=-1)[..., -2:]
        return np.clip(np.diff(best_two).min(axis=(1, 2)), 0, 1)

    @cached_property
    def log_probabilities(self) -> Floats:
        """For every row of the pool: (rows, decisions, options)."""
        return self._calibrated(self._fit(np.arange(len(self.pool))))

    @property
    def held_out_rows(self) -> Ints:
        return self._rows[self._judged]

    @cached_property
    def held_out(self) -> Floats:
        """Log probabilities for `held_out_rows`, each found without its own label or those of its near-copies."""
        return self._calibrated(self._held_out_outputs)

    @property
    def held_out_truth(self) -> Floats:
        return self.question.one_hot([self.labels[row] for row in self.held_out_rows])

    def _calibrated(self, outputs: Floats) -> Floats:
        return log_softmax(self._sharpness * outputs, axis=-1)

    @cached_property
    def _sharpness(self) -> float:
        return fit_sharpness(self._held_out_outputs, self.held_out_truth)

    @cached_property
    def _held_out_outputs(self) -> Floats:
        outputs = np.zeros_like(self._targets[self._judged])
        judged = self.pool.features(self.held_out_rows)
        copies = judged @ self.pool.features(self._rows[self._anchors]).T > NEAR_COPY_SIMILARITY
        groups = connected_components(judged @ judged.T > NEAR_COPY_SIMILARITY)[1] if len(judged) else np.zeros(0)
        folds = groups % np.clip(1500 // len(self._anchors), 3, 14)
        for fold in np.unique(folds):
            kept = self._anchors[~copies[folds == fold].any(axis=0)]
            if len(kept):
                outputs[folds == fold] = self._self_trained(kept)(self.held_out_rows[folds == fold])
        return outputs

    @cached_property
    def _fit(self) -> Fit:
        return self._self_trained(self._anchors)

    @cached_property
    def _anchors(self) -> Ints:
        """The examples to regress on. Of very many, the first, and those that the first explain worst."""
        everyone = np.arange(len(self._rows))
        if len(everyone) <= MAX_ANCHORS:
            return everyone
        first, others = np.split(everyone, [MAX_ANCHORS // 2])
        fit = self._regress(self._rows[first], self._targets[first], np.full(len(first), self.kernel.noise))
        misfit = np.abs(fit(self._rows[others]) - fit.mean - self._targets[others]).max(axis=(1, 2))
        return np.concatenate([first, others[np.argsort(-misfit)[: len(first)]]])

    def _self_trained(self, examples: Ints) -> Fit:
        """Regress on the examples, then again with unlabelled rows as noisy examples of their predicted labels."""
        rows, targets, noise = self._rows[examples], self._targets[examples], np.full(len(examples), self.kernel.noise)
        unlabelled = self.pool.sample(np.setdiff1d(np.arange(len(self.pool)), self._rows), MAX_UNLABELLED)
        outputs = self._regress(rows, targets, noise)(unlabelled)
        guesses = softmax(np.where(self._seen, PSEUDO_LABEL_SHARPNESS * outputs, -np.inf), axis=-1)
        return self._regress(
            np.concatenate([rows, unlabelled]),
            np.concatenate([targets, guesses - self._even_odds]),
            np.concatenate([noise, np.full(len(unlabelled), PSEUDO_LABEL_NOISE)]),
        )

    def _regress(self, rows: Ints, targets: Floats, noise: Floats) -> Fit:
        centres = self.kernel.features(rows)
        covariance = self.kernel.between(centres, centres) + np.diag(noise)
        duals = solve(covariance, targets.reshape(len(rows), -1), assume_a="pos").reshape(targets.shape)
        return Fit(self.kernel, centres, duals.astype(np.float32), self._even_odds.astype(np.float32))


class Vote:
    """The vote on every question that has an example."""

    def __init__(
        self,
        pool: Pool,
        questions: Sequence[Question],
        examples: Mapping[int, Labels],
        trained_on: Collection[int] = (),
        zero_shot: Mapping[Question, Floats] | None = None,
    ) -> None:
        """`examples` maps rows to labels, those given blind first: calibration and estimates use the earliest.

        `trained_on` names the rows whose labels a retrained view has seen. They vote, but are never judged.
        `zero_shot` holds log probabilities for the questions that have no example.
        """
        self.pool, self.questions, self.examples = pool, tuple(questions), examples
        self._zero_shot = zero_shot or {}
        labelled = {q: {row: labels[q.name] for row, labels in examples.items() if q.name in labels} for q in questions}
        self.ballots = [Ballot(pool, question, labels, trained_on) for question, labels in labelled.items() if labels]

    @property
    def view_weights(self) -> Floats:
        weights = [ballot.kernel.weights / ballot.kernel.weights.sum() for ballot in self.ballots]
        return np.mean(weights, axis=0) if weights else self.pool.prior_weights

    def margins(self, rows: Ints) -> Floats:
        return np.min([np.ones(len(rows)) * bool(self.ballots), *(b.margins(rows) for b in self.ballots)], axis=0)

    @cached_property
    def predictions(self) -> Predictions:
        voted = {ballot.question: ballot.log_probabilities for ballot in self.ballots}
        return Predictions({**self._zero_shot, **voted}, self.examples)
