"""Tasks and LMM answers as plain values, which are quicker to read in bulk than the ORM's objects."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from aicl.questions import Label
from ml_backend.fingerprint import fingerprint

NO_LABELS: dict[str, Label] = {}
# Between the digests, or the address keys, of a task's images.
JOINER = "+"
# Between an image's digest and its slot, unless that is the first.
SLOT_MARK = "@"


class Scope(NamedTuple):
    """A project's own tasks, and the examples that it borrows."""

    project_id: int
    lenders: Sequence[int] = ()


class AnswerRow(NamedTuple):
    id: int
    item: str
    shown: dict[str, str]
    labels: dict[str, Label]
    confidence: float | None
    reason: str
    failure: str | None


class TaskRow(NamedTuple):
    """The columns of `Task`, and then what its images come to together."""

    id: int
    project_id: int
    text: str = ""
    domain: str = ""
    wave: int = 0
    has_old_panel: bool = False
    labels: dict[str, Label] = NO_LABELS
    accepted: dict[str, Label] = NO_LABELS
    source: str = "none"
    annotator: int | None = None
    skipped: bool = False
    closed: bool = False
    unasked: bool = False
    agreement: float = 1.0
    first_annotation: int = 0
    saved_at: float = 0
    served: bool = False
    corrected: bool = False
    in_grid: bool = False
    work: list[dict[str, Any]] | None = None
    labelled_item: str | None = None
    replaced_at: float = 0
    annotation_count: int = 0
    prediction_count: int = 0
    prediction_id: int | None = None
    queued: bool = False
    predicted: dict[str, Label] = NO_LABELS
    score: float | None = None
    fill_times: list[float] | None = None
    predicted_at: float = 0
    predicted_item: str | None = None
    predicted_basis: str | None = None
    predicted_by: str | None = None
    uncapped_score: float | None = None
    group_name: str = ""
    content: str | None = None
    """Its images' digests and slots in order; None until all have been fetched."""
    showable: bool = True
    error: str | None = None
    refetch: bool = False
    address_key: str = ""
    quotable: bool = True

    @property
    def digests(self) -> list[str]:
        return [image.partition(SLOT_MARK)[0] for image in self.content.split(JOINER)] if self.content else []

    @property
    def slots(self) -> list[int]:
        """Of each of the `digests`."""
        return [int(image.partition(SLOT_MARK)[2] or 0) for image in self.content.split(JOINER)] if self.content else []

    def with_images_of(self, later: TaskRow) -> TaskRow:
        """Joins two readings of one task, each with some of its images."""
        return self._replace(
            content=self.content and later.content and f"{self.content}{JOINER}{later.content}",
            showable=self.showable and later.showable,
            error=self.error or later.error,
            refetch=self.refetch or later.refetch,
            address_key=f"{self.address_key}{JOINER}{later.address_key}",
            quotable=self.quotable and later.quotable,
        )

    @property
    def item(self) -> str | None:
        """Names what is classified: its images and its question. Copies of a task share it, and one row of the pool."""
        return None if self.error else item_name(self.content, self.text)

    @property
    def servable(self) -> bool:
        """Whether the labelling queue could give it to any annotator, and that one could label it."""
        return not (self.closed or self.skipped or self.error)

    @property
    def finished(self) -> bool:
        """Whether an annotation has dealt with it. One from before our controls were in the config has not."""
        return self.closed and bool(self.labels or not self.unasked)

    @property
    def image_changed(self) -> bool:
        """Whether its annotations were made for another image or question than it has now."""
        return (
            self.closed and self.labelled_item is not None and self.labelled_item != item_name(self.content, self.text)
        )

    @property
    def is_example(self) -> bool:
        """Whether most of the people who labelled this image gave its labels."""
        return bool(self.labels) and self.agreement > 0.5 and not self.image_changed

    @property
    def only_confirmed(self) -> bool:
        """Whether its label is a suggestion that was left as it was on a page of the grid."""
        return self.in_grid and self.source == "reviewed" and not self.corrected

    @property
    def is_preannotated(self) -> bool:
        """Whether it waits for review, with a prediction that was made for the image that it has now."""
        return bool(self.predicted and self.predicted_item) and not self.finished and self.predicted_item == self.item

    @property
    def outcome(self) -> dict[str, Label]:
        """The labels that it has now, from whichever source."""
        return self.labels or self.accepted or (self.predicted if self.is_preannotated else NO_LABELS)

    @property
    def confidence(self) -> float:
        """The chance that the prediction is right."""
        return self.uncapped_score or self.score or 0


def item_name(content: str | None, text: str) -> str | None:
    return f"{content}:{fingerprint(text)}" if content and text else content


def viewable(tasks: list[TaskRow]) -> list[TaskRow]:
    """Those that experts can see. Where browsers show few of a project's images, its experts must have a viewer."""
    shown = [task for task in tasks if task.showable]
    return shown if 2 * len(shown) >= len(tasks) else tasks
