"""Reports as a person reads them in a terminal."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.progress import Progress as Bars
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from ml_backend.config.lanes import Lane
from ml_backend.reports.outlook import percent
from ml_backend.reports.progress import VERSION_SCORES, Progress, version_outcome
from ml_backend.reports.status import DryRun, Status, Training, Version

console = Console(highlight=False)

# In characters.
BAR_WIDTH = 16
REMARK_STYLES = {"plain": "", "good": "green", "warning": "yellow", "error": "red"}


def plain(text: str, style: str = "") -> Text:
    """Users' and models' text, with no markup or terminal control taken from it."""
    return Text(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text), style=style)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function that takes what is being done, the steps done and the steps in all."""
    with Bars(console=Console(stderr=True), transient=True) as bar:
        step = bar.add_task("")
        yield lambda text, done, total: bar.update(step, description=text, completed=done, total=total or 1)


def status_view(status: Status) -> RenderableType:
    stages, progress = Table.grid(padding=(0, 2)), Progress.of(status)
    for column in range(4):
        stages.add_column(justify="right" if column == 2 else "left", no_wrap=column < 3)
    for stage in progress.stages:
        bar = ProgressBar(1, stage.share, width=BAR_WIDTH)
        stages.add_row(stage.name, bar, stage.amount, plain(", ".join(stage.details)))
    title = plain(f"Project {status.project}: {status.title}".rstrip(": "), "bold")
    remarks = (plain(remark.text, REMARK_STYLES[remark.kind]) for remark in progress.remarks)
    return Group(title, stages, *remarks, *_closing_lines(status))


def dry_run_view(dry_run: DryRun) -> RenderableType:
    prompt = [plain("\nThe prompt for the least certain task:\n", "bold"), plain("\n".join(dry_run.prompt))]
    return Group(plain(f"{dry_run.summary}\nNothing was sent."), *(prompt if dry_run.prompt else []))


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


def _closing_lines(status: Status) -> Iterator[Text]:
    """The console has links and panels for these."""
    if status.outlook and not status.target:
        yield plain(f"To certify the whole set, run `aicl set {status.project} --target 95%`. That would take:")
        yield from (plain(f"  {percent(one.target)}: {one.summary}") for one in status.outlook.choices)
    if status.done:
        yield plain(f"`aicl report {status.project} --output report.html` writes the report.")
    for failure in status.embedding.failures:
        yield plain(f"Task {failure.task} ({failure.address}): {failure.cause}.", "yellow")
    if status.embedding.failed:
        yield plain(f"`aicl retry {status.project}` tries the failed images again.")
    if status.lmm and status.lmm.held:
        yield plain(f"`aicl approve {status.project}` starts the LMM.")
    if (job := status.jobs.get(Lane.TRAIN)) and not job.busy:
        if job.error:
            yield plain(f"Last training: {job.error}", "yellow")
        elif version := Training.model_validate(job.result or {}).version:
            yield plain(f"Last training: {version_outcome(version)}")
    yield plain(f"Next: {status.next_step}", "bold")
