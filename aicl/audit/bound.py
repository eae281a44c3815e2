"""An upper bound on the errors among frozen labels, which holds however often it is looked at.

The labels are put in a random order, each next one drawn with a chance in proportion to its weight. For a supposed
number of errors, a gambler bets at each draw that the label is right, at odds that are fair if that number is true.
The wealth then reaches 1 / risk with a chance of at most the risk (Ville's inequality), so a number for which it does
is rejected. This is Waudby-Smith and Ramdas's betting method for sampling without replacement, with weights.
"""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from aicl.questions import Flags, Floats, Ints

# Evidence is counted up to the draw at which this many have gone unjudged. Hardly any wealth is left by then.
MOST_UNJUDGED = 100


def draw_order(weights: Floats, rng: np.random.Generator) -> Ints:
    return np.argsort(rng.exponential(size=len(weights)) / weights)


class Evidence:
    def __init__(self, weights: Floats, judged: Flags, wrong: Flags, stakes: Sequence[float]) -> None:
        """The arrays hold every frozen label in the order of drawing; `wrong` counts only where it is `judged`.

        A stake is the share of the wealth that an error of the least weight costs. Each has an equal purse.
        """
        self.found, self.unjudged = int((wrong & judged).sum()), int((~judged).sum())
        last = min(np.searchsorted(np.cumsum(~judged), MOST_UNJUDGED), np.flatnonzero(judged).max(initial=-1) + 1)
        self._in_turn = int(judged.argmin())
        # A draw that nobody has judged is bet on as an error, which can only lower the wealth.
        lost = (wrong | ~judged)[:last]
        self._lost_before: Ints = np.cumsum(lost) - lost
        self._weight_left = np.cumsum(weights[::-1])[::-1][:last]
        self._loss = lost / weights[:last]
        self._bets = np.array(stakes)[:, None] * np.minimum.accumulate(weights[::-1])[::-1][:last]

    def against(self, errors_left: int) -> float:
        """The logarithm of the highest wealth so far, supposing that many errors among the labels not judged."""
        return float(self._log_wealth(errors_left).max())

    def wealth_in_turn(self, errors_left: int) -> float:
        """The logarithm of the wealth just before the first draw that has no answer."""
        wealth = self._log_wealth(errors_left)
        return float(wealth[min(self._in_turn, len(wealth) - 1)])

    def most_errors_left(self, risk: float) -> int:
        """Wealth rises with the supposed number, so this is the last that is not rejected."""
        supposed = range(1, self.unjudged + 1)
        return bisect_left(supposed, -float(np.log(risk)), key=self.against)

    def _log_wealth(self, errors_left: int) -> Floats:
        """At the start, and after each draw."""
        errors = np.maximum(errors_left + self.found - self._lost_before, 0)
        with np.errstate(divide="ignore"):
            wealth = np.log1p(self._bets * (errors / self._weight_left - self._loss)).cumsum(axis=1)
        return np.append(0, np.logaddexp.reduce(wealth) - np.log(len(wealth)))


def share_of_risk(earlier_audits: int, first: float) -> float:
    """All of a project's audits share one risk, so luck cannot be tried again. Each later one gets half the rest."""
    return (1 - first) / 2**earlier_audits if earlier_audits else first
