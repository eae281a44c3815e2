"""Why the tasks at the front of the queue were pre-annotated as they were, kept for the panel to draw."""

import heapq
from collections.abc import Mapping

from aicl.lmm.replies import Answer
from aicl.lmm.retrieval import Retriever
from ml_backend.planning.queue import FRONT
from ml_backend.planning.state import State
from ml_backend.store.rows import TaskRow
from ml_backend.store.schema import Json

# Examples in each panel.
NEIGHBOURS = 3


def evidence_for(state: State, tasks: list[TaskRow], answers: Mapping[int, Answer]) -> list[Json]:
    """`tasks` are the project's, after this round's writes. `answers` are the LMM's, by row."""
    waiting = (task for task in tasks if task.is_preannotated and task.id in state.row_of)
    if not (front := heapq.nsmallest(FRONT, waiting, key=lambda task: task.score or 0)):
        return []
    rows = [state.row_of[task.id] for task in front]
    nearest = Retriever(state.vote, NEIGHBOURS, state.setup.settings.distance).nearest(rows)
    usable = {row: answer for row in rows if (answer := answers.get(row)) and not answer.failure}
    return [
        {
            "task_id": task.id,
            "item": task.item,
            "examples": [state.examples[other].id for other in others],
            "lmm_labels": usable.get(row, Answer()).labels,
            "lmm_reason": usable.get(row, Answer()).reason,
        }
        for task, row, others in zip(front, rows, nearest, strict=True)
    ]
