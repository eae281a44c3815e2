"""What experts are served after the picks, blind, until the project's target is met."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from aicl.audit.finishing import QUEUE_LENGTH, Plan
from aicl.audit.target import Sample
from ml_backend.planning.lmm_requests import LmmDecision
from ml_backend.planning.picks import MOST_SPARES, PickDecision, lead_for
from ml_backend.planning.queue import LOWEST_SCORE, Write, pick_writes
from ml_backend.planning.state import State
from ml_backend.planning.target import questions_asked
from ml_backend.store.rows import TaskRow
from ml_backend.store.schema import TargetSample


class FinishDecision(NamedTuple):
    plan: Plan | None = None
    queue: Sequence[TaskRow] = ()
    skipped: Sequence[TaskRow] = ()
    """These are kept blank too, for another expert."""
    writes: Sequence[Write] = ()
    freeze: bool = False
    """It is time for an audit."""
    checks: Sequence[TaskRow] = ()
    """These were confirmed in the grid. Label Studio serves no labelled task, so the grid serves them, blind."""


def rows_to_serve(state: State) -> Mapping[int, int]:
    """The pool's row for each task that an expert can still be served blind, in Label Studio or in the grid."""
    confirmed = {task_id: state.row_of[task_id] for task_id in state.target.only_confirmed if task_id in state.row_of}
    return state.servable_rows | confirmed if confirmed else state.servable_rows


def decide_finishing(state: State, tasks: list[TaskRow], picks: PickDecision, lmm: LmmDecision) -> FinishDecision:
    """`tasks` are the project's, after the writes that `picks` asked for."""
    verdict = state.target.verdict
    if verdict is None or not picks.preannotate_all:
        return FinishDecision()
    predictions = lmm.planner.predictions if lmm.planner else state.vote.predictions
    if len(predictions.options) < len(state.questions):
        return FinishDecision()
    rows, confirmed = rows_to_serve(state), state.target.only_confirmed
    # An audit freezes a row's label, so a task that has another than its copy cannot be in one.
    odd = {i: task for i, task in confirmed.items() if i in rows and predictions.labels(rows[i]) != task.labels}
    odd = {task_id: task for task_id, task in odd.items() if task_id not in verdict.frozen}
    rows = {task_id: row for task_id, row in rows.items() if task_id not in odd} if odd else rows
    plan = Plan(verdict, predictions, rows, len(state.target.stored))
    if verdict.met:
        return FinishDecision(plan)

    by_id, ahead = {task.id: task for task in tasks}, [task.id for task in [*state.audits.to_label(), *picks.tasks]]
    # The search knows only the embeddings, so it gives way to probabilities that hold a useful LMM's answers.
    search = None if lmm.planner and lmm.planner.fusion.useful else state.vote.likeness_to_class
    wanted = plan.top_up(state.setup.project.queue.for_target or [], max(QUEUE_LENGTH, 2 * lead_for(state)), search)
    queue = [
        by_id[task_id] for task_id in wanted if task_id in by_id and not (task_id in ahead or task_id in confirmed)
    ]
    checks = [*(confirmed[task_id] for task_id in wanted if task_id in confirmed), *list(odd.values())[:QUEUE_LENGTH]]
    skipped = [task for task in tasks if task.skipped and not (task.closed or task.error) and task.id not in ahead]
    blank = [*skipped[:MOST_SPARES], *queue]
    everyone = [*(by_id[task_id] for task_id in ahead if task_id in by_id), *blank]
    writes = [write for write in pick_writes(everyone, len(everyone)) if write.task.id not in ahead]
    # What is about to be embedded or answered would improve the labels, which an audit freezes.
    settled = not (state.arriving or lmm.batch or picks.tasks)
    return FinishDecision(plan, queue, skipped[:MOST_SPARES], writes, plan.ready_to_freeze and settled, checks)


def stored_sample(state: State, sample: Sample) -> TargetSample:
    assert state.snapshot is not None
    items = {task.id: task.item for task in state.tasks}
    entries = [
        [task_id, items[task_id], labels, max(score, LOWEST_SCORE), weight]
        for task_id, labels, score, weight in zip(
            sample.units, sample.labels, sample.scores, sample.weights, strict=True
        )
    ]
    return TargetSample(
        project_id=state.setup.project.id,
        number=sample.number,
        classes=sample.classes,
        set_size=sample.set_size,
        questions=questions_asked(state.setup),
        model_version=state.snapshot.model_version,
        entries=entries,
    )
