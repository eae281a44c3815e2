"""How good the whole set is, and what it will take to finish it."""

import math
from typing import Literal

from pydantic import BaseModel, computed_field


def percent(share: float) -> str:
    return f"{round(100 * share, 6):g}%"


def percent_down(share: float) -> str:
    """To a tenth of a point, and never more than it is."""
    return f"{math.floor(round(1000 * share, 6)) / 10:g}%"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.0f} h"


class Effort(BaseModel):
    """The labels that a target probably still needs."""

    target: float
    low: int
    likely: int
    high: int
    hours: tuple[float, float] | None
    """Of experts' time for `low` and `high`, at the pace so far."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        if not self.high:
            return "no more labels"
        times = " to ".join(dict.fromkeys(duration(3600 * hours) for hours in self.hours or ()))
        labels = " to ".join(dict.fromkeys(f"{count:,}" for count in (self.low, self.high)))
        return f"{labels} more {'label' if self.high == 1 else 'labels'}{f' ({times})' * bool(times)}"


class Outlook(BaseModel):
    accuracy: float
    """Of the whole set, people's labels included, going by the scores."""
    wrong: int
    curve: list[tuple[int, float]]
    """That estimate as it stood at the time, by the number of people's labels."""
    choices: list[Effort]
    classes_without_example: list[str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        missing = self.classes_without_example
        named = f"{', '.join(missing[:5])}{f' and {len(missing) - 5:,} more' * (len(missing) > 5)}"
        caveat = f" No image is labelled {named} yet, so any that there are will be missed." * bool(missing)
        return f"By the scores, the whole set is about {percent_down(self.accuracy)} right.{caveat}"


class TargetStatus(BaseModel):
    accuracy: float
    confidence: float
    recall: dict[str, float]
    stage: Literal["picks", "labelling", "audit", "blocked", "publishing", "done"]
    by_people: int
    queued: int = 0
    """Blank tasks that wait for experts, after the picks."""
    checks: int = 0
    """Tasks that were confirmed in the grid, and wait there for a blind check."""
    shown: float = 0
    """The accuracy that is guaranteed so far."""
    effort: Effort | None = None
    obstacles: list[str] = []
    """Tasks that count as wrong and cannot be served, each kind with the step that mends it."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        found = "".join(f", and at least {percent(share)} of {name} found" for name, share in self.recall.items())
        return f"at least {percent(self.accuracy)} right{found}, with {percent(self.confidence)} confidence"
