"""The manager's routes, which the CLI uses."""

from fastapi import APIRouter

from aicl.errors import AiclError
from aicl.strategies import Depth
from ml_backend.config.lanes import RECURRING_LANES, WORK_OF_LANE, Lane
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.label_studio.client import Json
from ml_backend.planning import audits, lmm_approval
from ml_backend.project import connection, training
from ml_backend.project.services import Services
from ml_backend.reports.progress import Progress
from ml_backend.reports.status import AuditPlan, Job, Status, Versions
from ml_backend.store import Store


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
        store.jobs.update(project_id, RECURRING_LANES, error=None)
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
        store.jobs.update(project_id, RECURRING_LANES, error=None)
        return store.jobs.wake(project_id, Lane.SYNC)

    @routes.post("/{project_id}/retry")
    def retry(project_id: int, images: bool = False) -> int:
        """With `images`, every image is fetched again, in case its file has been overwritten."""
        if images:
            store.tasks.fetch_again(project_id)
        store.tasks.retry_failed(project_id, only_passing=False)
        store.answers.resume(project_id)
        store.projects.update(project_id, read_as=None, sweep=None)
        return sync(project_id)

    @routes.post("/{project_id}/dry-run")
    def dry_run(project_id: int, lmm: str | None = None, changes: Json | None = None) -> int:
        """`changes` are settings to price without saving them."""
        settings(project_id).changed(changes or {})
        return store.jobs.start(project_id, Lane.DRY_RUN, {"lmm": lmm, "settings": changes or {}})

    @routes.post("/{project_id}/approval")
    def approve(project_id: int, prompt: str) -> None:
        """`prompt` comes from the status, so that what is approved is what was priced."""
        lmm_approval.approve(services, store.projects.get(project_id).id, prompt, early=True)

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
        busy = store.jobs.is_busy(store.projects.get(project_id).id, Lane.TRAIN)
        store.jobs.cancel(project_id, Lane.TRAIN)
        store.jobs.wake(project_id, Lane.SYNC)
        return busy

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


def current_status(store: Store, project_id: int) -> Status:
    """The last report of the sync job, with what has changed faster than it reports."""
    jobs, project = store.jobs.of_project(project_id), store.projects.get(project_id)
    status = Status.model_validate(project.report or {"project": project_id})
    status.settled, status.backend_url = project.settled, project.backend_url
    status.jobs = {lane: Job.model_validate(job, from_attributes=True) for lane, job in jobs.items()}
    status.connected = project.backend_url is not None or (Lane.SYNC in jobs and jobs[Lane.SYNC].busy)
    if Lane.EMBED in jobs:
        status.embedding.device = (jobs[Lane.EMBED].result or {}).get("device")
        left = status.work_left()["embedding"]
        status.embedding.running = min(store.workers.count_claims(project_id, Lane.EMBED), left)
        status.embedding.queued = left - status.embedding.running
    taken = {lane for worker in store.workers.all() for lane in worker.lanes}
    untaken = {kind for lane, kind in WORK_OF_LANE.items() if lane in jobs and jobs[lane].busy and lane not in taken}
    # With none at all, the backend's own is only starting.
    for kind in sorted(untaken) if taken else ():
        status.unstaffed.append(f"No worker takes {kind} work. Start `aicl worker --only {kind}`.")
    if status.lmm:
        status.lmm.requests = project.requests
        status.lmm.spend = None if status.lmm.spend_cap is None else round(project.spend, 6)
    return status
