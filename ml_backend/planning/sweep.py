"""Which pre-annotations are kept current after every label, and when the others follow.

Every label moves every score a little, and each change costs Label Studio a request. So the front of the queue is
always current, and the rest is swept, once and in the order of ids, when the examples have grown by a tenth or
anything else that the vote rests on has changed.
"""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from pydantic import BaseModel

from ml_backend.fingerprint import fingerprint
from ml_backend.planning.queue import FRONT, Write
from ml_backend.planning.state import State
from ml_backend.store.rows import TaskRow

# The factor by which the examples must have grown for a new sweep.
GROWTH = 1.1


class Sweep(BaseModel):
    examples: int = 0
    last_annotation: int = 0
    basis: str = ""
    next_task: int | None = None
    """None once it is through."""

    @classmethod
    def due(cls, state: State, prompt: str | None) -> Sweep:
        """The stored sweep, or a new one. `prompt` names the LMM's setup, if one is consulted."""
        assert state.snapshot is not None
        labelled, sweep = state.labelled_tasks, cls.model_validate(state.setup.project.queue.sweep or {})
        method = (state.snapshot.encoders, state.questions, bool(state.vote.zero_shot), prompt)

        def basis(last_annotation: int) -> str:
            return fingerprint(method, [(t.id, t.labels) for t in labelled if t.first_annotation <= last_annotation])

        grown = sweep.next_task is None and len(labelled) > GROWTH * sweep.examples
        if not grown and sweep.basis == basis(sweep.last_annotation):
            return sweep
        last = max((task.first_annotation for task in labelled), default=0)
        return cls(examples=len(labelled), last_annotation=last, basis=basis(last), next_task=0)

    def divide(
        self, tasks: Sequence[TaskRow], pressing: Collection[int], new_score: Callable[[TaskRow], float]
    ) -> tuple[list[TaskRow], list[TaskRow]]:
        """The tasks that must be current now, the `pressing` ids among them, and those that the sweep has to reach."""
        waiting = (task for task in tasks if task.predicted and not task.closed)
        urgent = {*_front(waiting, new_score), *pressing}
        now, later = [], []
        for task in tasks:
            if not task.predicted or task.finished or task.score is None or task.id in urgent:
                now.append(task)
            elif self.next_task is not None and task.id >= self.next_task:
                later.append(task)
        return now, later

    def after(self, unwritten: Iterable[Write]) -> Sweep:
        return self.model_copy(update={"next_task": min((write.task.id for write in unwritten), default=None)})


def _front(waiting: Iterable[TaskRow], new_score: Callable[[TaskRow], float]) -> Iterator[int]:
    """The tasks at the front of the queue, and those that move up into it when others get higher scores."""
    lowest: list[tuple[float, int]] = []
    for task in sorted(waiting, key=lambda task: task.score or 0):
        if len(lowest) == FRONT and not (lowest and (task.score or 0, task.id) < lowest[0]):
            return
        yield task.id
        heapq.heappush_max(lowest, (new_score(task), task.id))
        if len(lowest) > FRONT:
            heapq.heappop_max(lowest)
