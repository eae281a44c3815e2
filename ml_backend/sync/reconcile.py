"""One round of decisions and writes for a project, most urgent first: picks, pre-annotations, evidence."""

import time
from collections.abc import Sequence

from aicl.shift import Shift
from aicl.voting.predictions import Predictions
from ml_backend.config.lanes import Lane
from ml_backend.fingerprint import fingerprint
from ml_backend.label_studio.client import MODEL_VERSION, Json
from ml_backend.planning.evidence import evidence_for
from ml_backend.planning.lmm_planner import LmmPlanner
from ml_backend.planning.lmm_requests import plan_requests
from ml_backend.planning.picks import Plan, lead_for, next_plan, picks_nearly_done, shift_in, spares_for
from ml_backend.planning.queue import Forecast, Write, choose_spares, other_writes, pick_writes
from ml_backend.planning.state import State
from ml_backend.planning.sweep import Sweep
from ml_backend.project.panel import old_panel_removals, show_panel
from ml_backend.project.services import Services
from ml_backend.store.task_row import TaskRow
from ml_backend.store.tasks import Scope
from ml_backend.sync.publisher import Publisher, Step
from ml_backend.sync.report import add_time_left, describe
from ml_backend.sync.task_order import offer_ranked_tab, take_over_order, why_order_fails

FEWEST_SHOWN_PICKS = 10
# Writing gives way to a new event after the first of these times, and to a fresh look after the second.
SHORTEST_SLICE, LONGEST_SLICE, TASKS_PER_EXTRA_SECOND = 1, 5, 5000


