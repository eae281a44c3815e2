"""One pass over a project: each decision from `planning` is carried out in turn, the most urgent first."""

import time
from collections.abc import Sequence

import numpy as np

from ml_backend.config.lanes import Lane
from ml_backend.label_studio.names import MODEL_VERSION
from ml_backend.label_studio.replies import RemoteProject
from ml_backend.planning.evidence import evidence_for
from ml_backend.planning.finishing import FinishDecision, decide_finishing, stored_sample
from ml_backend.planning.lmm_requests import LmmDecision, decide_requests
from ml_backend.planning.outlook import Estimator, target_status
from ml_backend.planning.picks import PickDecision, decide_picks
from ml_backend.planning.preannotations import decide_preannotations
from ml_backend.planning.state import State
from ml_backend.project.config_edits import make_controls_save
from ml_backend.project.finished_notice import show_finished
from ml_backend.project.lmm_facts import load_lmm_facts
from ml_backend.project.panel import old_panel_removals, show_panel
from ml_backend.project.services import Services
from ml_backend.reports.outlook import percent
from ml_backend.reports.status import LmmStatus, Status
from ml_backend.store.rows import Scope, TaskRow
from ml_backend.sync.publisher import Publisher, Step
from ml_backend.sync.report import add_time_left, describe, with_earlier_estimates
from ml_backend.sync.task_order import offer_ranked_tab, take_over_order, why_order_fails

# After this many seconds of writing, a pass ends if an event is waiting.
SHORTEST_SLICE = 1
# After this many it ends in any case, to look at Label Studio afresh.
LONGEST_SLICE = 5
# It gets a second more for every so many tasks, since a new pass takes longer to start.
TASKS_PER_EXTRA_SECOND = 5000


