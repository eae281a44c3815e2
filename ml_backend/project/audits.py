"""Starting, loading and cancelling a project's audits."""

import numpy as np
from pydantic import BaseModel, Field

from aicl.audit.subset import design_audit
from aicl.errors import AiclError
from ml_backend.config.lanes import Lane
from ml_backend.config.project_settings import ProjectSettings, Share
from ml_backend.planning.audits import Audits, audits_that_freeze
from ml_backend.planning.setup import Setup
from ml_backend.planning.target import TargetAudits
from ml_backend.reports.status import AuditPlan
from ml_backend.store import Store
from ml_backend.store.rows import Scope, TaskRow, viewable
from ml_backend.store.schema import Audit


class AuditRequest(BaseModel):
    error: Share = Field(0.05, ge=0.001, le=0.5)
    confidence: Share = Field(0.95, ge=0.5, le=0.9999)
    max_labels: int | None = Field(None, ge=1, le=100_000)
    dry_run: bool = False


def load_audits(store: Store, setup: Setup, tasks: list[TaskRow]) -> Audits:
    audits = store.audits.of_project(setup.project.id)
    candidates = {audit.number: store.audits.candidates(audit) for audit in audits_that_freeze(audits)}
    return Audits(setup.config, tasks, audits, candidates)


def load_target(store: Store, setup: Setup, tasks: list[TaskRow]) -> TargetAudits:
    return TargetAudits(setup, tasks, store.audits.target_samples(setup.project.id))


def start_audit(store: Store, project_id: int, request: AuditRequest) -> AuditPlan:
    """Freeze the pre-annotations as they are published now, and draw the sample."""
    if ProjectSettings.parse(store.projects.get(project_id).settings).target:
        raise AiclError(
            f"The project has a target, whose own audit certifies the whole set. `aicl status {project_id}` shows it."
        )
    audits = store.audits.of_project(project_id)
    if audits and audits[-1].outcome is None:
        raise AiclError(
            f"An audit is under way. Let it finish, or cancel it. `aicl certify {project_id} --cancel` does that."
        )
    # A task that was skipped before may never be served again, and would count as wrong if it were drawn.
    rows = viewable(store.tasks.rows(Scope(project_id)))
    tasks = [task for task in rows if task.is_preannotated and task.servable]
    if not tasks:
        raise AiclError("There are no pre-annotations to certify yet. Have the experts spend the budget first.")
    tasks.sort(key=lambda task: -task.confidence)
    scores = np.array([task.confidence for task in tasks])
    looks = sum(audit.outcome is not None and audit.outcome["labelled"] > 0 for audit in audits)
    design = design_audit(scores, request.error, request.confidence, looks, request.max_labels)
    chance, usual = design.prospects(scores)
    if not request.dry_run:
        candidates = [
            [task.id, task.content, task.predicted, task.confidence, task.predicted_by, task.item]
            for task in tasks[: design.sets[-1]]
        ]
        ranks = design.draw(np.random.default_rng()).tolist()
        store.audits.add(
            Audit(
                project_id=project_id,
                number=len(audits) + 1,
                confidence=request.confidence,
                design=vars(design),
                sample=[[rank, tasks[rank].id] for rank in ranks],
                candidates=candidates,
            )
        )
        store.jobs.wake(project_id, Lane.SYNC)
    return AuditPlan(
        labels=design.labels, candidates=design.sets[-1], of=len(tasks), chance=chance, usually_certified=usual
    )


def cancel_audit(store: Store, setup: Setup) -> bool:
    """Returns whether one was under way. If it had any label, it has used up its share of the risk."""
    audits = load_audits(store, setup, store.tasks.rows(Scope(setup.project.id)))
    if audits.running:
        cancelled = audits.progress(audits.running).model_copy(update={"state": "cancelled"})
        store.audits.conclude(audits.running, cancelled.model_dump())
        store.jobs.wake(setup.project.id, Lane.SYNC)
    return audits.running is not None
