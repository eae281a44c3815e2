"""How many requests a project has yet to send to the LMM, and what they will cost."""

import math

from aicl.lmm.models import ModelName
from aicl.strategies import Prompting
from ml_backend.planning.lmm_batch import PromptImage
from ml_backend.planning.lmm_planner import MOST_CHECKS, LmmPlanner, case_of
from ml_backend.planning.state import State
from ml_backend.reports.status import Estimate


def estimate(state: State, planner: LmmPlanner, model: ModelName, share: float) -> Estimate:
    """Up to the caps in the planner's batch."""
    rows = planner.unasked_tasks(set(), share, ranked=False)
    picks_to_come = min(max(state.budget - state.labelled, 0), len(state.open_tasks))
    tasks = max(len(rows) - math.floor(share * picks_to_come), 0)
    checks = min(len(planner.unasked_checks()) + picks_to_come, MOST_CHECKS) if tasks else 0

    spent, caps = state.setup.project.lmm, planner.batch.caps
    each = model.usual_price(prompt_with_stand_ins(state, planner, rows[0]) if rows else [])
    spend_left, requests_left = max(caps.spend - spent.spend, 0), max(caps.requests - spent.requests, 0)
    sent = min(checks + tasks, math.floor(spend_left / each) if each else requests_left)
    return Estimate(
        model=str(model),
        share=share,
        checks=min(checks, sent),
        tasks=max(sent - checks, 0),
        beyond_cap=checks + tasks - sent,
        price=None if each is None else each * sent,
        spend_left=None if each is None else spend_left,
        requests_left=requests_left if each is None else None,
    )


def prompt_with_stand_ins(state: State, planner: LmmPlanner, row: int) -> list[PromptImage | str]:
    """The prompt for a row as it will be once there are examples. Their images have the task id 0."""
    settings, query = state.setup.settings, state.open_tasks[row][0]
    labels = {question.name: question.classes[:1] for question in state.questions}
    stand_in = case_of(state, query._replace(id=0, text=""), labels)
    count = 0 if settings.prompting == Prompting.ZERO_SHOT else settings.neighbours
    count = min(count, max(state.budget, len(state.examples)))
    return planner.batch.brief.prompt([stand_in] * count, case_of(state, query))
