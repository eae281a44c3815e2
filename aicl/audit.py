"""Certifying predictions: a bound on their error rate, from a random sample that experts label blind.

The predictions are frozen and ranked by score. Before any label is seen, a design fixes how far down the ranking the
sample is drawn, and a few nested sets to test. Each set gets an exact hypergeometric test, under the fallback
procedure (Wiens, 2003): a set has its own share of the allowed risk, plus what the set before it had if that one
passed. Scores only steer the design; if they are wrong, less is certified, and the bound still holds.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.stats import hypergeom

from aicl.errors import AiclError
from aicl.questions import Flags, Floats, Ints

# An audit tries several sets of candidates. Each gets this share of its risk of a false certificate.
RISK_SHARES = (0.5, 0.1, 0.1, 0.1, 0.2)
# The share of a project's whole risk that its first audit takes. Later ones share the rest.
FIRST_AUDIT_SHARE = 0.8
# The audit size, against the fewest labels that could show the bound at all.
USUAL_SIZE_FACTOR = 2.4
# The sample reaches as far down as the scores promise this share of the allowed error.
PROMISED_SHARE = 0.9
# Simulated audits from which the chance of passing is estimated.
REHEARSALS = 200


@dataclass(frozen=True)
class Design:
    error: float
    risk: float
    labels: int
    sets: tuple[int, ...]
    """How many of the highest-scored predictions each tested set holds. The sample is drawn from the last."""

    def draw(self, rng: np.random.Generator) -> Ints:
        """The ranks to audit, in an order that says nothing of their scores."""
        return rng.permutation(rng.choice(self.sets[-1], self.labels, replace=False))

    def certified(self, ranks: Ints, wrong: Flags) -> int:
        """The size of the largest set that passes, or 0. The bound is on its members that were not audited."""
        inside = ranks[:, None] < self.sets
        chances = _p_values(
            inside[wrong].sum(axis=0), inside.sum(axis=0), np.array(self.sets), self.sets[-1], self.labels, self.error
        )
        largest, risk = 0, 0.0
        for size, chance, share in zip(self.sets, chances, RISK_SHARES, strict=True):
            risk += share * self.risk
            largest, risk = (size, risk) if chance <= risk else (largest, 0)
        return largest

    def prospects(self, scores: Floats) -> tuple[float, int]:
        """If the scores are right: the chance that anything is certified, and how many then usually are."""
        rng, passed = np.random.default_rng(0), []
        for ranks in (self.draw(rng) for _ in range(REHEARSALS)):
            if size := self.certified(ranks, rng.random(len(ranks)) > scores[ranks]):
                passed.append(size - (ranks < size).sum())
        return len(passed) / REHEARSALS, int(np.median(passed)) if passed else 0


def design_audit(
    scores: Floats, error: float, confidence: float, earlier_audits: int = 0, most_labels: int | None = None
) -> Design:
    """`scores` are in falling order. All of a project's audits share one risk, so luck cannot be tried again."""
    share = (1 - FIRST_AUDIT_SHARE) / 2**earlier_audits if earlier_audits else FIRST_AUDIT_SHARE
    risk = (1 - confidence) * share
    fewest = math.ceil(math.log(risk * RISK_SHARES[0]) / math.log(1 - error))
    if most_labels is not None and most_labels < fewest:
        raise AiclError(f"Even a faultless audit needs {fewest} labels to show this bound. Allow at least that many.")
    promised = np.cumsum(1 - scores) / np.arange(1, len(scores) + 1)
    reach = int(np.flatnonzero(promised <= PROMISED_SHARE * error).max(initial=-1)) + 1
    usual = max(round(USUAL_SIZE_FACTOR * math.log(risk) / math.log(1 - error)), fewest)
    labels = min(most_labels or usual, reach // 2)
    if labels < fewest:
        raise AiclError(
            f"Nothing can be certified: going by their scores, {reach:,} of the {len(scores):,} pre-annotations are "
            f"good enough for {100 * error:g}% error, and an audit pays only for about {2 * fewest:,} or more. "
            "Raise the budget, allow more error, or have people review them."
        )

    # The first set is the smallest that passes with no error, even if it gets rather few of the sample.
    sizes = np.linspace(reach / 10, reach, 46).round().astype(int)
    few = hypergeom.ppf(0.05, reach, sizes, labels).astype(int)
    first = sizes[_p_values(0 * sizes, few, sizes, reach, labels, error) <= risk * RISK_SHARES[0]].min(initial=reach)
    return Design(error, risk, labels, tuple(np.linspace(first, reach, len(RISK_SHARES)).round().astype(int).tolist()))


def _p_values(wrong: Ints, audited: Ints, sizes: Ints, reach: int, labels: int, error: float) -> Floats:
    """For each set, the chance of so few errors in its sample if it has too many for its unaudited members' bound.

    That number has to be fixed beforehand, so it allows for a large share of the sample, and a still larger one fails.
    """
    most_audited = _most_audited(tuple(sizes), reach, labels)
    too_many = np.floor(error * (sizes - most_audited)) + 1
    return np.where(audited <= most_audited, hypergeom.cdf(wrong, sizes, too_many, audited), 1)


@lru_cache(8)
def _most_audited(sizes: tuple[int, ...], reach: int, labels: int) -> Floats:
    return hypergeom.ppf(0.995, reach, sizes, labels)
