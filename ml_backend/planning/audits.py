"""A project's audits: what they freeze, and their verdicts."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from aicl.audit.subset import Design
from aicl.questions import Label, spelled
from ml_backend.label_studio.annotations import Source
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.reports.status import AuditReport
from ml_backend.store.rows import TaskRow
from ml_backend.store.schema import Audit

# An audit's last tasks are named in the status once there are no more than this.
MOST_NAMED = 5


class Frozen(NamedTuple):
    content: str | None
    labels: dict[str, Label]
    score: float
    model_version: str | None = None
    """Audits of format 1 recorded neither this nor the item."""
    item: str | None = None
    certified: bool = False

    def is_about(self, task: TaskRow) -> bool:
        return self.content == task.content and self.item in (None, task.item)


def audits_that_freeze(audits: list[Audit]) -> list[Audit]:
    """The certificate in force, and the audit that is running."""
    return [audit for audit in audits if audit.outcome is None or audit is _latest_passed(audits)]


def _latest_passed(audits: list[Audit]) -> Audit | None:
    return next((audit for audit in reversed(audits) if audit.outcome and audit.outcome["passed"]), None)


class Audits:
    """What a project's audits mean for its tasks as they are now."""

    def __init__(
        self, config: LabellingConfig, tasks: list[TaskRow], audits: list[Audit], candidates: Mapping[int, list[Any]]
    ) -> None:
        """`audits` are oldest first. `candidates` has, by number, those of the `audits_that_freeze`."""
        self._config, self._all, self._stored_candidates = config, audits, candidates
        self._tasks = {task.id: task for task in tasks} if audits else {}
        self.sampled = {task_id for audit in self._all for _, task_id in audit.sample}
        """Every task that any audit has drawn. Their labels are extra to the budget."""

    @property
    def running(self) -> Audit | None:
        return self._all[-1] if self._all and self._all[-1].outcome is None else None

    def to_label(self) -> list[TaskRow]:
        """Skipped ones too: another expert may label them before the rest are done."""
        drawn = (self._tasks.get(task_id) for _, task_id in (self.running.sample if self.running else ()))
        return [task for task in drawn if task and not task.closed]

    def verdict(self) -> AuditReport | None:
        """On the audit that is running, once all its labels are in."""
        audit = self.running
        if audit is None or any(not task.skipped for task in self.to_label()):
            return None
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
        return self.progress(audit).model_copy(update=verdict)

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
        return min(was.score for was in self._passed.values() if was.content) if self.certified else None

    @property
    def stage(self) -> tuple[int, bool]:
        """It changes whenever an audit freezes or releases pre-annotations."""
        return len(self._all), self.running is None

    def reports(self) -> list[AuditReport]:
        """The certificate in force, and the latest audit if that is another."""
        shown = dict.fromkeys(filter(None, [self._in_force, *self._all[-1:]]))
        return [self._concluded(audit) if audit.outcome else self.progress(audit) for audit in shown]

    def _concluded(self, audit: Audit) -> AuditReport:
        report = AuditReport.model_validate(audit.outcome)
        if audit is self._in_force:
            report.certified, report.superseded = len(self.certified), report.certified - len(self.certified)
            report.classes = dict(Counter(spelled(was.labels) for was in self.certified.values()).most_common())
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
        return _latest_passed(self._all)

    @cached_property
    def _passed(self) -> dict[int, Frozen]:
        audit = self._in_force
        return self._candidates(audit, audit.outcome["passed"]) if audit and audit.outcome else {}

    def _candidates(self, audit: Audit, count: int) -> dict[int, Frozen]:
        """With their classes under today's names."""
        return {
            task_id: Frozen(content, self._config.renamed({name: tuple(one) for name, one in labels.items()}), *rest)
            for task_id, content, labels, *rest in self._stored_candidates[audit.number][:count]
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
