"""The job that says what the LMM would be sent, and what that would cost. It sends nothing."""

from aicl.errors import AiclError
from aicl.lmm.models import ModelName
from ml_backend.config.lanes import Lane
from ml_backend.planning.lmm_batch import PromptImage
from ml_backend.planning.lmm_estimate import estimate, prompt_with_stand_ins
from ml_backend.planning.lmm_planner import LmmPlanner
from ml_backend.project import NotYet
from ml_backend.project.lmm_facts import load_lmm_facts
from ml_backend.project.services import Services
from ml_backend.project.states import States
from ml_backend.reports.status import DryRun
from ml_backend.store.schema import Job


class DryRunJob:
    def __init__(self, services: Services, states: States) -> None:
        self._services, self._states = services, states

    def __call__(self, job: Job) -> None:
        services, asked = self._services, job.request or {}
        model = ModelName.parse(asked["lmm"]) if asked.get("lmm") else services.lmm or ModelName.parse("gemini")
        state = self._states.current(job.project_id)
        if why := state.setup.config.why_left_to_annotators:
            raise AiclError(why)
        if state.arriving and not state.embedding:
            raise NotYet
        if state.snapshot is None or state.embedding:
            raise AiclError(
                "The images are not all embedded yet. Import some, or try again later. "
                f"`aicl wait {job.project_id}` returns when they are."
            )
        settings = state.setup.settings.changed(asked.get("settings", {}))
        planner = LmmPlanner(state, load_lmm_facts(services, state, model, settings))
        # A share of 0 is how a manager holds the LMM back until the price is known.
        share, prompt = settings.lmm_share or 1, []
        if rows := planner.unasked_tasks(set(), share):
            few = len(state.examples) < min(settings.neighbours, state.budget)
            prompt = prompt_with_stand_ins(state, planner, rows[0]) if few else planner.request(rows[0]).prompt
        parts = [part if isinstance(part, str) else _placeholder(part) for part in prompt]
        report = DryRun(**dict(estimate(state, planner, model, share)), prompt=parts)
        services.store.jobs.set_result(job.project_id, Lane.DRY_RUN, report.model_dump())


def _placeholder(image: PromptImage) -> str:
    task_id, which = (image, "the image") if isinstance(image, int) else (image[0], f"image {image[1] + 1}")
    return f"<{which} of task {task_id}>" if task_id else f"<{which} of an example yet to be labelled>"
