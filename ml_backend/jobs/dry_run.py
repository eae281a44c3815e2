"""The job that says what the LMM would be sent, and what that would cost. It sends nothing."""

import math

from aicl.errors import AiclError
from aicl.lmm.models import ModelName
from aicl.lmm.prompts import Case
from aicl.strategies import Prompting
from ml_backend.jobs import NotYet
from ml_backend.jobs.consultation import MOST_CHECKS, Consultation
from ml_backend.jobs.workshop import Workshop
from ml_backend.lanes import Lane
from ml_backend.status import DryRun
from ml_backend.store.schema import Job


class DryRunJob:
    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop

    def __call__(self, job: Job) -> None:
        workshop, asked = self._workshop, job.request or {}
        model = ModelName.parse(asked["lmm"]) if asked.get("lmm") else workshop.lmm or ModelName.parse("gemini")
        state = workshop.state(job.project_id)
        if state.arriving and not state.embedding:
            raise NotYet
        if state.snapshot is None or state.embedding:
            raise AiclError(
                f"The images are not all embedded yet. Import some, run `aicl wait {job.project_id}`, and retry."
            )
        consultation = Consultation(workshop, state, model)
        settings = state.setup.settings
        # A share of 0 is how a manager holds the LMM back until the price is known.
        share = settings.lmm_share or 1
        rows = consultation.unasked_tasks(set(), share)
        picks_to_come = min(max(state.budget - state.labelled, 0), len(state.open_tasks))
        tasks = max(len(rows) - math.floor(share * picks_to_come), 0)
        checks = min(len(consultation.unasked_checks()) + picks_to_come, MOST_CHECKS) if tasks else 0

        prompt = consultation.request(rows[0]).prompt if rows else []
        if (
            rows
            and len(state.examples) < min(settings.neighbours, state.budget)
            and settings.prompting != Prompting.ZERO_SHOT
        ):
            stand_in = Case(0, labels={question.name: question.classes[:1] for question in state.questions})
            query = state.open_tasks[rows[0]][0]
            prompt = consultation.order.brief.prompt([stand_in] * settings.neighbours, Case(query.id, query.text))
        each = model.usual_price(prompt)
        project, order = state.setup.project, consultation.order
        report = DryRun(
            model=str(model),
            checks=checks,
            tasks=tasks,
            price=None if each is None else each * (checks + tasks),
            spend_left=None if each is None else max(order.spend_cap - project.spend, 0),
            requests_left=max(order.request_cap - project.requests, 0) if each is None else None,
            prompt=[part if isinstance(part, str) else _placeholder(part) for part in prompt],
        )
        workshop.store.jobs.update(job.project_id, [Lane.DRY_RUN], result=report.model_dump())


def _placeholder(task_id: int) -> str:
    return f"<the image of task {task_id}>" if task_id else "<the image of an example yet to be labelled>"
