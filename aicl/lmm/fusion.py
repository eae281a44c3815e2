"""Combining the vote with an LMM's answers, as far as its answers about examples have earned.

The combined logits are `trust * vote + weight * answer`. The posterior of the two numbers is worked out on a grid,
from the checks: examples that both judged without seeing their label. A weight of zero has a prior mass of its own,
so an LMM that adds nothing is recognised as such and then changes nothing.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import log_softmax, softmax

from aicl.accuracy import Accuracy
from aicl.lmm.replies import Answer
from aicl.questions import Floats, Question
from aicl.vote import Ballot, Vote
from aicl.voting.calibration import wilson_interval
from aicl.voting.predictions import Predictions

# The probability, before any check, that the LMM adds something to the vote.
PRIOR_USEFUL = 0.6
# Its answers are ignored once that probability is below this.
LEAST_USEFUL = 0.35
# The prior's centre for the logits that an answer adds to its class.
USUAL_WEIGHT = 2.5
# The prior's standard deviation for the logarithm of that weight.
WEIGHT_SPREAD = 0.6
# And for the logarithm of the factor on the vote's logits.
TRUST_SPREAD = 0.3
# An answer that states this confidence, or none, gets exactly that weight.
USUAL_CONFIDENCE = 0.85

_WEIGHTS = np.geomspace(0.7, 8, 16)
# The last axis says how much a stated confidence counts; most models' means little.
GRID = np.stack(np.meshgrid([0, *_WEIGHTS], np.geomspace(0.4, 1.6, 9), [0, 2], indexing="ij"), axis=-1).reshape(-1, 3)


def _log_prior() -> Floats:
    weight, trust, _ = GRID.T
    useful = weight > 0
    density = np.exp(-((np.log(trust) / TRUST_SPREAD) ** 2) / 2)
    density[useful] *= np.exp(-((np.log(weight[useful] / USUAL_WEIGHT) / WEIGHT_SPREAD) ** 2) / 2)
    return np.log(
        density * np.where(useful, PRIOR_USEFUL / density[useful].sum(), (1 - PRIOR_USEFUL) / density[~useful].sum())
    )


class Weighing:
    """What the checks say about the LMM on one question."""

    def __init__(self, question: Question, ballot: Ballot | None, answers: Mapping[int, Answer]) -> None:
        self.question = question
        self.rows: list[int] = []
        self._vote: Floats = np.zeros((0, *question.shape))
        self._truth: Floats = self._vote
        if ballot:
            checked = np.flatnonzero(np.isin(ballot.held_out_rows, list(answers)))
            self.rows = ballot.held_out_rows[checked].tolist()
            self._vote, self._truth = ballot.held_out[checked], ballot.held_out_truth[checked]
        self._answers = [answers[row] for row in self.rows]
        said = self._said(self._answers)
        self._fit = np.array([(_combine(self._vote, *said, point) * self._truth).sum(axis=(1, 2)) for point in GRID])
        self._log_posterior = _log_prior() + self._fit.sum(axis=1)
        self._parameters = _believed(self._log_posterior)

    @property
    def useful(self) -> bool:
        return self._parameters is not None

    def combined(self, vote: Floats, answers: list[Answer]) -> Floats:
        return _combine(vote, *self._said(answers), self._parameters)

    def right(self) -> dict[int, tuple[bool, bool, bool]]:
        """For each check, whether the vote, the LMM and their combination, fitted without that check, were right."""
        chosen, confidence = self._said(self._answers)
        verdicts = {}
        for i, row in enumerate(self.rows):
            parameters = _believed(self._log_posterior - self._fit[:, i])
            combined = _combine(self._vote[[i]], chosen[[i]], confidence[[i]], parameters)[0]
            vote, both = (np.array_equal(x.argmax(-1), self._truth[i].argmax(-1)) for x in (self._vote[i], combined))
            verdicts[row] = (vote, np.array_equal(chosen[i], self._truth[i]), both)
        return verdicts

    def _said(self, answers: list[Answer]) -> tuple[Floats, Floats]:
        chosen = self.question.one_hot([answer.labels[self.question.name] for answer in answers])
        stated = [USUAL_CONFIDENCE if answer.confidence is None else answer.confidence for answer in answers]
        return chosen, np.reshape(stated, (-1, 1, 1)) / USUAL_CONFIDENCE


class Fusion:
    def __init__(self, vote: Vote, answers: Mapping[int, Answer]) -> None:
        """`answers` is by row. Those about examples are the checks, and must be blind to the example's label."""
        self._vote = vote
        self._answers = {row: answer for row, answer in answers.items() if not answer.failure}
        ballots = {ballot.question: ballot for ballot in vote.ballots}
        self._weighings = [Weighing(question, ballots.get(question), self._answers) for question in vote.questions]

    @property
    def useful(self) -> bool:
        return any(weighing.useful for weighing in self._weighings)

    def predictions(self) -> Predictions:
        """The vote with the answers weighed in. Rows with no answer, or a failed one, keep their vote."""
        rows = list(self._answers)
        combined = dict(self._vote.predictions.log_probabilities)
        for weighing in self._weighings:
            if weighing.question in combined:
                logs = combined[weighing.question] = combined[weighing.question].copy()
                logs[rows] = weighing.combined(logs[rows], list(self._answers.values()))
        return Predictions(combined, self._vote.examples)

    def accuracies(self) -> dict[str, Accuracy]:
        """On the usable checks, counting one as right if it is on every question. Empty if there are none."""
        by_question = [weighing.right() for weighing in self._weighings]
        rows = {row for verdicts in by_question for row in verdicts}
        if not rows:
            return {}
        right = np.sum([np.all([v[row] for v in by_question if row in v], axis=0) for row in rows], axis=0).tolist()
        return {
            name: Accuracy(count / len(rows), *wilson_interval(count / len(rows), len(rows)))
            for name, count in zip(("vote", "lmm", "combined"), right, strict=True)
        }


def _believed(log_posterior: Floats) -> Floats | None:
    """The posterior mean of the parameters, or None if the LMM is probably of no use."""
    posterior = softmax(log_posterior)
    return posterior @ GRID if posterior[GRID[:, 0] > 0].sum() >= LEAST_USEFUL else None


def _combine(vote: Floats, chosen: Floats, confidence: Floats, parameters: Floats | None) -> Floats:
    if parameters is None:
        return vote
    weight, trust, confidence_power = parameters
    return log_softmax(trust * vote + weight * confidence**confidence_power * chosen, axis=-1)
