"""Reports as a person reads them in a terminal."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console, Group, RenderableType
from rich.progress import Progress
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from ml_backend.status import DryRun, Lmm, Status, Training, Version

console = Console(highlight=False)

BAR_WIDTH = 16
VERSION_SCORES = {"vote": "vote", "nearest": "nearest example"}
STAGE_KEYS = {
    "Embedded": "embedding",
    "Expert labels": "labelling",
    "Pre-annotated": "preannotation",
    "LMM answers": "lmm",
    "Audit": "audit",
}
JUDGES = {"vote": "vote", "lmm": "LMM", "combined": "combined"}


def plain(text: str, style: str = "") -> Text:
    """Users' and models' text, with no markup or terminal control taken from it."""
    return Text(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text), style=style)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function that takes what is being done, the steps done and the steps in all."""
    with Progress(console=Console(stderr=True), transient=True) as bar:
        step = bar.add_task("")
        yield lambda text, done, total: bar.update(step, description=text, completed=done, total=total or 1)


def status_view(status: Status) -> RenderableType:
    stages = Table.grid(padding=(0, 2))
    for column in range(4):
        stages.add_column(justify="right" if column == 2 else "left", no_wrap=column < 3)
    for name, done, total, detail in _stages(status):
        if (seconds := status.seconds_left.get(STAGE_KEYS.get(name, ""))) is not None:
            detail = _listed(detail, f"about {timedelta(seconds=seconds)} left")
        stages.add_row(name, ProgressBar(total or 1, done, width=BAR_WIDTH), f"{done:,} of {total:,}", plain(detail))
    title = plain(f"Project {status.project}: {status.title}".rstrip(": "), "bold")
    return Group(title, stages, *_remarks(status))


def dry_run_view(dry_run: DryRun) -> RenderableType:
    requests = dry_run.checks + dry_run.tasks
    lines = [f"{requests:,} requests to {dry_run.model}: {dry_run.checks:,} checks and {dry_run.tasks:,} tasks."]
    if dry_run.price is None:
        lines.append(f"Its price is unknown. The request cap allows {dry_run.requests_left:,} more.")
    else:
        lines.append(
            f"Estimated price: {_dollars(dry_run.price)}. The spend cap allows {_dollars(dry_run.spend_left)} more."
        )
    prompt = [plain("\nThe prompt for the least certain task:\n", "bold"), plain("\n".join(dry_run.prompt))]
    return Group(plain("\n".join([*lines, "Nothing was sent."])), *(prompt if dry_run.prompt else []))


def version_outcome(version: Version) -> str:
    changes = (f"{name} {version.before[key]:.0%} to {version.after[key]:.0%}" for key, name in VERSION_SCORES.items())
    verdict = "is no worse" if version.accepted else "is worse, and was not taken into use"
    return f"Version {version.number} {verdict}. On {version.judged_on} held-out examples: {_listed(*changes)}."


def versions_view(versions: list[Version], in_use: int) -> RenderableType:
    table = Table("Version", "Depth", "Trained on", "Judged on", "Vote", "Nearest example", "", box=None)
    table.add_row("0", "pretrained", "", "", "", "", "" if in_use else "in use")
    for version in versions:
        scores = (f"{version.before[key]:.0%} to {version.after[key]:.0%}" for key in VERSION_SCORES)
        state = "in use" if version.number == in_use else "" if version.accepted else "rejected"
        table.add_row(
            str(version.number), version.depth, str(version.trained_on), str(version.judged_on), *scores, state
        )
    return table


def _dollars(amount: float | None) -> str:
    return f"US${amount or 0:,.{4 if 0 < (amount or 0) < 0.1 else 2}f}"


def _listed(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)


def _stages(status: Status) -> Iterator[tuple[str, int, int, str]]:
    embedding, labelling, preannotation = status.embedding, status.labelling, status.preannotation
    encoder = embedding.encoder + (f" on {embedding.device}" if embedding.device else "")
    retrained = status.encoder_version and f"retrained version {status.encoder_version}"
    yield (
        "Embedded",
        embedding.done,
        status.tasks,
        _listed(embedding.failed and f"{embedding.failed:,} failed", encoder, retrained),
    )
    detail = _listed(
        labelling.queued and f"{labelling.queued:,} picks waiting",
        labelling.reviewed and f"{labelling.reviewed:,} pre-annotations reviewed",
        labelling.borrowed and f"{labelling.borrowed:,} examples borrowed",
    )
    yield "Expert labels", labelling.labelled, labelling.budget, detail
    detail = _listed(
        preannotation.mean_score and f"mean score {preannotation.mean_score:.0%}",
        preannotation.outdated and f"{preannotation.outdated:,} being updated",
        preannotation.evidence_left and f"evidence to write for {preannotation.evidence_left:,}",
    )
    yield (
        "Pre-annotated",
        preannotation.done,
        preannotation.total,
        detail if preannotation.started else "starts when the budget is spent",
    )
    if lmm := status.lmm:
        yield (
            "LMM answers",
            lmm.checks + lmm.answered,
            lmm.checks_wanted + lmm.wanted,
            _listed(lmm.model, _spending(lmm)),
        )
    if status.audits and status.audits[-1].state == "running":
        yield "Audit", status.audits[-1].labelled, status.audits[-1].size, ""
    if (job := status.jobs.get("train")) and job.busy:
        training = Training.model_validate(job.result or {})
        yield "Training", training.done, training.total, training.stage


def _spending(lmm: Lmm) -> str:
    if lmm.spend_cap is not None:
        return f"{_dollars(lmm.spend)} of {_dollars(lmm.spend_cap)}"
    return f"{lmm.requests:,} of {lmm.request_cap:,} requests" if lmm.request_cap is not None else ""


def _remarks(status: Status) -> Iterator[Text]:
    if lmm := status.lmm:
        if lmm.accuracy:
            figures = (
                f"{JUDGES[name]} {a.value:.0%} ({a.low:.0%} to {a.high:.0%})" for name, a in lmm.accuracy.items()
            )
            yield plain(f"Right on the expert-labelled tasks, with 95% intervals: {_listed(*figures)}.")
        if lmm.failures:
            yield plain(
                f"Unusable answers, where the vote stands: {_listed(*(f'{n:,} {c}' for c, n in lmm.failures.items()))}."
            )
        if lmm.stopped:
            yield plain(f"LMM stopped: {lmm.stopped}", "yellow")
    if (job := status.jobs.get("train")) and not job.busy:
        if job.error:
            yield plain(f"Last training: {job.error}", "yellow")
        elif version := Training.model_validate(job.result or {}).version:
            yield plain(f"Last training: {version_outcome(version)}")
    for failure in status.embedding.failures:
        yield plain(f"Task {failure.task} ({failure.address}): {failure.cause}.", "yellow")
    if status.embedding.failed:
        more = status.embedding.failed - len(status.embedding.failures)
        yield plain(f"{f'And {more:,} more. ' if more else ''}`aicl retry {status.project}` tries these images again.")
    yield from (plain(audit.summary) for audit in status.audits if audit.state != "running")
    if status.shifted:
        yield plain(f"The data has shifted: {status.shifted:,} later images resemble no example.", "yellow")
    yield from (plain(note, "yellow") for note in status.notes)
    yield from (plain(error, "red") for error in status.errors)
    yield plain(f"Next: {status.next_step}", "bold")
