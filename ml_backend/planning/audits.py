"""A project's audits: starting one, what it freezes, and its verdict."""

from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field

from aicl.audit import Design, design_audit
from aicl.errors import AiclError
from aicl.questions import Label
from ml_backend.config.lanes import Lane
from ml_backend.config.project_settings import share_or_percentage
from ml_backend.label_studio.annotations import Source
from ml_backend.project.services import Setup
from ml_backend.reports.status import AuditPlan, AuditReport
from ml_backend.store import Store
from ml_backend.store.schema import Audit
from ml_backend.store.task_row import TaskRow, viewable
from ml_backend.store.tasks import Scope

MOST_NAMED = 5

Share = Annotated[float, BeforeValidator(share_or_percentage)]


class AuditRequest(BaseModel):
    error: Share = Field(0.05, ge=0.001, le=0.5)
    confidence: Share = Field(0.95, ge=0.5, le=0.9999)
    max_labels: int | None = Field(None, ge=1, le=100_000)
    dry_run: bool = False


class Frozen(NamedTuple):
    digest: str | None
    labels: dict[str, Label]
    score: float
    model_version: str | None = None
    """Audits of format 1 recorded neither this nor the item."""
    item: str | None = None
    certified: bool = False

    def is_about(self, task: TaskRow) -> bool:
        return self.digest == task.digest and self.item in (None, task.item)


def start_audit(store: Store, project_id: int, request: AuditRequest) -> AuditPlan:
    """Freeze the pre-annotations as they are published now, and draw the sample."""
    store.projects.get(project_id)
    audits = store.audits.of_project(project_id)
    if audits and audits[-1].outcome is None:
        raise AiclError(f"An audit is under way. Let experts finish it, or run `aicl certify {project_id} --cancel`.")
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
            [task.id, task.digest, task.predicted, task.confidence, task.predicted_by, task.item]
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
    audits = Audits(store, setup, store.tasks.rows(Scope(setup.project.id)))
    if audits.running:
        store.audits.conclude(
            audits.running, audits.progress(audits.running).model_copy(update={"state": "cancelled"}).model_dump()
        )
        store.jobs.wake(setup.project.id, Lane.SYNC)
    return audits.running is not None


class Audits:
    """What a project's audits mean for its tasks as they are now."""

    def __init__(self, store: Store, setup: Setup, tasks: list[TaskRow]) -> None:
        self._store, self._config, self._all = store, setup.config, store.audits.of_project(setup.project.id)
        self._tasks = {task.id: task for task in tasks} if self._all else {}
        self.sampled = {task_id for audit in self._all for _, task_id in audit.sample}
        """Every task that any audit has drawn. Their labels are extra to the budget."""

    @property
    def running(self) -> Audit | None:
        return self._all[-1] if self._all and self._all[-1].outcome is None else None

    def to_label(self) -> list[TaskRow]:
        """Skipped ones too: another expert may label them before the rest are done."""
        drawn = (self._tasks.get(task_id) for _, task_id in (self.running.sample if self.running else ()))
        return [task for task in drawn if task and not task.closed]

    def conclude_if_complete(self) -> None:
        """The one look at an audit's labels."""
        audit = self.running
        if audit is None or any(not task.skipped for task in self.to_label()):
            return
        design = Design(**audit.design)
        frozen = self._candidates(audit, design.sets[-1])
        judged = [(self._tasks.get(task_id), frozen[task_id]) for _, task_id in audit.sample]
        blind = [task is not None and task.source == Source.EXPERT and was.is_about(task) for task, was in judged]
        agree = [
            task is not None and task.is_example and was.labels.items() <= task.labels.items() for task, was in judged
        ]
        wrong, ranks = ~(np.array(blind) & agree), np.array([rank for rank, _ in audit.sample])
        size = design.certified(ranks, wrong)
        verdict = {
            "state": "certified" if size else "failed",
            "wrong": int(wrong.sum()),
            "unjudged": blind.count(False),
            "passed": size,
            "certified": size - int((ranks < size).sum()),
        }
        audit.outcome = self.progress(audit).model_copy(update=verdict).model_dump()
        self._store.audits.conclude(audit, audit.outcome)
        for name in ("_passed", "certified", "frozen", "lowest_certified"):
            vars(self).pop(name, None)

    @cached_property
    def certified(self) -> dict[int, Frozen]:
        """By the latest audit that passed, as far as they are still the tasks' labels."""
        drawn = {task_id for _, task_id in self._in_force.sample} if self._in_force else set()
        passed = self._standing(self._passed)
        return {task_id: was._replace(certified=True) for task_id, was in passed.items() if task_id not in drawn}

    @cached_property
    def frozen(self) -> dict[int, Frozen]:
        """The pre-annotations that must not change: those that are certified, or may be about to be."""
        pending = self._candidates(self.running, self.running.design["sets"][-1]) if self.running else {}
        return self._standing(pending) | self.certified

    @cached_property
    def lowest_certified(self) -> float | None:
        """The score that the others are held below, so that they are served first."""
        return min(was.score for was in self._passed.values() if was.digest) if self.certified else None

    @property
    def stage(self) -> tuple[int, bool]:
        """It changes whenever an audit freezes or releases pre-annotations."""
        return len(self._all), self.running is None

    def reports(self) -> list[AuditReport]:
        """The certificate in force, and the latest audit if that is another."""
        shown = dict.fromkeys(filter(None, [self._in_force, *self._all[-1:]]))
        return [self._verdict(audit) if audit.outcome else self.progress(audit) for audit in shown]

    def _verdict(self, audit: Audit) -> AuditReport:
        report = AuditReport.model_validate(audit.outcome)
        if audit is self._in_force:
            report.certified, report.superseded = len(self.certified), report.certified - len(self.certified)
        return report

    def progress(self, audit: Audit) -> AuditReport:
        labelled = sum(task_id in self._tasks and bool(self._tasks[task_id].labels) for _, task_id in audit.sample)
        waiting = [task.id for task in self.to_label() if not task.skipped]
        return AuditReport(
            number=audit.number,
            error=audit.design["error"],
            confidence=audit.confidence,
            labelled=labelled,
            size=len(audit.sample),
            waiting=waiting if len(waiting) <= MOST_NAMED else [],
        )

    @property
    def _in_force(self) -> Audit | None:
        return next((audit for audit in reversed(self._all) if audit.outcome and audit.outcome["passed"]), None)

    @cached_property
    def _passed(self) -> dict[int, Frozen]:
        audit = self._in_force
        return self._candidates(audit, audit.outcome["passed"]) if audit and audit.outcome else {}

    def _candidates(self, audit: Audit, count: int) -> dict[int, Frozen]:
        """With their classes under today's names."""
        return {
            task_id: Frozen(digest, self._config.renamed({name: tuple(one) for name, one in labels.items()}), *rest)
            for task_id, digest, labels, *rest in self._store.audits.candidates(audit)[:count]
        }

    def _standing(self, candidates: dict[int, Frozen]) -> dict[int, Frozen]:
        """Those that still answer every control, for the same image, and that no annotation has overruled."""
        config = self._config
        return {
            task_id: was
            for task_id, was in ({} if config.why_left_to_annotators else candidates).items()
            if (task := self._tasks.get(task_id)) and was.is_about(task)
            if len(config.allowed(was.labels)) == len(config.controls)
            if not task.finished or (task.accepted == was.labels and not task.image_changed)
        }
