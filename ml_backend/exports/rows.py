"""What an export says of each task, in any format."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field

from aicl.questions import Label
from ml_backend.audits import Audits
from ml_backend.label_studio.annotations import Source
from ml_backend.label_studio.client import MODEL_VERSION, Json
from ml_backend.label_studio.config import EVIDENCE_FIELD
from ml_backend.project_settings import share_or_percentage
from ml_backend.services import Services, Setup
from ml_backend.store.tasks import Scope

Score = Annotated[float | None, BeforeValidator(share_or_percentage), Field(ge=0, le=1)]


class Filters(BaseModel):
    min_score: Score = None
    max_score: Score = None
    source: list[Source] = []
    certified: bool | None = None


@dataclass(frozen=True)
class Row:
    task_id: int
    image: str
    labels: dict[str, Label]
    score: float | None
    source: Source
    certified: bool
    model_version: str | None
    data: Json

    def passes(self, filters: Filters) -> bool:
        return (
            (filters.min_score is None or (self.score is not None and self.score >= filters.min_score))
            and (filters.max_score is None or (self.score is not None and self.score <= filters.max_score))
            and (not filters.source or self.source in filters.source)
            and filters.certified in (None, self.certified)
        )


def export_rows(services: Services, setup: Setup, filters: Filters) -> Iterator[Row]:
    """Labels come from the mirror. Each task's own data comes from Label Studio, a page at a time."""
    project_id = setup.project.id
    tasks = {task.id: task for task in services.store.tasks.rows(Scope(project_id))}
    certified = Audits(services.store, project_id, list(tasks.values())).certified()
    version = f"{MODEL_VERSION}/{setup.encoder_name}/{setup.version.number if setup.version else 0}"
    for remote in (task for page in services.label_studio.task_data(project_id) for task in page):
        task, data = tasks.get(remote["id"]), {k: value for k, value in remote["data"].items() if k != EVIDENCE_FIELD}
        image = setup.config.image_address(data)
        if task and task.labels:
            row = Row(task.id, image, task.labels, 1.0, Source(task.source), False, None, data)
        elif task and task.predicted:
            is_certified = task.id in certified and certified[task.id].labels == task.predicted
            row = Row(task.id, image, task.predicted, task.score, Source.MODEL, is_certified, version, data)
        else:
            row = Row(remote["id"], image, {}, None, Source.NONE, False, None, data)
        if row.passes(filters):
            yield row
