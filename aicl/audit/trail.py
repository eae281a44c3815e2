"""All that a verdict rests on, as JSON, so that anyone can work it out again."""

from typing import Any

from pydantic import BaseModel

from aicl.audit.target import DataSet, Sample, Target, Verdict
from aicl.questions import Label


class TrailSample(BaseModel):
    """As `Sample`."""

    number: int
    classes: list[str]
    set_size: int
    units: list[int]
    labels: list[dict[str, Label]]
    weights: list[float]
    scores: list[float]
    void: set[int]


class Trail(BaseModel):
    """As `Target` and `DataSet`."""

    accuracy: float
    confidence: float
    recall: dict[str, float]
    size: int
    given: dict[int, dict[str, Label]]
    accepted: set[int]
    samples: list[TrailSample]


def trail_of(verdict: Verdict) -> dict[str, Any]:
    whole = vars(verdict.target) | vars(verdict.data) | {"samples": list(map(vars, verdict.data.samples))}
    return Trail.model_validate(whole).model_dump(mode="json")


def recompute(trail_json: str) -> Verdict:
    trail = Trail.model_validate_json(trail_json)
    samples = [Sample(**dict(sample)) for sample in trail.samples]
    data = DataSet(trail.size, trail.given, samples, trail.accepted)
    return Verdict(Target(trail.accuracy, trail.confidence, trail.recall), data)
