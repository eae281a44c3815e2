"""The job that turns a table of labels which people already have into annotations."""

from base64 import b64decode
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from aicl.errors import AiclError
from aicl.questions import Label
from ml_backend.config.lanes import Lane
from ml_backend.label_studio.addresses import without_credentials
from ml_backend.label_studio.annotations import Statement, stated_result
from ml_backend.project.services import Services
from ml_backend.reports.status import Loading
from ml_backend.store.rows import TaskRow
from ml_backend.store.schema import Job, Json
from ml_backend.store.table import chunks
from ml_backend.transfer.label_tables import labels_in, read_rows, statement_in
from ml_backend.transfer.task_matching import Candidate, TaskFinder, Unusable, could_be_one_image

# Progress is stored after every so many labels.
REPORT_EVERY = 20


class TableRow(NamedTuple):
    place: str
    image: str
    labels: dict[str, Label]
    statement: Statement


class LoadJob:
    def __init__(self, services: Services) -> None:
        self._services = services

    def __call__(self, job: Job) -> None:
        """Every row is checked before any is written. A task that has a label keeps it, so a repeat does no harm."""
        services, asked = self._services, job.request or {}
        try:
            if asked:
                self._load(job, asked)
        finally:
            services.store.jobs.drop_request(job.project_id, Lane.LOAD)

    def _load(self, job: Job, asked: Json) -> None:
        services = self._services
        config = services.setup(job.project_id).config
        tasks, report = services.store.tasks.by_id(job.project_id), Loading()
        finder = TaskFinder(self._candidates(tasks))
        found: dict[int, list[TableRow]] = defaultdict(list)
        for line, cells in read_rows(asked["name"], b64decode(asked["content"]), config):
            image = cells.get("image", "")
            place = f"line {line}: {without_credentials(image)}"
            try:
                statement = statement_in(cells)
                task = finder.find(image, cells.get("question", ""), cells.get("task_id", ""))
                row = TableRow(place, image, labels_in(cells, config), statement)
                found[task.id].append(row)
            except Unusable as cause:
                report.left_out.setdefault(str(cause), []).append(place)

        new = {}
        for task_id, rows in found.items():
            try:
                if labels := _new_labels(tasks[task_id], rows):
                    new[task_id] = stated_result(config, labels, rows[0].statement)
                else:
                    report.already_there += 1
            except Unusable as cause:
                report.left_out.setdefault(str(cause), []).extend(row.place for row in rows)
        if not found and not report.left_out:
            raise AiclError(f"{asked['name']} has no rows below its header.")

        report.total = len(new)
        for task_id, result in () if asked.get("dry_run") else new.items():
            if report.loaded % REPORT_EVERY == 0:
                services.store.jobs.set_result(job.project_id, Lane.LOAD, {"loaded": report.loaded, "total": len(new)})
            services.label_studio.add_annotation(task_id, result)
            report.loaded += 1
        services.store.jobs.set_result(job.project_id, Lane.LOAD, report.model_dump())

    def _candidates(self, tasks: Mapping[int, TaskRow]) -> Iterator[Candidate]:
        for ids in chunks(list(tasks)):
            for task_id, images in self._services.store.images.of_tasks(ids).items():
                yield from (Candidate(task_id, tasks[task_id].text, one.address, one.address_key) for one in images)


def _new_labels(task: TaskRow, rows: list[TableRow]) -> dict[str, Label]:
    """For the controls that nobody has answered yet."""
    first, *others = rows
    if not all(could_be_one_image(first.image, row.image) for row in others):
        raise Unusable("rows for different files lead to one task")
    if any(row.labels != first.labels for row in others):
        raise Unusable("rows for one image disagree")
    if any(task.labels.get(name, label) != label for name, label in first.labels.items()):
        raise Unusable("the task already has another label")
    return {name: label for name, label in first.labels.items() if name not in task.labels}
