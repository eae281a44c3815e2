"""One round of decisions and writes for a project, most urgent first: picks, pre-annotations, evidence."""

import time
from collections.abc import Sequence
from functools import partial
from urllib.parse import urlsplit

from aicl.predictions import Predictions
from aicl.shift import Shift
from ml_backend.jobs.consultation import Consultation
from ml_backend.jobs.evidence import Evidence
from ml_backend.jobs.order import offer_ranked_tab, take_over_order, why_order_fails
from ml_backend.jobs.picks import lead_for, next_plan, shift_in, spares_for
from ml_backend.jobs.publisher import Publisher, Step
from ml_backend.jobs.queue import Write, blank_tasks, new_spares, other_writes, pick_writes
from ml_backend.jobs.report import add_time_left, describe
from ml_backend.jobs.state import State
from ml_backend.jobs.sweep import Sweep
from ml_backend.label_studio.client import Json
from ml_backend.lanes import Lane
from ml_backend.services import Services
from ml_backend.status import Lmm
from ml_backend.store.tasks import Scope, TaskRow

FEWEST_SHOWN_PICKS = 10
# Writing gives way to a new event after the first of these times, and to a fresh look after the second.
SHORTEST_SLICE, LONGEST_SLICE, TASKS_PER_EXTRA_SECOND = 1, 5, 5000
URGENT_EVIDENCE, EVIDENCE_AMID_WRITES = 10, 2
ORDERED_PER_SLOT, FEWEST_ORDERED = 8, 128


