"""What an export says of each task, in any format."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field

from aicl.overlap import one_ahead
from aicl.questions import Label
from ml_backend.config.project_settings import share_or_percentage
from ml_backend.label_studio.annotations import AnnotationReader, Source, stated_result
from ml_backend.label_studio.config import EVIDENCE_FIELD
from ml_backend.label_studio.replies import Json, RemoteTask, TaskData
from ml_backend.planning.setup import Setup
from ml_backend.project.audits import load_audits, load_target
from ml_backend.project.pool_questions import ClassProbabilities
from ml_backend.project.services import Services
from ml_backend.store.rows import TaskRow

Score = Annotated[float | None, BeforeValidator(share_or_percentage), Field(ge=0, le=1)]


class Filters(BaseModel):
    min_score: Score = None
    max_score: Score = None
    source: list[Source] = []
    certified: bool | None = None
    probabilities: bool = False
    """Not a filter: it adds each class's probability."""


@dataclass(frozen=True)
class ExportRow:
    task_id: int
    image: str
    data: Json
    source: Source = Source.NONE
    labels: dict[str, Label] = field(default_factory=dict)
    score: float | None = None
    certified: bool = False
    model_version: str | None = None
    disputed: bool = False
    image_changed: bool = False
    in_grid: bool = False
    probabilities: dict[str, float | None] = field(default_factory=dict)
    """By the name of their column."""
    annotations: list[Json] = field(default_factory=list)
    """People's, whole, for the format that holds them."""

    def passes(self, filters: Filters) -> bool:
        return (
            (filters.min_score is None or (self.score is not None and self.score >= filters.min_score))
            and (filters.max_score is None or (self.score is not None and self.score <= filters.max_score))
            and (not filters.source or self.source in filters.source)
            and filters.certified in (None, self.certified)
        )


class Export:
    """Labels come from the mirror. Each task's own data comes from Label Studio, a page at a time."""

    def __init__(
        self, services: Services, setup: Setup, filters: Filters, probabilities: ClassProbabilities | None = None
    ) -> None:
        self._services, self._setup, self._filters = services, setup, filters
        self.tasks = services.store.tasks.by_id(setup.project.id)
        self._certified = load_audits(services.store, setup, list(self.tasks.values())).certified
        self.target = load_target(services.store, setup, list(self.tasks.values()))
        self.done = self.target.is_done(self.tasks.values())
        self._probabilities = probabilities
        self._place_of = {task: place for place, task in enumerate(probabilities.tasks if probabilities else ())}
        self._reader = AnnotationReader(setup.config, setup.config_history)
        self._written = 0
        self._unlabelled: Counter[str] = Counter()

    def rows(self, with_annotations: bool) -> Iterator[ExportRow]:
        label_studio, project_id = self._services.label_studio, self._setup.project.id
        read_pages = label_studio.tasks if with_annotations else label_studio.task_data
        pages: Iterator[Sequence[TaskData]] = one_ahead(read_pages(project_id))
        for page in pages:
            for remote in page:
                task = self.tasks.get(remote.id) or TaskRow(remote.id, project_id)
                data = {name: value for name, value in remote.data.items() if name != EVIDENCE_FIELD}
                row = self._labelled(ExportRow(task.id, self._setup.config.image_address(data), data), task)
                row = replace(row, certified=True) if self.done and row.labels else row
                row = replace(row, probabilities=self._probability_cells(task)) if self._probabilities else row
                if row.source is Source.NONE:
                    self._unlabelled[self._why_unlabelled(task)] += 1
                if row.passes(self._filters):
                    self._written += 1
                    yield (
                        replace(row, annotations=self._annotations(remote, task))
                        if isinstance(remote, RemoteTask)
                        else row
                    )

    @property
    def summary(self) -> str:
        """Once the rows have been read."""
        rows = f"{self._written:,} {'row' if self._written == 1 else 'rows'}."
        if not self._unlabelled:
            return rows
        causes = ", ".join(f"{count:,} {cause}" for cause, count in self._unlabelled.most_common())
        return f"{rows} Of the project's tasks, {self._unlabelled.total():,} have no label: {causes}."

    def _labelled(self, row: ExportRow, task: TaskRow) -> ExportRow:
        config = self._setup.config
        row = replace(row, image_changed=task.image_changed) if task.image_changed else row
        if task.labels:
            row = replace(row, source=Source(task.source), in_grid=task.in_grid)
            return replace(row, labels=task.labels, score=task.agreement, disputed=task.agreement < 1)
        predicted = config.renamed(task.predicted)
        if task.accepted:
            row = replace(row, source=Source.BULK, labels=task.accepted)
        elif task.is_preannotated and config.allowed(predicted) == predicted and not config.why_left_to_annotators:
            row = replace(row, source=Source.MODEL if predicted else Source.NONE, labels=predicted)
        if not row.labels or row.labels != predicted or task.score is None:
            return row
        certified = task.id in self._certified and self._certified[task.id].labels == predicted
        return replace(row, score=task.confidence, certified=certified, model_version=task.predicted_by)

    def _probability_cells(self, task: TaskRow) -> dict[str, float | None]:
        """Empty where a person has given the label."""
        assert self._probabilities is not None
        questions, place = self._setup.config.questions, self._place_of.get(task.id)
        cells: dict[str, float | None] = {}
        for question in questions:
            found = None if place is None or task.labels else self._probabilities.by_control.get(question.name)
            values = [None] * len(question.classes) if found is None else found[place].astype(float).round(4).tolist()
            prefix = f"probability:{question.name}:" if len(questions) > 1 else "probability:"
            cells |= {prefix + name: value for name, value in zip(question.classes, values, strict=True)}
        return cells

    def _why_unlabelled(self, task: TaskRow) -> str:
        if task.finished:
            return "submitted with no class"
        if self._setup.config.why_left_to_annotators:
            return "left to the annotators"
        if task.error:
            return "with an unreadable image"
        return "still being embedded" if task.content is None else "waiting for an expert or a pre-annotation"

    def _annotations(self, remote: RemoteTask, task: TaskRow) -> list[Json]:
        annotations = []
        # Oldest first, since the latest decides a tie.
        opinions = self._reader.opinions(remote, task.fill_times or ())
        for opinion in sorted(opinions, key=lambda opinion: opinion.annotation.updated_at):
            source = Source.REVIEWED if task.source == Source.REVIEWED else opinion.statement.source
            statement = opinion.statement.model_copy(update={"source": source, "image_changed": task.image_changed})
            kept = opinion.annotation.model_dump(include={"ground_truth", "lead_time"})
            result = stated_result(self._setup.config, opinion.labels, statement, opinion.annotation.result)
            annotations.append({"result": result, **kept})
        return annotations
