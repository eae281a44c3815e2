from aicl.lmm.caps import Caps
from aicl.lmm.models import ModelName
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.planning.lmm_approval import Approval
from ml_backend.planning.lmm_planner import LmmFacts, prompt_name
from ml_backend.planning.state import State
from ml_backend.project.services import Services


def load_lmm_facts(services: Services, state: State, model: ModelName, settings: ProjectSettings) -> LmmFacts:
    """The caps come from `settings`, which a dry run may have changed."""
    environment, project = services.environment, state.setup.project
    prompts = {prompt_name(state, model), Approval.of(project).prompt}
    return LmmFacts(
        model,
        Caps(min(settings.spend_cap, environment.max_spend), min(settings.request_cap, environment.max_requests)),
        environment.lmm_concurrency,
        list(filter(services.lets_images_out, state.setup.lenders)),
        {prompt: services.store.answers.rows(project.id, prompt) for prompt in prompts if prompt},
    )