class Reconciliation:
    def __init__(self, services: Services, state: State, remote: Json) -> None:
        self._services, self._store, self._state, self._remote = services, services.store, state, remote
        self._project = state.setup.project
        self._publisher = Publisher(services, state.setup, remote)
        self._consultation: Consultation | None = None
        self._asking = False
        self._picks_shown = max(lead_for(state), FEWEST_SHOWN_PICKS)
        self._spares = spares_for(state)

    def run(self) -> bool:
        """Returns whether the project has caught up, bar the evidence of tasks far down the queue."""
        state, store = self._state, self._store
        state.audits.conclude_if_complete()
        shift = shift_in(state)
        picks = self._queue_picks(shift)

        nothing_to_pick = not picks and not state.arriving and bool(state.examples)
        everything = state.snapshot is not None and (state.preannotation_wanted or nothing_to_pick)
        lmm = self._consult(picks, everything)
        outdated = self._preannotate(picks, everything)

        tasks = store.tasks.rows(Scope(self._project.id))
        queued = any(task.prediction_id for task in tasks)
        taken_over = take_over_order(self._services, self._project, self._remote) if queued else None
        evidence_left = self._write_evidence(tasks, published=not outdated)

        status = describe(self._services, state, self._remote, tasks)
        status.labelling.queued, status.shifted, status.lmm = len(picks), len(shift.strangers), lmm or status.lmm
        status.preannotation.started, status.preannotation.evidence_left = everything, len(evidence_left)
        status.preannotation.outdated = outdated
        order = taken_over or (self._remote if self._project.order_set else None)
        if order and (cause := why_order_fails(self._project.id, order, tasks, picks_wait=bool(picks))):
            status.disorder = f"{cause} {offer_ranked_tab(self._services, self._project)}"
        add_time_left(status, self._project.report, store.clock())
        store.projects.update(self._project.id, report=status.model_dump(mode="json"))
        if evidence_left or outdated:
            store.jobs.wake(self._project.id, Lane.SYNC)
        return not outdated and not self._asking and all(place >= URGENT_EVIDENCE for place in evidence_left)

    def _preannotate(self, picks: list[TaskRow], everything: bool) -> int:
        """Write the spares and the pre-annotations. Returns how many there was no time for."""
        state, consultation = self._state, self._consultation
        others = [task for task in self._others(picks) if everything or task.id not in state.unseen]
        ahead = min(len(picks), self._picks_shown) + len(state.audits.to_label())
        spares = new_spares(others, state.row_of, self._spares, ahead, state.embedding and self._project.order_set)
        if state.snapshot is None:
            self._take_all(other_writes(others, {}, None, False, state.frozen, spares))
            return 0
        predictions = self._predictions() if everything or self._could_overspend(picks, others) else None

        sweep = Sweep.due(state, consultation.order.setup if consultation else None)
        answered = (
            t.id for row in (consultation.answers if consultation else ()) for t in state.open_tasks.get(row, ())
        )
        now, later = sweep.divide(others, {*answered, *state.frozen})
        urgent = other_writes(now, state.row_of, predictions, everything, state.frozen, spares)
        swept = sorted(other_writes(later, state.row_of, predictions, everything, {}), key=lambda write: write.task.id)
        left = self._take_in_turn([*self._publisher.steps(urgent), *self._publisher.steps(swept)])
        if predictions:
            unwritten = swept[max(len(swept) - left, 0) :]
            self._store.projects.update(self._project.id, sweep=sweep.after(unwritten).model_dump())
        return left

    def _queue_picks(self, shift: Shift) -> list[TaskRow]:
        state = self._state
        plan = next_plan(state, shift)
        spent_once = self._project.preannotating or (state.budget_spent and state.budget > 0)
        self._store.projects.update(self._project.id, plan=plan.model_dump(), preannotating=spent_once)
        by_id = {task.id: task for task in state.tasks}
        picks = [by_id[task_id] for task_id in plan.tasks]
        audited = state.audits.to_label()
        writes = list(pick_writes([*audited, *picks], len(audited) + self._picks_shown))
        # Filled in before more blanks are added, so that the budget holds wherever the process is cut off.
        blanks = blank_tasks(self._others(picks)) if picks and writes else []
        if blanks and self._could_overspend(picks, blanks):
            self._take_all(other_writes(blanks, state.row_of, state.vote.predictions, False, state.frozen))
        self._take_all(writes)
        return picks

    def _others(self, picks: list[TaskRow]) -> list[TaskRow]:
        """The unlabelled tasks that are not for experts, after the writes so far."""
        for_experts = {task.id for task in [*picks, *self._state.audits.to_label()]}
        tasks = self._store.tasks.rows(Scope(self._project.id))
        return [task for task in tasks if not task.labels and task.id not in for_experts]

    def _could_overspend(self, picks: list[TaskRow], others: list[TaskRow]) -> bool:
        """Whether blank labels on the queued picks and on all spares would pass the budget."""
        blanks = min(len(picks), self._picks_shown) + max(len(blank_tasks(others)), self._spares)
        return self._state.labelled + blanks > self._state.budget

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

    def _predictions(self) -> Predictions:
        if self._consultation:
            return self._consultation.fusion.predictions()
        return self._state.vote.predictions

    def _write_evidence(self, tasks: list[TaskRow], published: bool) -> list[int]:
        """Returns the places in the labelling queue of the tasks that still lack theirs."""
        answers = self._consultation.answers if self._consultation else {}
        evidence = Evidence(self._store, self._state, answers, urlsplit(self._services.environment.browser_url).path)
        outdated = evidence.outdated(tasks)
        left = {task.id: place for place, task in outdated}

        def write(task: TaskRow) -> None:
            self._publisher.set_evidence(task.id, *evidence.panel(task))
            del left[task.id]

        urgent = [task for place, task in outdated if place < URGENT_EVIDENCE]
        chosen = (urgent or [task for _, task in outdated]) if published else urgent[:EVIDENCE_AMID_WRITES]
        self._take_in_turn([Step(partial(write, task)) for task in chosen])
        return list(left.values())

    def _take_all(self, writes: Sequence[Write]) -> None:
        for step in self._publisher.steps(writes):
            step.run()

    def _take_in_turn(self, steps: Sequence[Step]) -> int:
        """Take steps for a slice of time, and return how many tasks are left."""
        started, longest = time.monotonic(), LONGEST_SLICE + len(self._state.tasks) / TASKS_PER_EXTRA_SECOND
        for number, step in enumerate(steps):
            elapsed = time.monotonic() - started
            if elapsed > longest or (elapsed > SHORTEST_SLICE and self._store.jobs.any_due(Lane.SYNC)):
                return sum(left.tasks for left in steps[number:])
            step.run()
        return 0
