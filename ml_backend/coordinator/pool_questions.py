"""Questions about a project's pool, which the web process asks and the coordinator answers from memory."""

import numpy as np

from aicl.errors import AiclError
from ml_backend.project.states import States
from ml_backend.reports.insights import Neighbour


def nearest(states: States, project_id: int, task_id: int, count: int) -> list[Neighbour]:
    """The project's other tasks that are most like this one, nearest first, by the views that its labels favour."""
    state = states.latest(project_id)
    if state.snapshot is None or task_id not in state.row_of:
        raise AiclError(f"Project {project_id} has no task {task_id}, or its image has not been embedded.")
    similarity = state.snapshot.pool.similarity_to(state.row_of[task_id], state.vote.view_weights)
    others = np.array([task.id for task in state.tasks if task.id in state.row_of and task.id != task_id], dtype=int)
    scores = similarity[[state.row_of[other] for other in others.tolist()]]
    best = np.argsort(-scores, kind="stable")[:count]
    return [Neighbour(task=others[place], similarity=scores[place]) for place in best]
