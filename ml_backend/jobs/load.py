"""The job that turns a table of labels which people already have into annotations."""

import re
import unicodedata
from base64 import b64decode
from collections import defaultdict
from pathlib import PurePosixPath
from urllib.parse import unquote

from aicl.errors import AiclError
from aicl.lmm.prompts import NONE_OF_THESE
from aicl.questions import Label
from aicl.tables import IMAGE_COLUMN, LABEL_COLUMN, class_names, read_table
from ml_backend.label_studio.addresses import file_name
from ml_backend.label_studio.annotations import Source
from ml_backend.label_studio.config import Control, LabellingConfig
from ml_backend.lanes import Lane
from ml_backend.services import Services
from ml_backend.status import Loading
from ml_backend.store.schema import Job, Json, Task

REPORT_EVERY = 20


class Unusable(Exception):
    """Why a row is not loaded."""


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
            services.store.jobs.update(job.project_id, [Lane.LOAD], request=None)

    def _load(self, job: Job, asked: Json) -> None:
        services = self._services
        config = services.setup(job.project_id).config
        tasks = TasksByName(list(services.store.tasks.stream(job.project_id)))
        report, found = Loading(), defaultdict(list)
        for line, cells in read_table(asked["name"], b64decode(asked["content"]), _columns(config)):
            try:
                if cells.get("source") in (Source.MODEL, Source.NONE):
                    raise Unusable("not a person's label")
                task, labels = tasks.matching(cells["image"]), _labels(cells, config)
                found[task].append((line, cells["image"], labels))
            except Unusable as cause:
                report.left_out.setdefault(str(cause), []).append(f"line {line}: {cells['image']}")

        new = {}
        for task, rows in found.items():
            places, labels = [f"line {line}: {image}" for line, image, _ in rows], rows[0][2]
            if any(other != labels for _, _, other in rows):
                report.left_out.setdefault("rows for one image disagree", []).extend(places)
            elif task.labels and not labels.items() <= task.labels.items():
                report.left_out.setdefault("the task already has another label", []).extend(places)
            elif task.labels:
                report.already_there += 1
            else:
                new[task.id] = labels
        if not found and not report.left_out:
            raise AiclError(f"{asked['name']} has no rows below its header.")

        report.total = len(new)
        for task_id, labels in () if asked.get("dry_run") else new.items():
            if report.loaded % REPORT_EVERY == 0:
                services.store.jobs.update(
                    job.project_id, [Lane.LOAD], result={"loaded": report.loaded, "total": len(new)}
                )
            services.label_studio.add_annotation(task_id, config.persons_result(labels))
            report.loaded += 1
        services.store.jobs.update(job.project_id, [Lane.LOAD], result=report.model_dump())


class TasksByName:
    def __init__(self, tasks: list[Task]) -> None:
        self._by_name: dict[str, list[Task]] = defaultdict(list)
        for task in tasks:
            name = _comparable(file_name(task.address))
            for key in {name, name.rpartition(".")[0]} - {""}:
                self._by_name[key].append(task)

    def matching(self, cell: str) -> Task:
        """By file name, with or without its extension. Folders in the cell settle a tie."""
        path = cell.replace("\\", "/")
        tasks = self._by_name.get(_comparable(PurePosixPath(path).name)) or self._by_name.get(
            _comparable(file_name(path)), []
        )
        if len(tasks) > 1:
            tail = re.compile(rf"(\A|[/=]){re.escape(unquote(path).lstrip('./'))}\Z", re.IGNORECASE)
            if len(exact := [task for task in tasks if tail.search(unquote(task.address))]) != 1:
                raise Unusable("several tasks have this file name")
            return exact[0]
        if not tasks:
            raise Unusable("no task has this file name")
        return tasks[0]


def _comparable(name: str) -> str:
    """Label Studio turns an upload's spaces into underscores, and drops its other punctuation."""
    return re.sub(r"[^\w.-]", "", unicodedata.normalize("NFC", name).strip().replace(" ", "_")).casefold()


def _columns(config: LabellingConfig) -> dict[str, tuple[str, ...]]:
    labels = {}
    for column, question in config.label_columns.items():
        own = (column.casefold().replace("_", " "), question.name.casefold().replace("_", " "))
        labels[column] = (*own, *LABEL_COLUMN) if len(config.questions) == 1 else own
    return {"image": IMAGE_COLUMN, **labels, "source": ("source",)}


def _labels(cells: dict[str, str], config: LabellingConfig) -> dict[str, Label]:
    columns = zip(config.label_columns, config.controls, strict=True)
    labels = {control.question.name: _label(cells[name], control) for name, control in columns if cells.get(name)}
    if not labels:
        raise Unusable("no label")
    return labels


def _label(cell: str, control: Control) -> Label:
    question = control.question
    if question.multiple and cell.casefold() == NONE_OF_THESE:
        return ()
    chosen = {_class(name, control) for name in ([cell] if cell in question.classes else class_names(cell))}
    if len(chosen) != 1 and not question.multiple:
        raise Unusable("several classes, where the project takes one")
    return tuple(name for name in question.classes if name in chosen)


def _class(name: str, control: Control) -> str:
    """By its value in any letter case, or else by its alias. Our own CSV puts a quote before a formula-like name."""
    wanted = name.removeprefix("'").casefold()
    by_value = [value for value in control.stored if value.casefold() == wanted]
    matches = (
        [name]
        if name in control.stored
        else by_value or [v for v, path in control.stored.items() if path[-1].casefold() == wanted]
    )
    if len(matches) != 1:
        raise Unusable(f"unknown class {name!r}")
    return matches[0]
