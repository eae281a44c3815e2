"""A target for a whole data set, and whether its audits show that it is met. Nothing here depends on a score.

A unit is one labelled thing, under any integer id: a row of a pool, or a task.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aicl.audit.bound import Evidence, share_of_risk
from aicl.errors import AiclError
from aicl.questions import Flags, Labels, has_class

# The stakes of the bets. The higher suits a set that is well within its target, and the lower one that is close to it.
STAKES = (0.8, 0.97)
# The share of the risk that a data set's first audit takes. Later imports share the rest.
FIRST_AUDIT_SHARE = 0.95

Claim = str | None
"""What is bounded: the images of that class which are missed or, for None, all wrong labels."""


@dataclass(frozen=True)
class Target:
    accuracy: float = 0.95
    confidence: float = 0.95
    recall: Mapping[str, float] = field(default_factory=dict)
    """By class, the least share of its images that must be labelled as it."""

    def __post_init__(self) -> None:
        if not (all(0 < share <= 1 for share in (self.accuracy, *self.recall.values())) and 0 < self.confidence < 1):
            raise AiclError("Give the target, its confidence and each recall as a share, such as 0.95.")

    @property
    def claims(self) -> list[Claim]:
        return [None, *self.recall]

    def risk(self, earlier_audits: int, classes: int | None = None) -> float:
        """Of each bound of an audit that was drawn for that many classes, or else for this target's."""
        claims = 1 + (len(self.recall) if classes is None else classes)
        return (1 - self.confidence) * share_of_risk(earlier_audits, FIRST_AUDIT_SHARE) / claims

    def allowed(self, claim: Claim, count: float) -> int:
        """How many may be wrong in a set of `count`, or be missed of a class of which `count` are found."""
        share = 1 - self.accuracy if claim is None else 1 / self.recall[claim] - 1
        return math.floor(round(share * count, 6))


@dataclass(frozen=True)
class Sample:
    """An audit's frozen labels, in the random order in which they are checked."""

    number: int
    """How many audits the data set had before."""
    classes: Sequence[str]
    """Those whose misses it bounds. They share its risk equally with the wrong labels."""
    set_size: int
    """Of the whole data set at the time."""
    units: Sequence[int]
    labels: Sequence[Labels]
    weights: Sequence[float]
    scores: Sequence[float]
    """They only steer the work."""
    void: Collection[int] = frozenset()
    """Units that have gone, or that no longer have the image or the label that was frozen."""


@dataclass(frozen=True)
class DataSet:
    size: int
    given: Mapping[int, Labels]
    """People's labels that are taken to be right."""
    samples: Sequence[Sample] = ()
    """Oldest first."""
    accepted: Collection[int] = frozenset()
    """Those of the given labels that only agreed with a suggestion. They are no evidence in an audit."""


class Bound(NamedTuple):
    most: int
    """Wrong labels, or misses."""
    allowed: int


class Audit:
    """A sample, with what experts have said of it so far."""

    def __init__(self, sample: Sample, data: DataSet, target: Target) -> None:
        self.sample, self.risk = sample, target.risk(sample.number, len(sample.classes))
        usable = data.given.keys() - set(sample.void) - set(data.accepted)
        self.judged: Flags = np.array([unit in usable for unit in sample.units], dtype=bool)
        self._truth = {place: data.given[sample.units[place]] for place in np.flatnonzero(self.judged).tolist()}
        weights = np.array(sample.weights)
        self.evidence = {claim: Evidence(weights, self.judged, self.wrong(claim), STAKES) for claim in target.claims}
        self.most = {claim: evidence.most_errors_left(self.risk) for claim, evidence in self.evidence.items()}
        self.standing = {
            unit: labels
            for unit, labels in zip(sample.units, sample.labels, strict=True)
            if unit not in sample.void and unit not in data.given
        }
        """The frozen labels that are still the units' labels, in the order of drawing."""

    @property
    def foretold(self) -> float:
        """The errors that the scores promised among the labels that have been judged."""
        return float((1 - np.array(self.sample.scores))[self.judged].sum())

    def wrong(self, claim: Claim) -> Flags:
        wrong = np.zeros(len(self.judged), dtype=bool)
        for place, truth in self._truth.items():
            frozen = self.sample.labels[place]
            wrong[place] = (
                truth != frozen if claim is None else has_class(truth, claim) and not has_class(frozen, claim)
            )
        return wrong


class Verdict:
    def __init__(self, target: Target, data: DataSet) -> None:
        self.target, self.data = target, data
        self.audits = [Audit(sample, data, target) for sample in samples_in_force(data.samples, target)]
        self.frozen = {unit: labels for audit in self.audits for unit, labels in audit.standing.items()}
        self.unchecked = data.size - len(data.given) - len(self.frozen)
        """Units that neither a person nor an audit vouches for. Each counts as wrong, and as a miss of every class."""

    @cached_property
    def bounds(self) -> dict[Claim, Bound]:
        wrong = self._most(None)
        bounds: dict[Claim, Bound] = {None: Bound(wrong, self.target.allowed(None, self.data.size))}
        for name in self.target.recall:
            by_people, by_model = (
                sum(has_class(one, name) for one in part.values()) for part in (self.data.given, self.frozen)
            )
            bounds[name] = Bound(self._most(name), self.target.allowed(name, by_people + max(by_model - wrong, 0)))
        return bounds

    @property
    def met(self) -> bool:
        return self.data.size > 0 and all(bound.most <= bound.allowed for bound in self.bounds.values())

    def _most(self, claim: Claim) -> int:
        return self.unchecked + sum(min(audit.most[claim], len(audit.standing)) for audit in self.audits)


def samples_in_force(samples: Sequence[Sample], target: Target) -> list[Sample]:
    """A sample gives way to a later one that has some of its units, and bounds only the classes it was drawn for."""
    kept: list[Sample] = []
    later: set[int] = set()
    for sample in reversed(samples):
        units = set(sample.units).difference(sample.void)
        if later.isdisjoint(units) and set(target.recall) <= set(sample.classes):
            kept.insert(0, sample)
        later |= units
    return kept
