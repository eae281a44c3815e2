"""The job that turns a file of labels which people already have into annotations."""

from collections.abc import Iterator, Mapping

from aicl.errors import AiclError
from ml_backend.config.lanes import Lane
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.project.services import Services
from ml_backend.reports.status import Loading
from ml_backend.store.rows import TaskRow
from ml_backend.store.schema import Job
from ml_backend.transfer.file_names import given_name
from ml_backend.transfer.loading.merging import new_annotations
from ml_backend.transfer.loading.options import LabelFile
from ml_backend.transfer.loading.sheet import Unusable
from ml_backend.transfer.loading.table import open_table
from ml_backend.transfer.loading.task_matching import Candidate, TaskFinder

# Progress is stored after every so many labels.
REPORT_EVERY = 20


class LoadJob:
    def __init__(self, services: Services) -> None:
        self._services = services

    def __call__(self, job: Job) -> None:
        """Every row is checked before any is written. A task that has a label keeps it, so a repeat does no harm."""
        try:
            if job.request:
                self._load(job.project_id, LabelFile.model_validate(job.request))
        finally:
            self._services.store.jobs.drop_request(job.project_id, Lane.LOAD)

    def _load(self, project_id: int, file: LabelFile) -> None:
        services, config = self._services, self._services.setup(project_id).config
        tasks, report = services.store.tasks.by_id(project_id), Loading()
        table = open_table(file, config, TaskFinder(self._candidates(project_id, config, tasks)))
        if not table.has_labels:
            raise AiclError(table.why_no_labels)
        new = []
        for task_id, (places, given) in table.read().items():
            try:
                if annotations := new_annotations(config, given, tasks[task_id].labels):
                    new.append((task_id, annotations))
                else:
                    report.already_there += 1
            except Unusable as cause:
                table.leave_out(cause, places)

        report.total, report.left_out, report.notes = len(new), table.left_out, table.notes
        for task_id, annotations in () if file.dry_run else new:
            if report.loaded % REPORT_EVERY == 0:
                services.store.jobs.set_result(project_id, Lane.LOAD, {"loaded": report.loaded, "total": len(new)})
            for annotation in annotations:
                services.label_studio.add_annotation(task_id, **annotation)
            report.loaded += 1
        services.store.jobs.set_result(project_id, Lane.LOAD, report.model_dump())

    def _candidates(
        self, project_id: int, config: LabellingConfig, tasks: Mapping[int, TaskRow]
    ) -> Iterator[Candidate]:
        """The mirror does not keep the names that an import gave them."""
        for page in self._services.label_studio.task_data(project_id):
            for task in (task for task in page if task.id in tasks):
                addresses = config.image_addresses(task.data)
                yield Candidate(task.id, tasks[task.id].text, addresses, given_name(task.data, addresses))
