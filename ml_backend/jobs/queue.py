"""What Label Studio's labelling queue should hold. It serves tasks with a prediction of ours, lowest score first.

| Score        | Prediction | Task                                                                            |
|--------------|------------|---------------------------------------------------------------------------------|
| below 0.01   | blank      | a pick or audit task                                                            |
| 0.015        | blank      | a spare: if others hold every pick, Label Studio would otherwise say "no tasks" |
| 0.02 to 0.99 | filled     | a pre-annotation, scored by its chance of being right                           |
| 1            | blank      | a spare that is not embedded yet, or a task whose image has become unreadable   |

A task has one prediction for life, changed in place: deleting it would fail the submit of anyone who has it open.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from aicl.predictions import Predictions
from aicl.questions import Label
from ml_backend.audits import Frozen
from ml_backend.store.tasks import TaskRow

PICK_STEP, PICK_CEILING, SPARE_SCORE, LOWEST_SCORE, LAST_SCORE = 1e-7, 0.01, 0.015, 0.02, 1.0
# This many tasks at the head of the queue are always current, and have evidence.
FRONT = 1000
NEARLY_DRY, RESERVE = 10, 20
# Every new label moves every score a little, and each change costs Label Studio a request.
SCORE_TOLERANCE = 0.05


class Write(NamedTuple):
    task: TaskRow
    labels: dict[str, Label]
    score: float


def is_pick(task: TaskRow) -> bool:
    return task.score is not None and task.score < PICK_CEILING


def is_preannotated(task: TaskRow) -> bool:
    return bool(task.predicted) and not task.labels


def blank_tasks(tasks: Sequence[TaskRow]) -> list[TaskRow]:
    """Those that the queue would serve with an empty prediction. One annotator's skip leaves a task to the others."""
    return [t for t in tasks if t.prediction_id is not None and not (t.predicted or t.closed or t.error)]


def pick_writes(picks: Sequence[TaskRow], shown: int) -> Iterator[Write]:
    """Put the first `shown` picks in the queue, behind those that are there."""
    score = max((task.score or 0 for task in picks if is_pick(task)), default=0)
    for task in picks[:shown]:
        if not is_pick(task):
            score = min(score + PICK_STEP, PICK_CEILING - PICK_STEP)
            yield Write(task, {}, score)


def new_spares(others: Sequence[TaskRow], embedded: Container[int], wanted: int, picks: int, reserve: bool) -> set[int]:
    """The tasks to queue so that `wanted` stand behind the `picks` that are in the queue.

    With `reserve`, some that the encoder has yet to reach are added if annotators are about to overtake it.
    """
    servable = [task for task in others if task.servable]
    unqueued = [task.id for task in servable if task.prediction_id is None]
    queued = len(servable) - len(unqueued)
    spares = [task_id for task_id in unqueued if task_id in embedded][: max(wanted - queued, 0)]
    if reserve and picks + queued + len(spares) < NEARLY_DRY:
        spares += [task_id for task_id in unqueued if task_id not in embedded][:RESERVE]
    return set(spares)


def other_writes(
    others: Sequence[TaskRow],
    row_of: Mapping[int, int],
    predictions: Predictions | None,
    everything: bool,
    frozen: Mapping[int, Frozen],
    spares: Container[int] = (),
) -> list[Write]:
    """For unlabelled tasks that are not picks, in the order that they will be served.

    Unless `everything` is wanted, these are the tasks that have a prediction already, and the new `spares`.
    """
    writes = []
    for task in others:
        row = row_of.get(task.id)
        if (
            task.prediction_id is None
            and task.id not in spares
            and not (everything and predictions and row is not None)
        ):
            continue
        if was := frozen.get(task.id):
            if (task.predicted, task.score) != (was.labels, was.score):
                writes.append(Write(task, was.labels, was.score))
        elif write := _write(task, row, predictions, everything):
            writes.append(write)
    return sorted(writes, key=lambda write: min(write.score, write.task.score or 1))


def _write(task: TaskRow, row: int | None, predictions: Predictions | None, everything: bool) -> Write | None:
    if task.closed and task.predicted:
        return None  # It has been copied into an annotation.
    if predictions and row is not None:
        labels, score = predictions.labels(row), round(max(float(predictions.scores[row]), LOWEST_SCORE), 4)
        current = labels == task.predicted and abs(score - (task.score or 0)) <= SCORE_TOLERANCE
        return None if current else Write(task, labels, score)
    if (task.error and everything) or (row is None and task.prediction_id is None):
        return None if task.score == LAST_SCORE else Write(task, {}, LAST_SCORE)
    return Write(task, {}, SPARE_SCORE) if task.prediction_id is None or is_pick(task) else None
