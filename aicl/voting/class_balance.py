"""Keeping common classes from growing at the expense of the others."""

import numpy as np
from scipy.special import softmax

from aicl.questions import Floats

# The factor that turns unlabelled images' outputs into logits.
PSEUDO_LABEL_SHARPNESS = 8.0
# With many options it is this times the logarithm of their number, which is then more.
MANY_OPTIONS_SHARPNESS = 3.5
# How far those images' predicted labels lean towards rare classes, from 0 to 1.
RARITY_BONUS = 0.5
# The most that a class's outputs are raised or lowered, so that a rare class is favoured only in near ties.
MOST_SHIFT = 0.09
# That limit falls with the root of the examples for each class, from about this many on.
SETTLED_EXAMPLES = 10
# The factor that turns outputs into logits while the shifts are found.
SHIFT_SHARPNESS = 14
# Rounds of adjusting them.
SHIFT_ROUNDS = 3


def pseudo_labels(outputs: Floats, truth: Floats) -> Floats:
    """Probabilities from the outputs of unlabelled images. Both they and the examples' one-hot `truth` are
    (rows, decisions, options).
    """
    logits = max(PSEUDO_LABEL_SHARPNESS, MANY_OPTIONS_SHARPNESS * np.log(truth.shape[-1])) * outputs
    counts = _counts(logits, truth)
    rarity = -np.log(counts / counts.max(axis=-1, keepdims=True))
    return softmax(logits + RARITY_BONUS * truth.any(axis=0) * rarity, axis=-1)


def class_shifts(outputs: Floats, truth: Floats, credit: float) -> Floats:
    """What to add to every image's outputs so that the classes come out more even: (decisions, options).

    A class with no example gains only as far as guesses from its name have `credit`, from 0 to 1.
    """
    seen, shifts = truth.any(axis=0), np.zeros(truth.shape[1:], dtype=np.float32)
    # There is no reason to expect a tag on half of the images.
    if len(seen) > 1:
        return shifts
    most = MOST_SHIFT / np.sqrt(1 + len(truth) / seen.sum() / SETTLED_EXAMPLES)
    for _ in range(SHIFT_ROUNDS):
        counts = _counts(SHIFT_SHARPNESS * (outputs + shifts), truth)
        shifts = np.clip(shifts - np.log(counts / counts.mean()) / SHIFT_SHARPNESS, -most, most)
    return np.where(seen, shifts, credit * shifts + (1 - credit) * shifts.min()).astype(np.float32)


def _counts(logits: Floats, truth: Floats) -> Floats:
    return softmax(logits, axis=-1).sum(axis=0) + truth.sum(axis=0) + 1e-3
