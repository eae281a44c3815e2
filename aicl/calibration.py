"""Turning scores into probabilities that mean what they say."""

import numpy as np
from scipy.special import log_softmax, softmax
from scipy.stats import binomtest

from aicl.questions import Floats

# The prior on the factor that turns the vote's regression outputs into logits: log-normal.
USUAL_SHARPNESS, SHARPNESS_SPREAD = 6.0, 0.4


def fit_sharpness(held_out: Floats, truth: Floats) -> float:
    """The posterior mean of the factor, given held-out outputs and one-hot labels (examples, decisions, options)."""
    steps = np.linspace(-6, 4, 61)
    factors = USUAL_SHARPNESS * np.exp(SHARPNESS_SPREAD * steps)
    fit = np.array([(log_softmax(factor * held_out, axis=-1) * truth).sum() for factor in factors])
    return float(softmax(fit - steps**2 / 2) @ factors)


def wilson_interval(right: int, total: int) -> tuple[float, float]:
    """A 95% interval for a proportion."""
    interval = binomtest(right, total).proportion_ci(method="wilson")
    return float(interval.low), float(interval.high)
