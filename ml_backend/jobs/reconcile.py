"""One round of decisions and writes for a project, most urgent first: picks, pre-annotations, evidence."""

import time
from collections.abc import Iterable
from functools import partial
from urllib.parse import urlsplit

from aicl.predictions import Predictions
from aicl.shift import Shift
from ml_backend.jobs.consultation import Consultation
from ml_backend.jobs.evidence import Evidence
from ml_backend.jobs.picks import lead_for, next_plan, shift_in
from ml_backend.jobs.publisher import Publisher, Step
from ml_backend.jobs.queue import other_writes, pick_writes
from ml_backend.jobs.report import add_time_left, describe
from ml_backend.jobs.state import State
from ml_backend.label_studio.client import Json
from ml_backend.services import Services
from ml_backend.status import Lmm
from ml_backend.store.jobs import Lane
from ml_backend.store.tasks import Scope, TaskRow

FEWEST_SHOWN_PICKS = 10
# Writing gives way to a new event after the first of these times, and to a fresh look after the second.
SHORTEST_SLICE, LONGEST_SLICE = 1, 5
URGENT_EVIDENCE, EVIDENCE_AMID_WRITES = 10, 2
ORDERED_PER_SLOT, FEWEST_ORDERED = 8, 128


class Reconciliation:
    def __init__(self, services: Services, state: State, remote: Json) -> None:
        self._services, self._store, self._state, self._remote = services, services.store, state, remote
        self._project = state.setup.project
        self._publisher = Publisher(services, state.setup, remote)
        self._consultation: Consultation | None = None
        self._asking = False

    def run(self) -> bool:
        """Returns whether the project has caught up, bar the evidence of tasks far down the queue."""
        state, store = self._state, self._store
        state.audits.conclude_if_complete()
        shift = shift_in(state)
        picks = self._queue_picks(shift)

        nothing_to_pick = not picks and not state.arriving and bool(state.examples)
        everything = state.snapshot is not None and (state.preannotation_wanted or nothing_to_pick)
        lmm = self._consult(picks, everything)
        # Once the last picks are queued the spares are filled in, lest they be labelled beyond the budget.
        last_picks = state.labelled + len(picks) >= state.budget and len(picks) <= lead_for(state)
        picked = {task.id for task in [*picks, *state.audits.to_label()]}
        others = [task for task in state.tasks if not task.labels and task.id not in picked]
        predictions = self._predictions() if everything or last_picks else None
        writes = other_writes(others, state.row_of, predictions, everything, state.frozen) if state.snapshot else []
        published = self._take_in_turn(self._publisher.steps(writes))

        tasks = store.tasks.rows(Scope(self._project.id))
        if any(task.prediction_id for task in tasks):
            self._publisher.take_over_order()
        evidence_left = self._write_evidence(tasks, published)

        status = describe(self._services, state, self._remote, tasks)
        status.labelling.queued, status.shifted, status.lmm = len(picks), len(shift.strangers), lmm or status.lmm
        status.preannotation.started, status.preannotation.evidence_left = everything, len(evidence_left)
        status.preannotation.outdated = 0 if published else len(writes)
        add_time_left(status, self._project.report)
        store.projects.update(self._project.id, report=status.model_dump(mode="json"))
        if evidence_left or not published:
            store.jobs.wake(self._project.id, Lane.SYNC)
        return published and not self._asking and all(place >= URGENT_EVIDENCE for place in evidence_left)

    def _queue_picks(self, shift: Shift) -> list[TaskRow]:
        state = self._state
        plan = next_plan(state, shift)
        spent_once = self._project.preannotating or (state.budget_spent and state.budget > 0)
        self._store.projects.update(self._project.id, plan=plan.model_dump(), preannotating=spent_once)
        by_id = {task.id: task for task in state.tasks}
        picks = [by_id[task_id] for task_id in plan.tasks]
        shown = max(lead_for(state), FEWEST_SHOWN_PICKS)
        audited = state.audits.to_label()
        for step in self._publisher.steps(list(pick_writes([*audited, *picks], len(audited) + shown))):
            step()
        return picks

    def _consult(self, picks: list[TaskRow], wanted: bool) -> Lmm | None:
        """Hand the ask job its next requests: the checks, and once those are in, the tasks."""
        services, state = self._services, self._state
        if services.lmm is None or not wanted:
            self._store.projects.update(self._project.id, lmm_queue=None)
            return None
        consultation = self._consultation = Consultation(services, state, services.lmm)
        picked = {state.row_of.get(task.id, -1) for task in picks}
        unasked = consultation.unasked_tasks(picked, state.setup.settings.lmm_share)
        report = consultation.report(len(unasked))
        rows = [] if report.stopped or not unasked else consultation.unasked_checks() or unasked
        window = max(ORDERED_PER_SLOT * services.environment.lmm_concurrency, FEWEST_ORDERED)
        order = consultation.order.model_copy(update={"requests": [consultation.request(row) for row in rows[:window]]})
        self._store.projects.update(self._project.id, lmm_queue=order.model_dump(mode="json") if rows else None)
        if rows:
            self._asking = True
            self._store.jobs.wake(self._project.id, Lane.ASK)
        return report

    def _predictions(self) -> Predictions | None:
        if self._consultation:
            return self._consultation.fusion.predictions()
        return self._state.vote.predictions if self._state.snapshot else None

    def _write_evidence(self, tasks: list[TaskRow], published: bool) -> list[int]:
        """Returns the places in the labelling queue of the tasks that still lack theirs."""
        answers = self._consultation.answers if self._consultation else {}
        evidence = Evidence(self._store, self._state, answers, urlsplit(self._services.label_studio.url).path)
        outdated = evidence.outdated(tasks)
        left = {task.id: place for place, task in outdated}

        def write(task: TaskRow) -> None:
            self._publisher.set_evidence(task.id, *evidence.panel(task))
            del left[task.id]

        urgent = [task for place, task in outdated if place < URGENT_EVIDENCE]
        chosen = (urgent or [task for _, task in outdated]) if published else urgent[:EVIDENCE_AMID_WRITES]
        self._take_in_turn(partial(write, task) for task in chosen)
        return list(left.values())

    def _take_in_turn(self, steps: Iterable[Step]) -> bool:
        """Take steps for a slice of time, and return whether that was all of them."""
        started = time.monotonic()
        for step in steps:
            elapsed = time.monotonic() - started
            if elapsed > LONGEST_SLICE or (elapsed > SHORTEST_SLICE and self._store.jobs.any_due(Lane.SYNC)):
                return False
            step()
        return True