class Reconciliation:
    def __init__(self, services: Services, state: State, remote: RemoteProject) -> None:
        self._services, self._store, self._state, self._remote = services, services.store, state, remote
        self._project = state.setup.project
        self._publisher = Publisher(services, state.setup, remote)

    def run(self) -> bool:
        """Returns whether the project has caught up."""
        services, state, store, project = self._services, self._state, self._store, self._project
        editor_trouble = make_controls_save(services, self._remote)
        panel_trouble = show_panel(services, state.setup, state.tasks, self._remote)
        picks = self._queue_picks()
        lmm = self._order_requests(picks)
        finishing = self._queue_for_target(picks, lmm)
        outdated = self._preannotate(picks._replace(tasks=[*picks.tasks, *finishing.skipped, *finishing.queue]), lmm)

        tasks = self._tasks_now()
        taken_over = take_over_order(services, project, self._remote) if any(task.queued for task in tasks) else None
        self._store_evidence(tasks, taken_over or self._remote, lmm)
        cleaning = list(map(Step, old_panel_removals(services, tasks)))
        old_panels = len(cleaning) if outdated else self._take_in_turn(cleaning)

        status = describe(services, state, self._remote, tasks)
        status.labelling.queued, status.shifted, status.lmm = len(picks.tasks), len(picks.shift.strangers), lmm.report
        if status.lmm:
            status.lmm.off = not state.setup.settings.lmm_share
        status.preannotation.started = picks.preannotate_all or status.preannotation.done > 0
        status.preannotation.covers_all = picks.preannotate_all
        status.preannotation.outdated, status.old_panels = outdated, old_panels
        status.notes += filter(None, [editor_trouble, panel_trouble])
        ordered = taken_over or (self._remote if project.queue.order_set else None)
        release = services.label_studio.release
        if (
            ordered
            and state.active
            and (cause := why_order_fails(project.id, ordered, release, picks.plan.passed_over))
        ):
            status.ordering_problem = f"{cause} {offer_ranked_tab(services, project)}"
        self._add_target(status, tasks, picks, finishing)
        add_time_left(status, state.setup.last_status.paces, store.clock())
        if Estimator.can_estimate(state):
            if not picks.preannotate_all:
                # Only the estimate needs a calibrated vote yet, and the counts need not wait for that.
                self._report(with_earlier_estimates(status, state.setup.last_status))
            self._add_estimates(status, picks, lmm, finishing)
        self._report(status)
        if unfinished := bool(outdated or old_panels or finishing.freeze):
            store.jobs.wake(project.id, Lane.SYNC)
        return not (unfinished or lmm.batch)

    def _queue_picks(self) -> PickDecision:
        picks = decide_picks(self._state, self._store.clock())
        with self._store.queues.edit(self._project.id) as queue:
            queue.plan, queue.preannotating = picks.plan.model_dump(mode="json"), picks.budget_was_spent
        for step in (*self._publisher.steps(picks.withdrawals), *self._publisher.steps(picks.writes)):
            step.run()
        return picks

    def _order_requests(self, picks: PickDecision) -> LmmDecision:
        state, model, project_id = self._state, self._services.lmm, self._project.id
        decision = LmmDecision(LmmStatus(model=str(model)) if model else None)
        if model and state.snapshot:
            decision = decide_requests(state, load_lmm_facts(self._services, state, model, state.setup.settings), picks)
        if decision.approval:
            with self._store.lmm.edit(project_id) as lmm:
                # A manager's approval since this pass began stands.
                if lmm.approval == self._project.lmm.approval:
                    lmm.approval = decision.approval.model_dump()
        if decision.batch:
            self._store.jobs.wake(project_id, Lane.ASK, request=decision.batch.model_dump(mode="json"))
        else:
            self._store.jobs.drop_request(project_id, Lane.ASK)
        return decision

    def _queue_for_target(self, picks: PickDecision, lmm: LmmDecision) -> FinishDecision:
        """An audit that starts here is served from the next pass on."""
        state = self._state
        finishing = decide_finishing(state, self._tasks_now() if state.target.target else [], picks, lmm)
        if finishing.plan and finishing.freeze:
            self._store.audits.add(stored_sample(state, finishing.plan.freeze(np.random.default_rng())))
        with self._store.queues.edit(self._project.id) as queue:
            queue.for_target = [task.id for task in [*finishing.queue, *finishing.checks]] or None
        for step in self._publisher.steps(finishing.writes):
            step.run()
        return finishing

    def _add_target(self, status: Status, tasks: list[TaskRow], picks: PickDecision, finishing: FinishDecision) -> None:
        state = self._state
        status.done = not state.embedding and state.target.is_done(tasks)
        status.target = target = target_status(state, finishing, len(picks.tasks), status.done)
        guarantee = (
            target and f"It is at least {percent(target.accuracy)} right, with {percent(target.confidence)} confidence."
        )
        show_finished(self._services, self._project, self._remote, guarantee if status.done and guarantee else None)

    def _add_estimates(self, status: Status, picks: PickDecision, lmm: LmmDecision, finishing: FinishDecision) -> None:
        state, earlier = self._state, self._state.setup.last_status.outlook
        whole = (lmm.planner.predictions if lmm.planner else state.vote.predictions) if picks.preannotate_all else None
        estimator = Estimator(state, whole)
        effort = estimator.effort(finishing.plan)
        status.outlook = estimator.outlook(
            earlier.curve if earlier else [], None if state.setup.settings.recall else effort
        )
        if status.target:
            status.target.effort = effort

    def _report(self, status: Status) -> None:
        with self._store.reports.edit(self._project.id) as report:
            report.status = status.model_dump(mode="json")

    def _preannotate(self, picks: PickDecision, lmm: LmmDecision) -> int:
        """Returns how many writes there was no time for."""
        urgent, swept, sweep = decide_preannotations(self._state, self._tasks_now(), picks, lmm.planner)
        left = self._take_in_turn([*self._publisher.steps(urgent), *self._publisher.steps(swept)])
        if sweep:
            with self._store.queues.edit(self._project.id) as queue:
                queue.sweep = sweep.after(swept[max(len(swept) - left, 0) :]).model_dump()
        return left

    def _store_evidence(self, tasks: list[TaskRow], remote: RemoteProject, lmm: LmmDecision) -> None:
        """Where the editor does not show our predictions, the panel must not either."""
        shown = self._state.setup.config.shows_evidence and remote.model_version == MODEL_VERSION
        answers = lmm.planner.answers if lmm.planner else {}
        self._store.evidence.replace(self._project.id, evidence_for(self._state, tasks, answers) if shown else [])

    def _tasks_now(self) -> list[TaskRow]:
        """After the writes so far."""
        return self._store.tasks.rows(Scope(self._project.id))

    def _take_in_turn(self, steps: Sequence[Step]) -> int:
        """Take steps for a slice of time, and return how many tasks are left."""
        started, longest = time.monotonic(), LONGEST_SLICE + len(self._state.tasks) / TASKS_PER_EXTRA_SECOND
        for number, step in enumerate(steps):
            elapsed = time.monotonic() - started
            if elapsed > longest or (elapsed > SHORTEST_SLICE and self._store.jobs.any_due(Lane.SYNC)):
                return sum(left.tasks for left in steps[number:])
            step.run()
        return 0
