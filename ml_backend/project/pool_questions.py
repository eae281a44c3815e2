"""Questions about a project's pool, which the web process asks and the coordinator answers from memory."""

from collections.abc import Callable, Mapping
from typing import Concatenate, NamedTuple, Protocol

import numpy as np

from aicl.errors import AiclError
from aicl.questions import Floats
from ml_backend.planning.lmm_planner import LmmPlanner
from ml_backend.project.lmm_facts import load_lmm_facts
from ml_backend.project.states import States
from ml_backend.reports.insights import Neighbour


class Pools(Protocol):
    def ask[**Arguments, Answer](
        self,
        question: Callable[Concatenate[States, Arguments], Answer],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Answer:
        """Run a module's function in the coordinator. Its arguments and its answer are pickled."""


class ClassProbabilities(NamedTuple):
    tasks: list[int]
    by_control: Mapping[str, Floats]
    """Each is (tasks, classes), with the classes in the config's order."""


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


def probabilities(states: States, project_id: int) -> ClassProbabilities:
    """As they are now, with the LMM's answers weighed in, for the tasks that no person has labelled."""
    services, state = states.services, states.latest(project_id)
    if state.snapshot is None:
        return ClassProbabilities([], {})
    predictions = state.vote.predictions
    if services.lmm:
        facts = load_lmm_facts(services, state, services.lmm, state.setup.settings)
        predictions = LmmPlanner(state, facts).predictions
    tasks = [task.id for task in state.tasks if task.id in state.row_of and not task.labels]
    rows = np.array([state.row_of[task_id] for task_id in tasks], dtype=int)
    found = {q.name: predictions.class_probabilities(q, rows).astype(np.float32) for q in predictions.options}
    return ClassProbabilities(tasks, found)
