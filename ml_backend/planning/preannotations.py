"""What the tasks that are not for experts should hold: pre-annotations, blank spares, or nothing."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from aicl.voting.predictions import Predictions
from ml_backend.fingerprint import fingerprint
from ml_backend.planning.lmm_planner import LmmPlanner
from ml_backend.planning.picks import PickDecision, not_for_experts, picks_nearly_done, room_for_blanks, spares_for
from ml_backend.planning.queue import Forecast, Write, choose_spares, other_writes
from ml_backend.planning.state import State
from ml_backend.planning.sweep import Sweep
from ml_backend.store.rows import TaskRow


class PreannotationDecision(NamedTuple):
    urgent: list[Write]
    swept: list[Write]
    """In the order of the sweep."""
    sweep: Sweep | None


def decide_preannotations(
    state: State, tasks: list[TaskRow], picks: PickDecision, lmm: LmmPlanner | None
) -> PreannotationDecision:
    """`tasks` are the project's, after the writes that `picks` asked for."""
    others = not_for_experts(state, tasks, picks.tasks)
    filling = picks.preannotate_all or (picks_nearly_done(state) and not state.target.target)
    wanted = filling or any(task.predicted and not task.finished for task in others)
    can_predict = wanted and state.snapshot is not None and bool(state.vote.ballots or state.vote.zero_shot)
    count = spares_for(state) if filling and can_predict else room_for_blanks(state, picks.tasks)
    row_of, withheld = state.row_of, state.like_unusable_labels
    row_of = {task_id: row for task_id, row in row_of.items() if task_id not in withheld} if withheld else row_of
    spares = choose_spares([task for task in others if task.id not in state.unviewable], row_of, count)
    predictions = None
    if can_predict and (picks.preannotate_all or (lmm and lmm.answers)):
        predictions = lmm.predictions if lmm else state.vote.predictions
    elif can_predict:
        few = [task.id for task in others if (task.predicted or task.id in spares) and task.id in row_of]
        predictions = state.vote.predictions_at(np.array([row_of[task_id] for task_id in few], dtype=int))
        row_of = {task_id: place for place, task_id in enumerate(few)}
    forecast = _forecast(state, row_of, predictions)
    if picks.plan.early and not (filling or state.setup.settings.preannotate_now):
        unfrozen = [task for task in others if task.id not in forecast.frozen]
        return PreannotationDecision(other_writes(unfrozen, Forecast(forecast.row_of), (), spares), [], None)
    if not predictions:
        return PreannotationDecision(other_writes(others, forecast, (), spares), [], None)

    to_fill = state.row_of if picks.preannotate_all else spares if filling else ()
    sweep = Sweep.due(state, lmm.batch.setup if lmm else None)
    answered = (task.id for row in (lmm.answers if lmm else ()) for task in state.open_tasks.get(row, ()))
    stale = (task.id for task in others if forecast.is_stale(task))
    now, later = sweep.divide(others, {*answered, *stale, *state.like_unusable_labels}, forecast.score_for)
    swept = (write for write in other_writes(later, forecast, to_fill, spares) if write.changes_label_studio)
    urgent = other_writes(now, forecast, to_fill, spares)
    return PreannotationDecision(urgent, sorted(swept, key=lambda write: write.task.id), sweep)


def _target_stage(state: State) -> list[int]:
    """It changes whenever a target's audit freezes or releases pre-annotations."""
    return (
        [audit.sample.number for audit in state.target.verdict.audits if audit.standing] if state.target.verdict else []
    )


def _forecast(state: State, row_of: Mapping[int, int], predictions: Predictions | None) -> Forecast:
    audits = state.audits
    model_version = state.snapshot.model_version if state.snapshot else state.setup.model_version
    asked = [(question.name, question.classes) for question in (predictions.options if predictions else ())]
    basis = fingerprint(asked, model_version, audits.stage, audits.lowest_certified, *_target_stage(state))
    return Forecast(row_of, predictions, basis, model_version, state.frozen, audits.lowest_certified, state.embedding)
