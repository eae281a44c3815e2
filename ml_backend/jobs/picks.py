"""Keeping a project's queue of picks."""

import numpy as np
from pydantic import BaseModel

from aicl.selection import LEAST_LEAD, Picker
from aicl.shift import Shift, find_shift
from ml_backend.fingerprint import fingerprint
from ml_backend.jobs.state import State

LEAD_PER_ANNOTATOR, MOST_LEAD = 3, 60
TASKS_PER_EXTRA_LEAD = 10_000
SPARES_PER_ANNOTATOR, MOST_SPARES = 20, 200


class Plan(BaseModel):
    """The picks not yet labelled, in order, and what they were chosen from."""

    tasks: list[int] = []
    method: str = ""
    newest_task: int = 0


def lead_for(state: State) -> int:
    """How many picks to keep ahead. More would be chosen with fewer labels known; fewer could run out."""
    lead = LEAD_PER_ANNOTATOR * (state.annotators + 1) + len(state.tasks) // TASKS_PER_EXTRA_LEAD
    return min(max(lead, LEAST_LEAD), MOST_LEAD)


def spares_for(state: State) -> int:
    """Enough to keep the annotators going through a restart of the backend. Each is rewritten as labels come in."""
    return min(SPARES_PER_ANNOTATOR * max(state.annotators, 2), MOST_SPARES)


def next_plan(state: State, shift: Shift) -> Plan:
    """Carry on with the stored plan, unless the pool has grown or the method has changed since it was made."""
    settings = state.setup.settings
    plan = Plan.model_validate(state.setup.project.plan or {})
    if state.snapshot is None:
        servable = {task.id for task in state.tasks if task.servable}
        return plan.model_copy(update={"tasks": [task for task in plan.tasks if task in servable]})
    method = fingerprint(settings.selection, settings.batches, state.snapshot.encoders[0])
    newest = max(state.row_of, default=0)
    if method != plan.method or newest > plan.newest_task:
        plan = Plan(method=method, newest_task=newest)

    candidates = {
        row: tasks[0].id
        for row, tasks in state.unsettled_tasks.items()
        if row not in state.examples and tasks[0].id not in state.unseen and not any(task.skipped for task in tasks)
    }
    left, lead = max(state.budget - state.labelled, 0), lead_for(state)
    queue = [state.row_of[task] for task in plan.tasks if state.row_of.get(task) in candidates][:left]
    if len(queue) < min(lead, left):
        picker = Picker(state.budget, settings.selection, settings.batches)
        queue = picker.top_up(state.vote, queue, state.labelled, lead, candidates, urgent=shift.imported)
    return plan.model_copy(update={"tasks": [candidates[row] for row in queue]})


def shift_in(state: State) -> Shift:
    if len({task.wave for task in state.tasks}) < 2:
        return Shift()
    arrivals = [(state.row_of[task.id], task.wave) for task in state.tasks if task.id in state.row_of]
    return find_shift(state.vote, *np.array(arrivals).T) if arrivals else Shift()
