"""Bringing the store's copy of a project's tasks up to date, reading only what has changed."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta

from aicl.tables import DOMAIN_FIELDS
from ml_backend.fingerprint import fingerprint
from ml_backend.label_studio.annotations import read_verdict
from ml_backend.label_studio.client import MODEL_VERSION, Json
from ml_backend.label_studio.config import EVIDENCE_FIELD, field_value
from ml_backend.lanes import Lane
from ml_backend.services import Services, Setup
from ml_backend.store.tasks import Counts, Scope

# Label Studio's clock is read to the second, and a change shows only once its transaction has ended.
OVERLAP = timedelta(seconds=3)
MAX_TEXT_LENGTH = 2000
SUPERSEDED_VERSION = f"{MODEL_VERSION}-duplicate"


class Mirror:
    def __init__(self, services: Services, setup: Setup) -> None:
        self._label_studio, self._store = services.label_studio, services.store
        self._project, self._config, self._encoder_order = setup.project, setup.config, setup.encoder_order
        self._domain_fields = [setup.settings.domain_field] if setup.settings.domain_field else DOMAIN_FIELDS

    def refresh(self, remote: Json, now: datetime) -> None:
        """`remote` is the project as Label Studio had it at `now`. Its counts reveal changes that leave no trace."""
        project_id, tasks = self._project.id, self._store.tasks
        read_as = fingerprint(self._project.config, self._config.question_field, self._domain_fields)
        since = self._project.read_until if read_as == self._project.read_as else None
        ours = self._read_tasks(datetime.fromtimestamp(since, UTC) if since else None)
        if ours.tasks < remote["task_number"]:
            ours = self._read_tasks(None)
        # The count also falls short when tasks have arrived since it was taken.
        if ours.tasks > remote["task_number"] and ours.tasks > self._label_studio.project(project_id)[0]["task_number"]:
            self._store.deletions.tasks(project_id, tasks.ids(project_id) - self._label_studio.task_ids(project_id))
            ours = tasks.counts(project_id)
        if ours.predictions != remote["total_predictions_number"]:
            self.read_predictions()
        read_until = (now - OVERLAP).timestamp()
        self._store.projects.update(project_id, read_as=read_as, read_until=read_until, looked_at=self._store.clock())

    def read_predictions(self) -> None:
        by_task = defaultdict(list)
        for prediction in self._label_studio.predictions(self._project.id):
            by_task[prediction["task"]].append(prediction)
        changes = {}
        for task in self._store.tasks.rows(Scope(self._project.id)):
            columns = self._prediction_columns(by_task.get(task.id, []))
            if any(getattr(task, name) != value for name, value in columns.items()):
                changes[task.id] = columns
        self._store.tasks.update(self._project.id, changes)

    def _read_tasks(self, changed_since: datetime | None) -> Counts:
        """Returns the mirror's counts afterwards."""
        project_id, store = self._project.id, self._store
        before = store.tasks.counts(project_id)
        for number, page in enumerate(self._label_studio.tasks(project_id, changed_since)):
            store.tasks.mirror(project_id, [self._row(task, before.examples) for task in page])
            store.projects.update(project_id, last_change_at=self._store.clock())
            if number == 1:
                # This is a long read, and embedding need not wait for its end.
                store.jobs.wake(project_id, Lane.EMBED, request=self._encoder_order)
        if (after := store.tasks.counts(project_id)).tasks > before.tasks:
            store.projects.update(project_id, last_arrival_at=self._store.clock())
        return after

    def _row(self, task: Json, wave: int) -> Json:
        data = task["data"]
        domains = (field_value(data, field) for field in self._domain_fields)
        return {
            "id": task["id"],
            "address": self._config.image_address(data),
            "text": _as_text(field_value(data, self._config.question_field) if self._config.question_field else None),
            "domain": _as_text(next((domain for domain in domains if domain is not None), None)).casefold(),
            "wave": wave,
            "has_evidence": bool(data.get(EVIDENCE_FIELD)),
            **vars(read_verdict(task, self._config)),
            **self._prediction_columns(task["predictions"]),
        }

    def _prediction_columns(self, predictions: list[Json]) -> Json:
        ours = sorted((p for p in predictions if p["model_version"] == MODEL_VERSION), key=lambda p: p["id"])
        # A write that was cut off may have landed after all. A browser may hold either copy, so neither is deleted.
        for duplicate in ours[1:]:
            self._label_studio.change_prediction(duplicate["id"], {"model_version": SUPERSEDED_VERSION})
        kept = ours[0] if ours else {"id": None, "result": [], "score": None}
        return {
            "prediction_count": len(predictions),
            "prediction_id": kept["id"],
            "predicted": self._config.read(kept["result"]) if kept["result"] else {},
            "score": kept["score"],
        }


def _as_text(value: object) -> str:
    return "" if value is None else " ".join(str(value).split())[:MAX_TEXT_LENGTH]
