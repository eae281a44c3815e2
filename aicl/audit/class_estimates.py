"""Each class's precision, recall and misses in a labelled set, estimated from the model's probabilities."""

from typing import NamedTuple

import numpy as np

from aicl.accuracy import Accuracy
from aicl.audit.finishing import PRIOR_ERRORS
from aicl.questions import Flags, Floats

# Simulated truths from which the intervals come.
SIMULATIONS = 1000
# For a single class, the scores are trusted as if they had foretold this many errors rightly.
PRIOR_ERRORS_OF_A_CLASS = 4


class ClassEstimate(NamedTuple):
    labelled: int
    precision: Accuracy | None
    recall: Accuracy | None
    misses: Accuracy
    """A count."""


def estimate_class(
    by_people: int, ticked: Flags, chances: Floats, found: int = 0, foretold: float = 0
) -> ClassEstimate:
    """With 95% intervals. The arrays are for the model's labels: whether each has the class, and its chance of it.

    An audit has `found` that many errors where the scores had `foretold` that many, which scales all chances of error.
    """
    rng, labelled = np.random.default_rng(0), by_people + int(ticked.sum())
    overall = rng.gamma(PRIOR_ERRORS + found, 1 / (PRIOR_ERRORS + foretold), SIMULATIONS)
    own = rng.gamma(PRIOR_ERRORS_OF_A_CLASS, 1 / PRIOR_ERRORS_OF_A_CLASS, (2, SIMULATIONS))
    expected = np.array([(1 - chances[ticked]).sum(), chances[~ticked].sum()])
    wrong, missed = np.minimum(rng.poisson(overall * own * expected[:, None]), [[ticked.sum()], [(~ticked).sum()]])
    right = labelled - wrong
    recall = _interval(right / np.maximum(right + missed, 1)) if labelled or missed.any() else None
    return ClassEstimate(labelled, _interval(right / labelled) if labelled else None, recall, _interval(missed))


def _interval(values: Floats) -> Accuracy:
    low, high = np.quantile(values, [0.025, 0.975]).tolist()
    return Accuracy(float(values.mean()), low, high)
