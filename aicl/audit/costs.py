"""How many labels it will take to finish, if the scores are right. This steers the work, and never the guarantee."""

import numpy as np

from aicl.questions import Floats

# The weight of a draw rises with this power of its chance of being wrong, from the mean chance up.
WEIGHT_POWER = 0.6
# The stake that costs are worked out for.
USUAL_STAKE = 0.85
# Labels also teach the vote, so errors fall by this power of what removing the most doubtful would leave.
LEARNING_POWER = 1.15
# An audit ends at its first lucky moment, and so takes this share of the draws that its mean growth would need.
LUCK = 0.8
# The numbers of labels before an audit that are compared, as shares of all.
REVIEW_SHARES = np.concatenate([[0], np.geomspace(0.01, 1, 40)])
# Units that stand for a larger group in these sums.
MOST_UNITS = 1000


def weights_for(doubts: Floats) -> Floats:
    """Errors that the scores do not expect can be anywhere, so no weight is below that of the mean."""
    return np.maximum(doubts / (doubts.mean() + 1e-12), 1) ** WEIGHT_POWER


def audit_labels(chances: Floats, doubts: Floats, allowed: int, evidence_wanted: float, each: float = 1) -> float:
    """Draws until an audit has that much more log wealth. Each of the `chances` of an error stands for `each` units."""
    size = each * len(chances)
    if size <= allowed or evidence_wanted <= 0:
        return 0
    weights = weights_for(doubts)
    gain = USUAL_STAKE * (allowed + 1) / (each * weights.sum())
    growth = np.average(
        (1 - chances) * np.log1p(gain) + chances * np.log1p(gain - USUAL_STAKE / weights), weights=weights
    )
    # Each draw leaves fewer units for the same errors to hide among.
    draws = -size * np.expm1(-LUCK * evidence_wanted / (growth * size)) if growth > 0 else size
    return float(min(draws, size - allowed))


def cheapest_way(chances: Floats, doubts: Floats, allowed: list[int], evidence_wanted: float) -> tuple[int, float]:
    """How many of the most doubtful to label before the audit, and the labels in all. `chances` is (claims, units)."""
    size = len(doubts)
    order = np.argsort(-doubts)[np.linspace(0, size - 1, min(size, MOST_UNITS)).round().astype(int)]
    each, costs = size / len(order), {}
    for first in np.unique((REVIEW_SHARES * len(order)).round().astype(int)):
        left, audits = order[first:], []
        for own, most in zip(chances, allowed, strict=True):
            learnt = (own[left].sum() / (own[order].sum() + 1e-12)) ** (LEARNING_POWER - 1)
            audits.append(audit_labels(learnt * own[left], doubts[left], most, evidence_wanted, each))
        costs[round(first * each)] = first * each + max(audits)
    best = min(costs, key=costs.__getitem__)
    return best, costs[best]
