"""A project's status: the last report of the sync job, with what has changed faster than it reports."""

from collections.abc import Iterator, Mapping

from ml_backend.config.lanes import WORK_OF_LANE, Lane
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.reports.status import JobStatus, Status
from ml_backend.store import Store
from ml_backend.store.schema import Job, Project, Stage


def current_status(store: Store, project_id: int) -> Status:
    jobs, project = store.jobs.of_project(project_id), store.projects.get(project_id)
    status = Status.model_validate(project.report.status or {"project": project_id})
    status.settled, status.backend_url = project.report.settled, project.backend_url
    status.jobs = {lane: JobStatus.model_validate(job, from_attributes=True) for lane, job in jobs.items()}
    status.connected = project.backend_url is not None or (Lane.SYNC in jobs and jobs[Lane.SYNC].busy)
    status.unstaffed = list(dict.fromkeys(_unstaffed(store, jobs)))
    status.done = status.done and _has_the_same_target(project, status)
    if Lane.EMBED in jobs:
        _add_embedding(store, status, jobs[Lane.EMBED])
    if status.lmm:
        status.lmm.requests = project.lmm.requests
        status.lmm.spend = None if status.lmm.spend_cap is None else round(project.lmm.spend, 6)
    return status


def _has_the_same_target(project: Project, status: Status) -> bool:
    """It may have been changed since the last report."""
    now, then = ProjectSettings.parse(project.settings), status.target
    wanted = (now.target, now.confidence, sorted(now.recall.values()))
    return then is not None and wanted == (then.accuracy, then.confidence, sorted(then.recall.values()))


def _add_embedding(store: Store, status: Status, job: Job) -> None:
    running = [m for m in store.messages.under_way([Lane.EMBED], job.project_id) if m.stage == Stage.RUNNING]
    left = status.work_left()["embedding"]
    status.embedding.device = (job.result or {}).get("device")
    status.embedding.running = min(sum(len(message.subjects) for message in running), left)
    status.embedding.queued = left - status.embedding.running
    if servers := sorted({server for message in running if (server := (message.outcome or {}).get("waiting_for"))}):
        status.notes.append(f"Embedding is waiting for images from {', '.join(servers)}, which is slow to answer.")


def _unstaffed(store: Store, jobs: Mapping[str, Job]) -> Iterator[str]:
    staffing = store.staffing.by_lane()
    for lane, kind in WORK_OF_LANE.items():
        if lane in jobs and jobs[lane].busy and lane in staffing and not staffing[lane].workers:
            yield staffing[lane].problem or f"No worker takes {kind} work. Start `aicl worker --only {kind}`."
