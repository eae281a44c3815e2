"""Which requests go to the LMM next, as far as a manager has agreed to them."""

from typing import NamedTuple

from ml_backend.fingerprint import fingerprint
from ml_backend.planning.lmm_approval import Approval
from ml_backend.planning.lmm_batch import RequestBatch
from ml_backend.planning.lmm_estimate import estimate
from ml_backend.planning.lmm_planner import LmmFacts, LmmPlanner
from ml_backend.planning.picks import PickDecision
from ml_backend.planning.state import State
from ml_backend.reports.status import LmmStatus

# A batch has at least this many requests, if that many are wanted.
SMALLEST_BATCH = 128
# And this many for each that may be in flight at once.
REQUESTS_PER_SLOT = 8
# And one for every so many answers, since planning a batch takes time in proportion to the answers so far.
ANSWERS_PER_REQUEST = 50


class LmmDecision(NamedTuple):
    report: LmmStatus | None = None
    planner: LmmPlanner | None = None
    """With the answers that count, once pre-annotation has started."""
    batch: RequestBatch | None = None
    approval: Approval | None = None
    """A new one, which names the prompt and classes that an open approval has been used for."""


def decide_requests(state: State, facts: LmmFacts, picks: PickDecision) -> LmmDecision:
    """The checks, and once those are in, the tasks."""
    planner, approval, started = LmmPlanner(state, facts), Approval.of(state.setup.project), picks.preannotate_all
    model, share, prompt = facts.model, state.setup.settings.lmm_share, planner.batch.setup
    unasked = planner.unasked_tasks({state.row_of.get(task.id, -1) for task in picks.tasks}, share) if started else []
    report = planner.report(len(unasked)) if started else LmmStatus(model=str(model))
    lacking = approval.why_lacking(str(model), prompt, picks.early)
    if share and not report.stopped and (lacking or not started):
        to_come = estimate(state, planner, model, share)
        if unasked or to_come.checks + to_come.tasks + to_come.beyond_cap:
            report.estimate, report.held, report.prompt = to_come, lacking, prompt

    rows = [] if report.stopped or report.held or not unasked else planner.unasked_checks() or unasked
    size = max(SMALLEST_BATCH, REQUESTS_PER_SLOT * facts.concurrency, len(planner.answers) // ANSWERS_PER_REQUEST)
    batch = planner.batch.model_copy(update={"requests": list(map(planner.request, rows[:size]))}) if rows else None
    used = approval
    if rows or (approval.prompt == prompt and approval.classes is None):
        used = approval.model_copy(update={"prompt": prompt, "classes": _classes(state)})
    # What has been paid for goes on counting while a new prompt waits, if it is about the same classes.
    if report.held and approval.prompt and approval.classes == _classes(state):
        planner = LmmPlanner(state, facts, approval.prompt)
    return LmmDecision(report, planner if started else None, batch, None if used == approval else used)


def _classes(state: State) -> str:
    return fingerprint([(question.name, question.classes, question.multiple) for question in state.questions])
