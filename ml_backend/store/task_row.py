"""A task as the jobs see it."""

from typing import NamedTuple

from aicl.questions import Label
from ml_backend.fingerprint import fingerprint

NO_LABELS: dict[str, Label] = {}


class TaskRow(NamedTuple):
    """The columns of `Task` but its address, which can be a whole inline image."""

    id: int
    project_id: int
    text: str = ""
    domain: str = ""
    wave: int = 0
    digest: str | None = None
    showable: bool = True
    error: str | None = None
    refetch: bool = False
    address_key: str = ""
    quotable: bool = True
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

    @property
    def item(self) -> str | None:
        """Names what is asked about, once the image has been read. Copies of a task share it."""
        return None if self.error else item_name(self.digest, self.text)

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
            self.closed and self.labelled_item is not None and self.labelled_item != item_name(self.digest, self.text)
        )

    @property
    def is_example(self) -> bool:
        """Whether most of the people who labelled this image gave its labels."""
        return bool(self.labels) and self.agreement > 0.5 and not self.image_changed

    @property
    def is_preannotated(self) -> bool:
        """Whether it waits for review, with a prediction that was made for the image that it has now."""
        return bool(self.predicted and self.predicted_item) and not self.finished and self.predicted_item == self.item

    @property
    def confidence(self) -> float:
        """The chance that the prediction is right."""
        return self.uncapped_score or self.score or 0


def item_name(digest: str | None, text: str) -> str | None:
    return f"{digest}:{fingerprint(text)}" if digest and text else digest


def viewable(tasks: list[TaskRow]) -> list[TaskRow]:
    """Those that experts can see. Where browsers show few of a project's images, its experts must have a viewer."""
    shown = [task for task in tasks if task.showable]
    return shown if 2 * len(shown) >= len(tasks) else tasks
