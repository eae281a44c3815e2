"""A status put into words, once, for the CLI and the console alike."""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel

from ml_backend.config.lanes import Lane
from ml_backend.reports.outlook import TargetStatus, duration, percent, percent_down
from ml_backend.reports.status import LmmStatus, Status, Training, Version, dollars

VERSION_SCORES = {"vote": "vote", "nearest": "nearest example"}
JUDGES = {"vote": "vote", "lmm": "LMM", "combined": "combined"}


class Stage(BaseModel):
    name: str
    share: float
    amount: str
    details: list[str]


class Remark(BaseModel):
    kind: Literal["plain", "good", "warning", "error"]
    text: str


class Progress(Status):
    stages: list[Stage]
    remarks: list[Remark]

    @classmethod
    def of(cls, status: Status) -> Progress:
        return cls(**dict(status), stages=list(_stages(status)), remarks=list(_remarks(status)))


def version_outcome(version: Version) -> str:
    changes = (f"{name} {version.before[key]:.0%} to {version.after[key]:.0%}" for key, name in VERSION_SCORES.items())
    verdict = "is no worse" if version.accepted else "is worse, and was not taken into use"
    return f"Version {version.number} {verdict}. On {version.judged_on} held-out examples: {', '.join(changes)}."


def _stages(status: Status) -> Iterator[Stage]:
    if status.left_to_annotators:
        return
    embedding, labelling, preannotation = status.embedding, status.labelling, status.preannotation

    def stage(name: str, key: str, done: int, total: int, *details: object) -> Stage:
        left = key in status.seconds_left and f"about {duration(status.seconds_left[key])} left"
        shown = [str(detail) for detail in (*details, left) if detail]
        return Stage(name=name, share=total and done / total, amount=f"{done:,} of {total:,}", details=shown)

    yield stage(
        "Embedded",
        "embedding",
        embedding.done,
        status.tasks,
        _some(embedding.running, "running"),
        _some(embedding.queued, "queued"),
        _some(embedding.failed, "failed"),
        embedding.encoder + (f" on {embedding.device}" if embedding.device else ""),
        status.encoder_version and f"retrained version {status.encoder_version}",
    )
    yield stage(
        "Expert labels",
        "labelling",
        min(labelling.labelled, labelling.budget),
        labelling.budget,
        _some(
            max(labelling.labelled - labelling.budget, 0),
            "more given for the target" if status.target else "more beyond the budget",
        ),
        _some(labelling.queued, "pick waiting" if labelling.queued == 1 else "picks waiting"),
        _some(labelling.reviewed, "pre-annotations reviewed"),
        _some(labelling.borrowed, "examples borrowed"),
    )
    details = [
        preannotation.mean_score and f"mean score {preannotation.mean_score:.0%}",
        _some(preannotation.outdated, "being updated"),
        not preannotation.covers_all and "the others follow when the budget is spent",
    ]
    shown = details if preannotation.started else ["starts with the last picks"]
    accepted = _some(preannotation.accepted_in_bulk, "more accepted in bulk")
    yield stage("Pre-annotated", "preannotation", preannotation.done, preannotation.total, *shown, accepted)
    if status.target:
        yield _target_stage(status.target)
    if (lmm := status.lmm) and (lmm.requests or not lmm.off):
        yield stage("LMM answers", "lmm", lmm.checks + lmm.answered, lmm.checks_wanted + lmm.wanted, lmm.model)
        if lmm.spend_cap is not None:
            amount = f"{dollars(lmm.spend)} of {dollars(lmm.spend_cap)}"
            yield Stage(
                name="LMM spend", share=lmm.spend_cap and (lmm.spend or 0) / lmm.spend_cap, amount=amount, details=[]
            )
        elif lmm.request_cap is not None:
            yield stage("LMM requests", "", lmm.requests, lmm.request_cap, "its price is unknown")
    if status.audits and status.audits[-1].state == "running":
        yield stage("Audit", "audit", status.audits[-1].labelled, status.audits[-1].size)
    if (job := status.jobs.get(Lane.TRAIN)) and job.busy:
        training = Training.model_validate(job.result or {})
        yield stage("Training", "", training.done, training.total, training.stage)


def _target_stage(target: TargetStatus) -> Stage:
    left, auditing = target.effort.likely if target.effort else None, target.stage == "audit"
    details = [target.effort.summary if target.effort and left else "", "being audited" * auditing]
    details += [f"{percent_down(target.shown)} is guaranteed" * (auditing or target.stage == "done")]
    share = 0 if left is None else target.by_people / max(target.by_people + left, 1)
    amount = "finished" if target.stage == "done" else f"{target.by_people:,} labels"
    return Stage(
        name=f"Target of {percent(target.accuracy)}", share=share, amount=amount, details=[*filter(None, details)]
    )


def _outlook_remarks(status: Status) -> Iterator[Remark]:
    if status.done and status.target:
        yield Remark(kind="good", text=f"Finished: the whole set is {status.target.summary}.")
    elif status.target:
        yield Remark(kind="plain", text=f"The target: {status.target.summary}.")
    if status.outlook:
        yield Remark(kind="plain", text=status.outlook.summary)
    yield from (Remark(kind="warning", text=text) for text in (status.target.obstacles if status.target else ()))


def _remarks(status: Status) -> Iterator[Remark]:
    yield from (Remark(kind="error", text=error) for error in [*status.errors, *status.unstaffed])
    yield from _outlook_remarks(status)
    for audit in status.audits:
        if audit.state != "running":
            yield Remark(kind="good" if audit.state == "certified" else "warning", text=audit.summary)
    if status.lmm and status.lmm.off:
        yield Remark(kind="plain", text="The LMM is off for this project, since its share is 0. No image is sent out.")
    if status.lmm and status.lmm.accuracy:
        figures = (f"{JUDGES[n]} {a.value:.0%} ({a.low:.0%} to {a.high:.0%})" for n, a in status.lmm.accuracy.items())
        yield Remark(
            kind="plain", text=f"Right on the expert-labelled tasks, with 95% intervals: {', '.join(figures)}."
        )
    if status.lmm and status.lmm.estimate and not status.lmm.held:
        yield Remark(kind="plain", text=f"Once the budget is spent: {status.lmm.estimate.summary}")
    failed = status.embedding.failed
    warnings = [
        status.left_to_annotators,
        *status.label_problems,
        status.ordering_problem,
        status.old_panels and f"Removing the evidence of version 0.1.0 from the data of {status.old_panels:,} tasks.",
        status.shifted and f"The data has shifted: {status.shifted:,} later images resemble no example.",
        *(_lmm_warnings(status.lmm) if status.lmm else ()),
        *status.notes,
        failed > len(status.embedding.failures) and f"{failed:,} images failed. These are the first:",
    ]
    yield from (Remark(kind="warning", text=str(warning)) for warning in warnings if warning)


def _lmm_warnings(lmm: LmmStatus) -> Iterator[str]:
    if lmm.held and lmm.estimate:
        yield f"The LMM waits for approval. {lmm.held} It would take {lmm.estimate.summary}"
    if lmm.stopped and not lmm.off:
        yield f"LMM stopped: {lmm.stopped}"
    if lmm.failures:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in lmm.failures.items())
        yield f"Unusable LMM answers, where the vote stands: {causes}."


def _some(count: int, words: str) -> str:
    return f"{count:,} {words}" if count else ""
