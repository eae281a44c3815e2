"""How many requests a project has yet to send to the LMM, and what they will cost."""

import math

from aicl.lmm.models import ModelName
from aicl.lmm.prompts import Case
from aicl.strategies import Prompting
from ml_backend.jobs.consultation import MOST_CHECKS, Consultation
from ml_backend.jobs.state import State
from ml_backend.status import Estimate


def estimate(state: State, consultation: Consultation, model: ModelName, share: float) -> Estimate:
    """Up to the caps in the consultation's order."""
    rows = consultation.unasked_tasks(set(), share, ranked=False)
    picks_to_come = min(max(state.budget - state.labelled, 0), len(state.open_tasks))
    tasks = max(len(rows) - math.floor(share * picks_to_come), 0)
    checks = min(len(consultation.unasked_checks()) + picks_to_come, MOST_CHECKS) if tasks else 0

    project, order = state.setup.project, consultation.order
    each = model.usual_price(prompt_with_stand_ins(state, consultation, rows[0]) if rows else [])
    spend_left, requests_left = max(order.spend_cap - project.spend, 0), max(order.request_cap - project.requests, 0)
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


def prompt_with_stand_ins(state: State, consultation: Consultation, row: int) -> list[int | str]:
    """The prompt for a row as it will be once there are examples. Their images have the task id 0."""
    settings, query = state.setup.settings, state.open_tasks[row][0]
    stand_in = Case(0, labels={question.name: question.classes[:1] for question in state.questions})
    count = 0 if settings.prompting == Prompting.ZERO_SHOT else settings.neighbours
    count = min(count, max(state.budget, len(state.examples)))
    return consultation.order.brief.prompt([stand_in] * count, Case(query.id, query.text))
