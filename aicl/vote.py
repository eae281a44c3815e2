"""The prediction that is made locally, from embeddings and examples."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from aicl.kinship import Groups, are_kin, with_their_groups
from aicl.pool import MAX_COMPARED, Pool
from aicl.questions import Floats, Ints, Label, Labels, Question, has_class
from aicl.voting.calibration import Calibration, margins, shrink_out_of_distribution
from aicl.voting.class_search import likeness_to_class
from aicl.voting.predictions import Predictions
from aicl.voting.regression import Fit, Regression

# Examples on which the scores are calibrated, each without its own label.
MAX_HELD_OUT = 250
# Zero-shot probabilities are modest on purpose. Here the labels decide how far to trust them.
GUESS_SHARPENING = 2.5
# They are split into at least this many folds.
FEWEST_FOLDS = 3
# And at most this many.
MOST_FOLDS = 10
# Within those bounds, the number of folds is this divided by the number of examples.
EXAMPLES_OVER_ALL_FOLDS = 1000


@dataclass(frozen=True, eq=False)
class Rule:
    """What a ballot has learnt. It applies to any pool that is reduced along the same axes."""

    question: Question
    fit: Fit
    calibration: Calibration
    examples: Floats
    """The features of some of them."""
    usual: Floats
    """How much each of those resembles its nearest other."""

    def __call__(self, pool: Pool, rows: Ints, guesses: Floats | None) -> Floats:
        """Log probabilities: (rows, decisions, options). The pool is weighted for the question."""
        calibrated = self.calibration(self.fit(pool, rows, guesses))
        return shrink_out_of_distribution(calibrated, pool.nearness(rows, self.examples), self.usual)


def guesses_from(zero_shot: Floats | None) -> Floats | None:
    return None if zero_shot is None else softmax(GUESS_SHARPENING * zero_shot, axis=-1)


class Ballot:
    """The vote on one question."""

    def __init__(
        self,
        pool: Pool,
        question: Question,
        labels: Mapping[int, Label],
        trained_on: Collection[int],
        zero_shot: Floats | None,
        groups: Groups,
    ) -> None:
        self.pool, self.question, self.labels, self._groups = pool.about(question.slots), question, labels, groups
        self._rows, self._truth = np.array(list(labels)), question.one_hot(list(labels.values()))
        self._trained = np.isin(self._rows, list(trained_on))
        self._guesses = guesses_from(zero_shot)
        self._regression = Regression(self.pool, self._rows, self._truth, self._trained, self._guesses)
        self.view_weights = self._regression.kernel.weights / self._regression.kernel.weights.sum()
        judged = np.flatnonzero(~self._trained)[:MAX_HELD_OUT]
        self.held_out_rows, self.held_out_truth = self._rows[judged], self._truth[judged]

    def margins(self, rows: Ints) -> Floats:
        return margins(self._regression(rows))

    @cached_property
    def log_probabilities(self) -> Floats:
        """For every row of the pool: (rows, decisions, options)."""
        return self.log_probabilities_at(np.arange(len(self.pool)))

    def log_probabilities_at(self, rows: Ints) -> Floats:
        return self.rule(self.pool, rows, self._guesses)

    @cached_property
    def rule(self) -> Rule:
        compared = self.pool.sample(self._rows, MAX_COMPARED)
        usual = self.pool.resemblance(compared, self._rows, ignore_copies=True)
        return Rule(self.question, self._regression.fit, self._calibration, self.pool.features(compared), usual)

    @cached_property
    def held_out(self) -> Floats:
        """Log probabilities for `held_out_rows`, each found without its own label or those of its kin."""
        return self._calibration(self._held_out_outputs)

    @cached_property
    def _calibration(self) -> Calibration:
        others = self.pool.sample(np.delete(np.arange(len(self.pool)), self._rows), MAX_HELD_OUT)
        counts = self._truth.sum(axis=0)
        return Calibration.fit(self._held_out_outputs, self.held_out_truth, counts, self._regression(others))

    @cached_property
    def _held_out_outputs(self) -> Floats:
        """Each fold learns its own kernel too; one learnt from all the labels would flatter the vote."""
        outputs, judged = np.zeros_like(self.held_out_truth), self.held_out_rows
        if not len(judged):
            return outputs
        copies = are_kin(self.pool, self._groups, judged, self._rows)
        groups = connected_components(are_kin(self.pool, self._groups, judged, judged))[1]
        # Dealt out in the order of their labels, so that no fold takes a whole class.
        by_label = np.lexsort(self.held_out_truth.argmax(axis=-1)[np.unique(groups, return_index=True)[1]].T)
        turns = np.argsort(by_label)[groups]
        folds = turns % np.clip(EXAMPLES_OVER_ALL_FOLDS // len(self._rows), FEWEST_FOLDS, MOST_FOLDS)
        for fold in (folds == number for number in np.unique(folds)):
            if (kept := ~copies[fold].any(axis=0)).any():
                regression = Regression(
                    self.pool, self._rows[kept], self._truth[kept], self._trained[kept], self._guesses
                )
                outputs[fold] = regression(self.held_out_rows[fold])
        return outputs


class Vote:
    """The vote on every question that has an example."""

    def __init__(
        self,
        pool: Pool,
        questions: Sequence[Question],
        examples: Mapping[int, Labels],
        trained_on: Collection[int] = (),
        zero_shot: Mapping[Question, Floats] | None = None,
        groups: Groups | None = None,
    ) -> None:
        """`examples` maps rows to labels, those given blind first: calibration and estimates use the earliest.

        `trained_on` names the rows whose labels a retrained view has seen. They vote, but are never judged.
        `zero_shot` holds log probabilities from class names: a starting point, and all there is without examples.
        `groups` names a row's group, such as its patient. An example is never judged by the labels of its own.
        """
        self.pool, self.questions, self.examples = pool, tuple(questions), examples
        self.zero_shot, self.groups = zero_shot or {}, groups or {}
        labelled = {q: {row: labels[q.name] for row, labels in examples.items() if q.name in labels} for q in questions}
        self.trained_on = with_their_groups(self.groups, trained_on)
        """With the rest of their groups, which cannot be judged fairly either."""
        self.ballots = [self.ballot_for(question, labels) for question, labels in labelled.items() if labels]

    def ballot_for(self, question: Question, labels: Mapping[int, Label]) -> Ballot:
        return Ballot(self.pool, question, labels, self.trained_on, self.zero_shot.get(question), self.groups)

    @property
    def view_weights(self) -> Floats:
        weights = [ballot.view_weights for ballot in self.ballots]
        return np.mean(weights, axis=0) if weights else self.pool.prior_weights

    def margins(self, rows: Ints) -> Floats:
        return np.min([np.ones(len(rows)) * bool(self.ballots), *(b.margins(rows) for b in self.ballots)], axis=0)

    @cached_property
    def predictions(self) -> Predictions:
        voted = {ballot.question: ballot.log_probabilities for ballot in self.ballots}
        return Predictions({**self.zero_shot, **voted}, self.examples)

    def likeness_to_class(self, name: str, rows: Ints) -> Floats:
        """For ranking the rows. Until the class has an example, it is the vote's probability."""
        if any(has_class(labels, name) for labels in self.examples.values()):
            return likeness_to_class(self.pool, self.examples, name, rows)
        return self.predictions.chance_of_class(rows, name)

    def predictions_at(self, rows: Ints) -> Predictions:
        """For these rows alone, numbered from 0, which is quicker in a large pool. The other examples follow them."""
        rows = np.concatenate([rows, np.setdiff1d(np.fromiter(self.examples, int), rows)])
        examples = {place: self.examples[row] for place, row in enumerate(rows.tolist()) if row in self.examples}
        voted = {ballot.question: ballot.log_probabilities_at(rows) for ballot in self.ballots}
        return Predictions({question: logs[rows] for question, logs in self.zero_shot.items()} | voted, examples)
