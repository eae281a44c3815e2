"""The peer for finishing a data set: margin sampling with logistic regression, and then PAC labelling.

That is Candès, Ilyas and Zrnic's method (arXiv 2506.10908): uniform draws bound the errors below each threshold of
uncertainty, and experts label all above the highest one that passes. It gets an exact hypergeometric bound, which for
right-or-wrong labels is tighter than the betting one, and the best of twelve settings for each data set.
"""

from collections.abc import Iterator

import numpy as np
from scipy.stats import hypergeom
from sklearn.linear_model import LogisticRegression

from aicl.audit.target import Target
from aicl.questions import Flags, Floats, Ints

# The shares of the set that it may label for training.
TRAINING_SHARES = (0.1, 0.2, 0.3, 0.4)
# The numbers of draws that it may make.
DRAWS = (100, 200, 400)
# Labels between refits. The first are random.
ROUND = 25
# Audits of each setting, whose costs are averaged.
AUDITS = 20


def peer_labels(features: Floats, classes: Ints, target: Target, seeds: int) -> float:
    """The mean number of labels, with the setting for which that is lowest."""
    costs = [list(_costs(features, classes, target, np.random.default_rng(seed))) for seed in range(seeds)]
    return float(np.mean(costs, axis=0).min())


def _costs(features: Floats, classes: Ints, target: Target, rng: np.random.Generator) -> Iterator[float]:
    size, allowed = len(classes), target.allowed(None, len(classes))
    labelled = 0
    order, wrong = rng.permutation(size), np.ones(size, dtype=bool)
    for share in TRAINING_SHARES:
        while labelled < round(share * size):
            labelled = min(labelled + ROUND, round(share * size))
            known, rest = order[:labelled], order[labelled:]
            if len(set(classes[known])) > 1:
                model = LogisticRegression(alpha=1 / 30, max_iter=500).fit(features[known], classes[known])
                best_two = np.sort(model.predict_proba(features[rest]))[:, -2:]
                order[labelled:] = rest[np.argsort(best_two[:, 1] - best_two[:, 0])]
                wrong = model.predict(features) != classes
        surest_first = wrong[order[labelled:]][::-1]
        for draws in DRAWS:
            audits = (_pac_labels(surest_first, draws, allowed, 1 - target.confidence, rng) for _ in range(AUDITS))
            yield labelled + float(np.mean(list(audits)))


def _pac_labels(wrong: Flags, draws: int, allowed: int, risk: float, rng: np.random.Generator) -> int:
    size = len(wrong)
    drawn = np.isin(np.arange(size), rng.permutation(size)[:draws])
    passing = hypergeom.cdf(np.cumsum(wrong & drawn), size, min(allowed + 1, size), drawn.sum()) <= risk
    kept = max(int(passing.sum()), allowed)
    return int(drawn[:kept].sum()) + max(size - kept, 0)
