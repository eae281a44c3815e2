"""Handing the ask job its next requests, as far as a manager has agreed to them."""

from typing import NamedTuple

from aicl.lmm.models import ModelName
from ml_backend.config.lanes import Lane
from ml_backend.fingerprint import fingerprint
from ml_backend.planning.lmm_approval import Approval
from ml_backend.planning.lmm_estimate import estimate
from ml_backend.planning.lmm_planner import LmmPlanner
from ml_backend.planning.state import State
from ml_backend.project.services import Services
from ml_backend.reports.status import Lmm
from ml_backend.store.task_row import TaskRow

ORDERED_PER_SLOT, FEWEST_ORDERED = 8, 128


class LmmPlan(NamedTuple):
    report: Lmm | None = None
    planner: LmmPlanner | None = None
    """With the answers that count, once pre-annotation has started."""
    asking: bool = False


def plan_requests(services: Services, state: State, picks: list[TaskRow], started: bool, early: bool) -> LmmPlan:
    """The checks, and once those are in, the tasks. `early` says that only a manager's wish has `started` it."""
    project, model, projects = state.setup.project, services.lmm, services.store.projects
    if model is None or state.snapshot is None:
        projects.update(project.id, lmm_queue=None)
        return LmmPlan(Lmm(model=str(model)) if model else None)

    planner, approval = LmmPlanner(services, state, model), Approval.of(project)
    share, prompt = state.setup.settings.lmm_share, planner.order.setup
    unasked = planner.unasked_tasks({state.row_of.get(task.id, -1) for task in picks}, share) if started else []
    report = planner.report(len(unasked)) if started else Lmm(model=str(model))
    lacking = approval.why_lacking(str(model), prompt, early)
    if share and not report.stopped and (lacking or not started):
        to_come = estimate(state, planner, model, share)
        if unasked or to_come.checks + to_come.tasks + to_come.beyond_cap:
            report.estimate, report.held, report.prompt = to_come, lacking, prompt

    rows = [] if report.stopped or report.held or not unasked else planner.unasked_checks() or unasked
    window = max(ORDERED_PER_SLOT * services.environment.lmm_concurrency, FEWEST_ORDERED)
    order = planner.order.model_copy(update={"requests": [planner.request(row) for row in rows[:window]]})
    projects.update(project.id, lmm_queue=order.model_dump(mode="json") if rows else None)
    if rows or (approval.prompt == prompt and approval.classes is None):
        used = approval.model_copy(update={"prompt": prompt, "classes": _classes(state)})
        if used != approval:
            projects.update(project.id, lmm_approval=used.model_dump())
    if rows:
        services.store.jobs.wake(project.id, Lane.ASK)
    if report.held:
        planner = _earlier_answers(services, state, model, approval) or planner
    return LmmPlan(report, planner if started else None, bool(rows))


def _earlier_answers(services: Services, state: State, model: ModelName, approval: Approval) -> LmmPlanner | None:
    """What has been paid for goes on counting while a new prompt waits, if it is about the same classes."""
    fits = approval.prompt and approval.classes == _classes(state)
    return LmmPlanner(services, state, model, approval.prompt) if fits else None


def _classes(state: State) -> str:
    return fingerprint([(question.name, question.classes, question.multiple) for question in state.questions])