class Reconciliation:
    def __init__(self, services: Services, state: State, remote: Json) -> None:
        self._services, self._store, self._state, self._remote = services, services.store, state, remote
        self._project = state.setup.project
        self._publisher = Publisher(services, state.setup, remote)
        self._picks_shown = max(lead_for(state), FEWEST_SHOWN_PICKS)

    def run(self) -> bool:
        """Returns whether the project has caught up."""
        services, state, store = self._services, self._state, self._store
        panel_trouble = show_panel(services, state.setup, state.tasks, self._remote)
        state.audits.conclude_if_complete()
        shift = shift_in(state)
        plan, picks = self._queue_picks(shift)

        nothing_to_pick = not picks and not state.arriving and bool(state.examples)
        due = state.preannotation_due or nothing_to_pick
        everything = state.snapshot is not None and (due or state.setup.settings.preannotate_now)
        lmm = plan_requests(services, state, picks, everything, early=everything and not due)
        outdated = self._preannotate(picks, everything, lmm.planner)

        tasks = store.tasks.rows(Scope(self._project.id))
        queued = any(task.queued for task in tasks)
        taken_over = take_over_order(services, self._project, self._remote) if queued else None
        self._store_evidence(tasks, taken_over or self._remote, lmm.planner)
        cleaning = list(map(Step, old_panel_removals(services, tasks)))
        old_panels = len(cleaning) if outdated else self._take_in_turn(cleaning)

        status = describe(services, state, self._remote, tasks)
        status.labelling.queued, status.shifted, status.lmm = len(picks), len(shift.strangers), lmm.report
        status.preannotation.started = everything or status.preannotation.done > 0
        status.preannotation.covers_all = everything
        status.preannotation.outdated, status.old_panels = outdated, old_panels
        status.notes += filter(None, [panel_trouble])
        order = taken_over or (self._remote if self._project.order_set else None)
        if order and state.active and (cause := why_order_fails(self._project.id, order, plan.passed_over)):
            status.ordering_problem = f"{cause} {offer_ranked_tab(services, self._project)}"
        add_time_left(status, self._project.report, store.clock())
        store.projects.update(self._project.id, report=status.model_dump(mode="json"))
        if outdated or old_panels:
            store.jobs.wake(self._project.id, Lane.SYNC)
        return not (outdated or old_panels or lmm.asking)

    def _queue_picks(self, shift: Shift) -> tuple[Plan, list[TaskRow]]:
        state = self._state
        plan = next_plan(state, shift, self._store.clock())
        spent_once = self._project.preannotating or (state.budget_spent and state.budget > 0)
        self._store.projects.update(self._project.id, plan=plan.model_dump(), preannotating=spent_once)
        by_id = {task.id: task for task in state.tasks}
        picks = [by_id[task_id] for task_id in plan.tasks]
        audited = state.audits.to_label() if state.active else []
        if writes := list(pick_writes([*audited, *picks], len(audited) + self._picks_shown)):
            # Surplus blank tasks go first, so that the budget holds wherever the process is cut off.
            blanks = [task for task in self._others(picks) if task.queued and not (task.predicted or task.closed)]
            spares = choose_spares(blanks, state.row_of, self._room_for_blanks(picks))
            self._take_all(other_writes([t for t in blanks if t.id not in spares], Forecast(state.row_of), (), ()))
            self._take_all(writes)
        return plan, picks

    def _preannotate(self, picks: list[TaskRow], everything: bool, planner: LmmPlanner | None) -> int:
        """Write the spares and the pre-annotations. Returns how many there was no time for."""
        state, others = self._state, self._others(picks)
        filling = everything or picks_nearly_done(state)
        wanted = filling or any(task.predicted and not task.finished for task in others)
        predictions = self._predictions(planner) if wanted and state.snapshot else None
        forecast, viewable = self._forecast(predictions), [task for task in others if task.id not in state.unviewable]
        count = spares_for(state) if filling and predictions else self._room_for_blanks(picks)
        spares = choose_spares(viewable, forecast.row_of, count)
        to_fill = state.row_of if everything else spares if filling else ()
        if not predictions:
            return self._take_in_turn(list(self._publisher.steps(other_writes(others, forecast, (), spares))))

        sweep = Sweep.due(state, planner.order.setup if planner else None)
        answered = (t.id for row in (planner.answers if planner else ()) for t in state.open_tasks.get(row, ()))
        stale = (task.id for task in others if forecast.is_stale(task))
        now, later = sweep.divide(others, {*answered, *stale, *state.like_unusable_labels})
        urgent = other_writes(now, forecast, to_fill, spares)
        swept = other_writes(later, forecast, to_fill, spares)
        swept = sorted((write for write in swept if write.changes_label_studio), key=lambda write: write.task.id)
        left = self._take_in_turn([*self._publisher.steps(urgent), *self._publisher.steps(swept)])
        unwritten = swept[max(len(swept) - left, 0) :]
        self._store.projects.update(self._project.id, sweep=sweep.after(unwritten).model_dump())
        return left

    def _store_evidence(self, tasks: list[TaskRow], remote: Json, planner: LmmPlanner | None) -> None:
        """Where the editor does not show our predictions, the panel must not either."""
        shown = self._state.setup.config.shows_evidence and remote["model_version"] == MODEL_VERSION
        answers = planner.answers if planner else {}
        self._store.evidence.replace(self._project.id, evidence_for(self._state, tasks, answers) if shown else [])

    def _others(self, picks: list[TaskRow]) -> list[TaskRow]:
        """The tasks that are not for experts, after the writes so far."""
        for_experts = {task.id for task in [*picks, *self._state.audits.to_label()] if self._state.active}
        return [task for task in self._store.tasks.rows(Scope(self._project.id)) if task.id not in for_experts]

    def _room_for_blanks(self, picks: list[TaskRow]) -> int:
        """How many spares may be blank, given that a label on one counts towards the budget."""
        left = self._state.budget - self._state.labelled - min(len(picks), self._picks_shown)
        return min(max(left, 0), spares_for(self._state))

    def _predictions(self, planner: LmmPlanner | None) -> Predictions:
        return planner.fusion.predictions() if planner else self._state.vote.predictions

    def _forecast(self, predictions: Predictions | None) -> Forecast:
        state, audits = self._state, self._state.audits
        model_version = state.snapshot.model_version if state.snapshot else state.setup.model_version
        asked = [(question.name, question.classes) for question in (predictions.options if predictions else ())]
        basis = fingerprint(asked, model_version, audits.stage, audits.lowest_certified)
        row_of = state.row_of
        if withheld := state.like_unusable_labels:
            row_of = {task_id: row for task_id, row in row_of.items() if task_id not in withheld}
        return Forecast(
            row_of, predictions, basis, model_version, audits.frozen, audits.lowest_certified, state.embedding
        )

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
