"""Turning the vote's outputs into probabilities that mean what they say."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax
from scipy.stats import norm, t

from aicl.questions import Floats

# The centre of the prior on the factor that turns outputs into logits, for two options.
BINARY_SHARPNESS = 3.5
# It rises by this times the logarithm of the number of other options.
RIVALS_SHARPNESS = 2.5
# With dozens of options it is this times the root of their number, which is then more.
MANY_OPTIONS_SHARPNESS = 2.0
# The prior's scale, for the logarithm of the factor.
SHARPNESS_SPREAD = 0.2
# The prior is Student's t, whose heavy tails let the data overrule it.
DEGREES_OF_FREEDOM = 1
# Picks seek out unusual images, so an unseen class is rarer in the pool than Good-Turing would make it.
UNSEEN_DISCOUNT = 0.5
# The factor is raised by this. It is fitted too low, as a held-out pick leaves a gap where classes meet.
PICK_ALLOWANCE = 1.1
# That starts at this many examples.
ALLOWANCE_FROM = 20
# And is in full from this many.
ALLOWANCE_FULL = 70
# With more classes than this, and fewer examples than this for each, the factor is fitted too high: a held-out pick
# is typical of its class, and is got right from weak outputs. It is then drawn back towards the prior.
MANY_CLASSES = 10
# The factor is fitted to this many first examples. Later ones were mostly chosen for puzzling the vote, so their
# held-out votes are far worse than those of other images with the same output.
FITTED_EXAMPLES = 100
# Reviewing the least certain leaves the easier images. The factor is raised by up to this, as far as that has happened.
REVIEW_ALLOWANCE = 0.15
# The same for a choice between two classes, where review clears the one boundary that there is.
BINARY_REVIEW_ALLOWANCE = 0.55
# That is in full from this many later examples on.
REVIEWS_FOR_ALLOWANCE = 150
# The reach of the examples is this quantile of their similarities to the nearest other example.
LONELY_SHARE = 0.03
# It is never taken to be less than this.
LEAST_REACH = 0.05
# A row's probabilities start to shrink when its nearest example is less similar than this times the reach.
DOUBT_FROM = 1.0
# They shrink in full from this multiple down.
DOUBT_FULL = 0.5
# The share of the probability that is then spread evenly.
MOST_DOUBT = 0.5


@dataclass(frozen=True)
class Calibration:
    sharpness: float
    floor: Floats
    """The probability that each option keeps whatever the outputs, as few examples can rule nothing out."""

    @classmethod
    def fit(cls, held_out: Floats, truth: Floats, counts: Floats, unlabelled: Floats) -> Self:
        """From held-out outputs and one-hot labels, (examples, decisions, options), and each option's count among
        all examples, (decisions, options). `unlabelled` holds the outputs for some of the other images.
        """
        decisions, options = counts.shape
        examples, unseen = counts[0].sum(), counts == 0
        floor = np.full(counts.shape, min(FITTED_EXAMPLES / examples, 1) / (examples + 2) / options / decisions)
        if decisions == 1 and unseen.any():
            good_turing = ((counts == 1).sum() + 0.5) / (examples + 2)
            # However few classes are left to share that, one that no pick has met is no commoner than the average.
            floor += unseen * UNSEEN_DISCOUNT * min(good_turing / unseen.sum(), 1 / options)
        # A class's only example cannot be got right once it is held out, which says nothing of the other images.
        truth, first, later = (truth * (counts > 1))[:FITTED_EXAMPLES], *np.split(held_out, [FITTED_EXAMPLES])
        steps = np.linspace(-12, 5, 69)
        prior = max(BINARY_SHARPNESS + RIVALS_SHARPNESS * np.log(options - 1), MANY_OPTIONS_SHARPNESS * options**0.5)
        factors = prior * np.exp(SHARPNESS_SPREAD * steps)
        fit = np.array([(cls(factor, floor)(first) * truth).sum() for factor in factors])
        allowance = np.interp(examples, [ALLOWANCE_FROM, ALLOWANCE_FULL], [1, PICK_ALLOWANCE])
        if len(later) and len(unlabelled):
            harder = np.clip(1 - margins(later).mean() / (margins(unlabelled).mean() + 1e-9), 0, 1)
            most = BINARY_REVIEW_ALLOWANCE if counts.size == 2 else REVIEW_ALLOWANCE
            allowance *= 1 + most * harder * min(len(later) / REVIEWS_FOR_ALLOWANCE, 1)
        fitted = allowance * softmax(fit + t.logpdf(steps, DEGREES_OF_FREEDOM)) @ factors
        trust = min(max(MANY_CLASSES / options, examples / options / MANY_CLASSES), 1)
        return cls(float(fitted * min(prior / fitted, 1) ** (1 - trust)), floor)

    def __call__(self, outputs: Floats) -> Floats:
        """Log probabilities, of the same shape. The floor lowers scores, but never changes the likeliest option."""
        earned = softmax(self.sharpness * outputs, axis=-1) * (1 - self.floor.sum(-1, keepdims=True))
        return np.log(earned + np.minimum(self.floor, self._most_floor(earned)))

    def _most_floor(self, earned: Floats) -> Floats:
        """What leaves each option short of the likeliest."""
        least = self.floor.min(axis=-1, keepdims=True)
        behind = earned.max(axis=-1, keepdims=True) - earned
        return np.where(behind > 0, least + behind / 2, np.inf)


def margins(outputs: Floats) -> Floats:
    """For each row, from 0, a tie in some decision, to 1, as clear as an example."""
    return np.clip(np.diff(np.sort(outputs, axis=-1)[..., -2:]).min(axis=(1, 2)), 0, 1)


def shrink_out_of_distribution(log_probabilities: Floats, resemblance: Floats, usual: Floats) -> Floats:
    """Move the rows that are further from the examples than examples usually are from each other towards even odds.

    Held-out examples say nothing about such rows, which may be of a new domain or a new class.
    """
    reach = max(float(np.quantile(usual, LONELY_SHARE)), LEAST_REACH)
    _, decisions, options = log_probabilities.shape
    doubt = np.interp(resemblance / reach, [DOUBT_FULL, DOUBT_FROM], [MOST_DOUBT / decisions, 0])[:, None, None]
    return np.log((1 - doubt) * np.exp(log_probabilities) + doubt / options)


def accuracy_interval(mean_score: float, held_out: int) -> tuple[float, float]:
    """Where the accuracy of predictions with that mean score is likely to lie. Picks tell less than a random sample."""
    return wilson_interval(mean_score, held_out / 2)


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """A 95% interval for a share that rests on that many observations."""
    weight = norm.ppf(0.975) ** 2 / count
    middle, reach = share + weight / 2, np.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return max(float((middle - reach) / (1 + weight)), 0), min(float((middle + reach) / (1 + weight)), 1)
