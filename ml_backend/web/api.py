"""The manager's routes, which the CLI uses."""

from fastapi import APIRouter

from aicl.errors import AiclError
from aicl.strategies import Depth
from ml_backend.config.lanes import Lane
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.label_studio.replies import Json
from ml_backend.project import audits, connection, lmm, training
from ml_backend.project.services import Services
from ml_backend.project.status import current_status
from ml_backend.reports.progress import Progress
from ml_backend.reports.status import AuditPlan, Versions


def api_routes(services: Services) -> APIRouter:
    routes, store = APIRouter(), services.store

    @routes.get("/")
    def statuses() -> list[Progress]:
        return [status(project_id) for project_id in store.projects.connected()]

    @routes.get("/{project_id}")
    def status(project_id: int) -> Progress:
        return Progress.of(current_status(store, project_id))

    @routes.post("/{project_id}/connect")
    def connect(project_id: int, changes: Json) -> ProjectSettings:
        return connection.connect(services, project_id, changes)

    @routes.post("/{project_id}/disconnect")
    def disconnect(project_id: int) -> int:
        store.jobs.clear_errors(project_id)
        return connection.disconnect(services, project_id)

    @routes.delete("/{project_id}")
    def forget(project_id: int) -> None:
        if (project := store.projects.find(project_id)) and project.backend_url:
            raise AiclError(f"Project {project_id} is still connected. Run `aicl disconnect {project_id}`.")
        store.deletions.project(project_id)

    @routes.get("/{project_id}/settings")
    def settings(project_id: int) -> ProjectSettings:
        return ProjectSettings.parse(store.projects.get(project_id).settings)

    @routes.patch("/{project_id}/settings")
    def change_settings(project_id: int, changes: Json) -> ProjectSettings:
        return connection.change_settings(services, project_id, changes)

    @routes.post("/{project_id}/sync")
    def sync(project_id: int) -> int:
        """Returns the ticket to look for in the status. Errors are cleared, so any that shows later is current."""
        store.projects.get(project_id)
        store.jobs.clear_errors(project_id)
        return store.jobs.wake(project_id, Lane.SYNC)

    @routes.post("/{project_id}/retry")
    def retry(project_id: int, images: bool = False) -> int:
        """With `images`, every image is fetched again, in case its file has been overwritten."""
        if images:
            store.images.fetch_again(project_id)
        store.images.retry_failed(project_id, only_passing=False)
        with store.mirrors.edit(project_id) as mirror, store.queues.edit(project_id) as queue:
            mirror.read_as, queue.sweep = None, None
        lmm.resume(store, project_id)
        return sync(project_id)

    @routes.post("/{project_id}/dry-run")
    def dry_run(project_id: int, lmm: str | None = None, changes: Json | None = None) -> int:
        """`changes` are settings to price without saving them."""
        settings(project_id).changed(changes or {})
        return store.jobs.start(project_id, Lane.DRY_RUN, {"lmm": lmm, "settings": changes or {}})

    @routes.post("/{project_id}/approval")
    def approve(project_id: int, prompt: str) -> None:
        """`prompt` comes from the status, so that what is approved is what was priced."""
        lmm.approve(services, store.projects.get(project_id).id, prompt, early=True)

    @routes.post("/{project_id}/keep-labels")
    def keep_labels(project_id: int) -> int:
        kept = store.tasks.keep_labels(store.projects.get(project_id).id)
        store.jobs.wake(project_id, Lane.SYNC)
        return kept

    @routes.post("/{project_id}/training")
    def train(project_id: int, depth: Depth | None = None) -> int:
        return training.request_training(services, project_id, depth, delay=0)

    @routes.delete("/{project_id}/training")
    def cancel_training(project_id: int) -> bool:
        """Returns whether there was any."""
        return training.cancel_training(services, project_id)

    @routes.get("/{project_id}/versions")
    def versions(project_id: int) -> Versions:
        return training.versions(services, project_id)

    @routes.post("/{project_id}/rollback")
    def roll_back(project_id: int, number: int | None = None) -> int:
        return training.roll_back(services, project_id, number)

    @routes.post("/{project_id}/audit")
    def start_audit(project_id: int, request: audits.AuditRequest) -> AuditPlan:
        return audits.start_audit(store, project_id, request)

    @routes.delete("/{project_id}/audit")
    def cancel_audit(project_id: int) -> bool:
        return audits.cancel_audit(store, services.setup(project_id))

    return routes
