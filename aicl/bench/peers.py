"""Other active-learning strategies, run by scikit-activeml itself, each followed by logistic regression."""

import warnings
from collections.abc import Callable

import numpy as np
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import DropQuery, MaxHerding, ProbCover, TypiClust
from sklearn.linear_model import LogisticRegression

from aicl.bench.metrics import Outcome
from aicl.questions import Floats, Labels, Question

# A later round of a peer's picks takes the budget divided by this.
ROUNDS = 10
# The share of the budget that its first round takes.
FIRST_ROUND = 0.4
STRATEGIES = {"TypiClust": TypiClust, "ProbCover": ProbCover, "MaxHerding": MaxHerding, "DropQuery": DropQuery}


def run_peer(
    name: str, features: Floats, question: Question, oracle: Callable[[int], Labels], budget: int, seed: int
) -> Outcome:
    """For a single-choice question. A strategy that ignores the labels' values picks them all at once."""
    classes = np.arange(len(question.classes))
    classifier = SklearnClassifier(LogisticRegression(alpha=1 / 30, max_iter=500), classes=classes, random_state=seed)
    strategy = STRATEGIES[name](random_state=seed, **({"n_classes": len(classes)} if name == "ProbCover" else {}))
    given, picked = np.full(len(features), np.nan), list[int]()
    # It warns whenever it has to fall back on the class frequencies for want of labels.
    with warnings.catch_warnings(action="ignore"):
        while len(picked) < budget:
            if name == "DropQuery":
                size = max(round(budget * (1 / ROUNDS if picked else FIRST_ROUND)), 1)
                rows = strategy.query(features, given, clf=classifier, batch_size=min(size, budget - len(picked)))
            else:
                rows = strategy.query(features, given, batch_size=budget)
            given[rows] = [question.encode(oracle(row)[question.name])[0] for row in rows]
            picked += rows.tolist()
        others = np.flatnonzero(np.isnan(given))
        probabilities = classifier.fit(features, given).predict_proba(features[others])
    labels = (question.decode(np.array([best])) for best in probabilities.argmax(axis=1))
    return Outcome(picked, dict(zip(others.tolist(), labels, strict=True)), probabilities.max(axis=1))
