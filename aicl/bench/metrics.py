"""The figures that a run is judged by, on the images that the expert did not label."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import entropy
from sklearn.metrics import f1_score
from sklearn.preprocessing import normalize

from aicl.bench.subject import Subject
from aicl.questions import Flags, Floats, Label

Figures = dict[str, float]
# Equal ranges of the score, within which it is compared with the accuracy.
SCORE_BINS = 10


@dataclass(frozen=True)
class Outcome:
    """What a method made of a subject. A label of None is a failure to answer, and counts as wrong."""

    picked: Sequence[int]
    labels: dict[int, Label | None]
    scores: Floats | None = None
    """In the order of `labels`."""

    def right(self, subject: Subject) -> Flags:
        return np.array([label == subject.dataset.rows[row].label for row, label in self.labels.items()])


def measure(subject: Subject, outcome: Outcome) -> Figures:
    """In percent, apart from the classes found and the paper's CE x CS. Multi-label accuracy is of whole labels."""
    question, rows, right = subject.dataset.question, subject.dataset.rows, outcome.right(subject)
    figures: dict[str, float] = {"accuracy": 100 * right.mean()}
    if question.multiple:
        truth = [question.encode(rows[row].label) for row in outcome.labels]
        ticks = [question.encode(label or ()) for label in outcome.labels.values()]
        f1 = 100 * f1_score(truth, ticks, average=None, zero_division=0)
        figures |= {"macro_f1": f1.mean(), **{f"f1:{name}": x for name, x in zip(question.classes, f1, strict=True)}}
    else:
        classes = np.array([rows[row].label[0] for row in outcome.labels])
        figures["balanced_accuracy"] = 100 * np.mean([right[classes == name].mean() for name in np.unique(classes)])
    if outcome.scores is not None:
        shares, scores, accuracies = reliability(outcome.scores, right)
        figures["calibration_error"] = 100 * shares @ np.abs(scores - accuracies)
        figures["score_gap"] = 100 * abs(outcome.scores.mean() - right.mean())
    if len(outcome.picked):
        figures["classes_found"] = len({name for row in outcome.picked for name in rows[row].label})
        figures["ce_cs"] = _entropy_times_similarity(subject, outcome.picked)
    return {name: float(value) for name, value in figures.items()}


def reliability(scores: Floats, right: Flags) -> tuple[Floats, Floats, Floats]:
    """For each tenth of the score range that is used: its share of the images, its mean score and its accuracy."""
    bins = np.minimum(scores * SCORE_BINS, SCORE_BINS - 1).astype(int)
    counts = np.bincount(bins)
    used = counts > 0
    means, accuracies = (np.bincount(bins, values)[used] / counts[used] for values in (scores, right))
    return counts[used] / len(scores), means, accuracies


def _entropy_times_similarity(subject: Subject, picked: Sequence[int]) -> float:
    """The entropy of the picks' classes, in bits, times their mean cosine similarity to their class's centre."""
    vectors, labels = subject.embedding, [row.label for row in subject.dataset.rows]
    counts = Counter(labels[row] for row in picked)
    centres = {label: vectors[[other == label for other in labels]].mean(axis=0) for label in counts}
    similarity = (vectors[list(picked)] * normalize([centres[labels[row]] for row in picked])).sum(axis=1).mean()
    return entropy(list(counts.values()), base=2) * similarity
