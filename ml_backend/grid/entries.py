"""What a stored page holds for each of its tasks."""

from typing import Self

from pydantic import BaseModel

from aicl.questions import Label
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.store.rows import TaskRow
from ml_backend.store.schema import GridPage


class Entry(BaseModel):
    """The task as it was when the page was made, and then what the reviewer said of it."""

    task: int
    item: str | None
    labels: dict[str, Label]
    """People's, if there were any."""
    suggested: dict[str, Label]
    """The model's, if there were none."""
    score: float | None
    settled: bool
    """People's labels had no dispute, and were given for this image."""
    closed: bool
    annotation_count: int

    answer: dict[str, Label] | None = None
    """What is to be saved, if anything."""
    problem: str | None = None
    """Why it was not saved."""

    @classmethod
    def of(cls, task: TaskRow, config: LabellingConfig) -> Self:
        suggested = {} if task.labels else shown_labels(task, config)
        return cls(
            task=task.id,
            item=task.item,
            labels=task.labels,
            suggested=suggested,
            score=(task.confidence or None) if suggested else None,
            settled=task.agreement == 1 and not task.image_changed,
            closed=task.closed,
            annotation_count=task.annotation_count,
        )


def entries_of(page: GridPage) -> list[Entry]:
    return list(map(Entry.model_validate, page.entries))


def stored(entries: list[Entry]) -> list[object]:
    return [entry.model_dump(mode="json") for entry in entries]


def shown_labels(task: TaskRow, config: LabellingConfig) -> dict[str, Label]:
    """A suggestion is shown only if it answers every control with today's classes."""
    if task.labels:
        return task.labels
    suggested = config.allowed(config.renamed(task.outcome))
    return suggested if len(suggested) == len(config.controls) else {}
