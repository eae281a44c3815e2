"""Letting a project's LMM requests go."""

from ml_backend.config.lanes import Lane
from ml_backend.planning.lmm_approval import Approval
from ml_backend.project.services import Services
from ml_backend.store import Store


def approve(services: Services, project_id: int, prompt: str | None = None, early: bool = False) -> None:
    if services.lmm:
        with services.store.lmm.edit(project_id) as lmm:
            lmm.approval = Approval(model=str(services.lmm), prompt=prompt, early=early).model_dump()
        services.store.jobs.wake(project_id, Lane.SYNC)


def resume(store: Store, project_id: int) -> None:
    """Lift a pause. The requests are planned afresh, with those that failed at no cost."""
    store.jobs.drop_request(project_id, Lane.ASK)
    store.answers.resume(project_id)
    store.jobs.wake(project_id, Lane.SYNC)
