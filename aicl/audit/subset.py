"""Certifying the surest predictions: a bound on their error rate, from a sample of a fixed size.

The predictions are frozen and ranked by score. Before any label is seen, a design fixes how far down the ranking the
sample is drawn, and a few nested sets to test. Each set's part of the sample gives it a bound, under the fallback
procedure (Wiens, 2003): a set has its own share of the allowed risk, plus what the set before it had if that one
passed. Scores only steer the design; if they are wrong, less is certified, and the bound still holds.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.stats import hypergeom

from aicl.audit.bound import Evidence, share_of_risk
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
# The chance that an audit with no error certifies nothing, because of how its sample falls in the first set.
UNLUCKY_DRAW = 0.001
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
        largest, risk = 0, 0.0
        for size, share in zip(self.sets, RISK_SHARES, strict=True):
            risk += share * self.risk
            passed = _passes(wrong[ranks < size], size, self.labels * size / self.sets[-1], self.error, risk)
            largest, risk = (size, risk) if passed else (largest, 0)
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
    """`scores` are in falling order."""
    risk = (1 - confidence) * share_of_risk(earlier_audits, FIRST_AUDIT_SHARE)
    fewest = math.ceil(-math.log(risk * RISK_SHARES[0]) / math.log1p(error))
    if most_labels is not None and most_labels < fewest:
        raise AiclError(f"Even a faultless audit needs {fewest} labels to show this bound. Allow at least that many.")
    promised = np.cumsum(1 - scores) / np.arange(1, len(scores) + 1)
    reach = int(np.flatnonzero(promised <= PROMISED_SHARE * error).max(initial=-1)) + 1
    usual = max(round(USUAL_SIZE_FACTOR * math.log(risk) / math.log(1 - error)), fewest)
    labels = min(most_labels or usual, reach // 2)
    if labels < fewest or not _passes(np.zeros(labels, dtype=bool), reach, labels, error, risk * RISK_SHARES[0]):
        raise AiclError(
            f"Nothing can be certified: going by their scores, {reach:,} of the {len(scores):,} pre-annotations are "
            f"good enough for {100 * error:g}% error, and an audit pays only for about {2 * fewest:,} or more. "
            "Raise the budget, allow more error or more labels, or have people review them."
        )

    def passes_with_no_error(size: int) -> bool:
        """However much of the sample falls in a set of that size."""
        few, many = hypergeom.ppf([UNLUCKY_DRAW, 1 - UNLUCKY_DRAW], reach, size, labels).astype(int)
        samples = (np.zeros(count, dtype=bool) for count in range(few, many + 1))
        return all(_passes(wrong, size, labels * size / reach, error, risk * RISK_SHARES[0]) for wrong in samples)

    first = next(filter(passes_with_no_error, np.linspace(reach / 10, reach, 46).round().astype(int)), reach)
    return Design(error, risk, labels, tuple(np.linspace(first, reach, len(RISK_SHARES)).round().astype(int).tolist()))


def _passes(wrong: Flags, size: int, planned: float, error: float, risk: float) -> bool:
    """Whether a set's sample shows that no more than that share of its other members are wrong."""
    judged = np.arange(size) < len(wrong)
    evidence = Evidence(np.ones(size), judged, np.resize(wrong, size), [_stake(planned, size, error, risk)])
    return evidence.against(math.floor(error * (size - len(wrong))) + 1) >= -math.log(risk)


@lru_cache(256)
def _stake(planned: float, size: int, error: float, risk: float) -> float:
    """The one with which a sample of the planned size passes with the most errors. It depends on no label."""
    stakes, rate = np.linspace(0.05, 1, 20), error * (1 - planned / size / 2)
    gain = np.log1p(stakes * rate)
    errors_borne = (planned * gain + math.log(risk)) / (gain - np.log1p(stakes * (rate - 1)))
    return float(stakes[errors_borne.argmax()]) if errors_borne.max() >= 1 else 1.0
