"""What the backend tells a manager about the quality of a project's labels and about its data."""

from pydantic import BaseModel

from aicl.accuracy import Accuracy


class Finding(BaseModel):
    tasks: list[int]
    note: str


class Neighbour(BaseModel):
    task: int
    similarity: float
    """From -1 to 1, which is a copy."""


class ClassCount(BaseModel):
    name: str
    people: int
    model: int


class Confusion(BaseModel):
    labelled: str
    voted: str
    count: int
    tasks: list[int] = []


class Insights(BaseModel):
    accuracy: Accuracy | None
    """An estimate for the pre-annotations."""
    curve: list[tuple[int, float]]
    """The whole set's estimated accuracy as it stood at the time, by the number of people's labels."""
    advice: str
    open_tasks: int | None = None
    classes: list[ClassCount]
    confusions: list[Confusion]
    reviewed: int
    changed: int
    """Of the reviewed pre-annotations."""
    suspects: list[Finding]
    disputed: list[Finding]
    duplicates: list[Finding]
    duplicate_tasks: int
    outliers: list[Finding]
