"""Reading a JSON export of whole tasks, ours or Label Studio's, as a row for each person's annotation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pydantic import ValidationError

from aicl.errors import AiclError
from ml_backend.label_studio.annotations import AnnotationReader, GridNote, Opinion, statement_of
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.config_history import ConfigHistory, was_edited
from ml_backend.label_studio.controls import result_items
from ml_backend.label_studio.replies import Annotation, Json, RemoteTask
from ml_backend.transfer.file_names import FILE_NAME_FIELD
from ml_backend.transfer.loading.sheet import Origin, Row, Sheet, sheet_of_records

# What an export may leave out of an annotation.
UNSTATED = dict.fromkeys(("parent_prediction", "updated_by", "lead_time"), None) | {
    **dict.fromkeys(("was_cancelled", "ground_truth"), False),
    **dict.fromkeys(("created_at", "updated_at"), "1970-01-01T00:00:00Z"),
    "result": [],
}


def sheet_of_tasks(name: str, tasks: Sequence[Json], config: LabellingConfig) -> Sheet:
    """Predictions, skips and predictions that were accepted in bulk are not people's labels."""
    history = ConfigHistory()
    history.note(config, 0, 0)
    reader = AnnotationReader(config, history)
    found: list[tuple[str, Json, Json, Origin]] = []
    for number, task in enumerate(tasks, 1):
        try:
            opinions = list(_opinions(task, reader))
        except ValidationError:
            raise AiclError(f"{name}, entry {number}: an annotation is not as Label Studio exports them.") from None
        meta = task["meta"] if isinstance(task.get("meta"), dict) else {}
        data = {FILE_NAME_FIELD: meta.get(FILE_NAME_FIELD)} | task["data"] | {"id": task.get("id", meta.get("task_id"))}
        said = [(_answers(opinion.annotation), _origin(opinion)) for opinion in opinions] or [({}, Origin(None))]
        found += [(f"entry {number}", data, answers, origin) for answers, origin in said]

    controls = frozenset(control for _, _, answers, _ in found for control in answers)
    if not controls:
        raise AiclError(f"No task in {name} has an annotation in which a person chose a class.")
    sheet = sheet_of_records(name, "", [data | dict.fromkeys(controls) | answers for _, data, answers, _ in found])
    rows = [Row(place, row.cells, origin) for row, (place, _, _, origin) in zip(sheet.rows, found, strict=True)]
    return replace(sheet, rows=rows, answers=controls)


def _opinions(task: Json, reader: AnnotationReader) -> Iterator[Opinion]:
    """Oldest first, since the latest decides a tie."""
    given = result_items(task.get("annotations") or task.get("completions"))
    annotations = [Annotation.model_validate(UNSTATED | one | {"id": 0, "completed_by": None}) for one in given]
    remote = RemoteTask.model_construct(id=0, data={}, updated_at=0, annotations=annotations, predictions=[])
    return iter(sorted(reader.opinions(remote, ()), key=lambda opinion: opinion.annotation.updated_at))


def _answers(annotation: Annotation) -> Json:
    """By control, its values as Label Studio's CSV has them."""
    values = defaultdict(list)
    for item in result_items(annotation.result):
        if item.get("type") in ("choices", "taxonomy", "rating"):
            values[str(item.get("from_name"))].append(item.get("value"))
    return values


def _origin(opinion: Opinion) -> Origin:
    annotation, statement = opinion.annotation, opinion.statement
    if statement.grid:
        # Its page and the annotations that it overruled are another project's.
        note = GridNote(passive=statement.grid.passive, score=statement.grid.score)
        statement = statement.model_copy(update={"grid": note})
    from_the_editor = statement_of(annotation) is None or was_edited(annotation)
    return Origin(statement, from_the_editor, annotation.ground_truth)
