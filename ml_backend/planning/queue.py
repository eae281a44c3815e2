"""What Label Studio's labelling queue should hold. It serves tasks with a prediction of ours, lowest score first.

| Score        | Prediction | Task                                                                             |
|--------------|------------|----------------------------------------------------------------------------------|
| below 0.01   | blank      | a pick or audit task                                                             |
| 0.015        | blank      | a spare: if others hold every pick, Label Studio would otherwise say "no tasks"  |
| 0.02 to 1    | filled     | a pre-annotation, scored by its chance of being right                            |
| none         | as it was  | a task that a person has finished                                                |
| none         | withdrawn  | out of the queue: its image is unreadable or new, or the budget has no room left |

A task has one prediction for life, changed in place: deleting it would fail the submit of anyone who has it open.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from aicl.questions import Label
from aicl.voting.predictions import Predictions
from ml_backend.planning.audits import Frozen
from ml_backend.store.rows import TaskRow

# The gap between the scores of one pick and the next.
PICK_STEP = 1e-7
# Every pick scores less.
PICK_CEILING = 0.01
# The score of a blank spare.
SPARE_SCORE = 0.015
# No pre-annotation scores less.
LOWEST_SCORE = 0.02
# This many tasks at the head of the queue are always current, and have evidence.
FRONT = 1000
# Every new label moves every score a little, and each change costs Label Studio a request.
SCORE_TOLERANCE = 0.05
# Scores that are held below the certified ones keep their order within this much of the lowest of those.
CAPPED_RANGE = 0.001


class Stamp(NamedTuple):
    """What a pre-annotation was made for, and by what."""

    predicted_item: str | None = None
    predicted_basis: str | None = None
    predicted_by: str | None = None
    uncapped_score: float | None = None
    """Its chance of being right, if its score in Label Studio is lower, or has been removed after a review."""


class Write(NamedTuple):
    task: TaskRow
    labels: dict[str, Label]
    score: float | None
    queued: bool = True
    stamp: Stamp = Stamp()

    @property
    def changes_label_studio(self) -> bool:
        return (self.labels, self.score, self.queued) != (self.task.predicted, self.task.score, self.task.queued)


@dataclass(frozen=True)
class Forecast:
    """All that decides what a task's pre-annotation should be."""

    row_of: Mapping[int, int]
    predictions: Predictions | None = None
    basis: str = ""
    """A fingerprint of the classes, the encoder and the audits. When it changes, every prediction is looked at."""
    model_version: str = ""
    frozen: Mapping[int, Frozen] = field(default_factory=dict)
    lowest_certified: float | None = None
    embedding: bool = False
    """Predictions are missing only for now, so those that fit their images stay."""

    def is_stale(self, task: TaskRow) -> bool:
        """Whether its prediction was made for another image or basis. A new address may yet give the same image."""
        unread = task.content is None and not task.error
        return task.predicted_basis != self.basis or (task.predicted_item != task.item and not unread)

    def write_for(self, task: TaskRow) -> Write | None:
        """None if there is nothing to suggest."""
        model_version, row = self.model_version, self.row_of.get(task.id)
        if was := self.frozen.get(task.id):
            labels, chance = was.labels, was.score
            model_version = was.model_version or task.predicted_by or model_version
        elif self.predictions and row is not None:
            labels = self.predictions.labels(row)
            chance = round(max(float(self.predictions.scores[row]), LOWEST_SCORE), 4)
        else:
            return None
        near_enough = labels == task.predicted and task.score and abs(chance - task.confidence) <= SCORE_TOLERANCE
        if near_enough and not (was and was.certified):
            chance = task.confidence
        score = chance
        if self.lowest_certified and not (was and was.certified):
            score = min(chance, round(self.lowest_certified - CAPPED_RANGE * (1 - chance), 8))
        stamp = Stamp(task.item, self.basis, model_version, chance if score < chance else None)
        return Write(task, labels, score, True, stamp)

    def score_for(self, task: TaskRow) -> float:
        return (self.write_for(task) or task).score or 0


def is_pick(task: TaskRow) -> bool:
    return task.queued and task.score is not None and task.score < PICK_CEILING


def pick_writes(picks: Sequence[TaskRow], shown: int) -> Iterator[Write]:
    """Put the first `shown` picks in the queue, behind those that are there."""
    score = max((task.score or 0 for task in picks if is_pick(task)), default=0)
    for task in picks[:shown]:
        if not is_pick(task):
            score = min(score + PICK_STEP, PICK_CEILING - PICK_STEP)
            yield Write(task, {}, score)


def choose_spares(others: Sequence[TaskRow], embedded: Container[int], wanted: int) -> set[int]:
    """The tasks that stand behind the picks, those that are in the queue already first."""
    servable = (task for task in others if task.servable and task.id in embedded)
    return {task.id for task in sorted(servable, key=lambda task: (not task.predicted, not task.queued))[:wanted]}


def other_writes(
    others: Sequence[TaskRow], forecast: Forecast, to_fill: Container[int], spares: Container[int]
) -> list[Write]:
    """For tasks that are not picks, most urgent first. Those that are filled in already stay so.

    A write that leaves Label Studio as it is only brings the task's stamp up to date.
    """
    writes = (_wanted(task, forecast, task.id in to_fill, task.id in spares) for task in others)
    needed = (write for write in writes if write and (write.changes_label_studio or write.stamp != _stamp(write.task)))
    return sorted(needed, key=lambda write: (write.task.finished, min(write.score or 0, write.task.score or 1)))


def _wanted(task: TaskRow, forecast: Forecast, fill: bool, is_spare: bool) -> Write | None:
    if task.finished:
        # A label that was accepted in bulk is still the model's, with the same chance of being right.
        shown = Stamp(uncapped_score=task.confidence if task.predicted else None)
        has_score = task.score is not None and not task.accepted
        return Write(task, task.predicted, None, task.queued, shown) if has_score else None
    if (fill or task.predicted) and (write := forecast.write_for(task)):
        return write
    if task.is_preannotated and forecast.embedding:
        return None
    if is_spare:
        return Write(task, {}, SPARE_SCORE)
    return None if task.prediction_id is None else Write(task, {}, None, queued=False)


def _stamp(task: TaskRow) -> Stamp:
    return Stamp(task.predicted_item, task.predicted_basis, task.predicted_by, task.uncapped_score)
