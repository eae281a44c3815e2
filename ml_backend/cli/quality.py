"""The commands about how good the labels are."""

import json
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from aicl.errors import AiclError
from ml_backend.cli.arguments import AsJson, ProjectId
from ml_backend.cli.display import console, plain
from ml_backend.cli.outputs import save_reply, written_whole
from ml_backend.client import Backend
from ml_backend.config.lanes import Lane
from ml_backend.reports.insights import Insights
from ml_backend.reports.outlook import percent
from ml_backend.reports.status import AuditPlan
lazy from ml_backend.transfer.report.verify import verify as verify_report

app = typer.Typer()

# Lines printed under each heading of the report.
MOST_FINDINGS = 5


@app.command()
def certify(
    project_id: ProjectId,
    error: Annotated[str, typer.Option(metavar="SHARE", help="The most that may be wrong.")] = "5%",
    confidence: Annotated[str, typer.Option(metavar="SHARE", help="The chance that the bound holds.")] = "95%",
    max_labels: Annotated[int | None, typer.Option(help="The audit's size. Default: what suits the bound.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what the audit would take.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Stop the audit that is under way.")] = False,
    as_json: AsJson = False,
) -> None:
    """Start a blind audit, after which the pre-annotations that meet the bound are marked as certified."""
    backend, path = Backend(), f"/{project_id}/audit"
    if cancel:
        print("The audit is cancelled." if backend.call("DELETE", path) else "No audit is under way.")
        return
    *_, _caught_up = backend.settle(project_id)
    request = {"error": error, "confidence": confidence, "max_labels": max_labels, "dry_run": dry_run}
    plan = AuditPlan.model_validate(backend.call("POST", path, json=request))
    *_, status = backend.settle(project_id)
    if as_json:
        print(plan.model_dump_json(indent=2))
    else:
        print(plan.summary, "Nothing was started." if dry_run else f"Next: {status.next_step}", sep="\n")


@app.command()
def report(
    project_id: ProjectId,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", dir_okay=False, help="Write the quality report, as one .html page.")
    ] = None,
    with_map: Annotated[bool, typer.Option("--map", help="Print JSON, with every task's place on the map.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the estimated accuracy, the classes, and the tasks that deserve a second look."""
    backend, path = Backend(), f"/{project_id}/insights"
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise AiclError("Give --output a file name that ends in .html.")
    if output:
        backend.read_labels(project_id)
        with backend.stream("GET", f"/{project_id}/report") as reply, written_whole(output) as made:
            save_reply(reply, made)
        print(f"Wrote {output}.")
        return
    backend.catch_up(project_id)
    *_, _ready = backend.follow(project_id, Lane.INSIGHTS, backend.call("POST", path))
    found = backend.call("GET", path)
    if as_json or with_map:
        print(json.dumps(found | ({"map": backend.call("GET", f"/{project_id}/map")} if with_map else {}), indent=2))
        return
    insights, url = Insights.model_validate(found), backend.call("GET", f"/{project_id}/outline")["url"]
    if insights.advice:
        console.print(plain(insights.advice), soft_wrap=True)
        print(
            "The whole set, by people's labels:",
            ", ".join(f"{share:.0%} at {count:,}" for count, share in insights.curve) + ".",
        )
    if accuracy := insights.accuracy:
        print(f"The pre-annotations alone: {accuracy.value:.0%} (likely {accuracy.low:.0%} to {accuracy.high:.0%}).")
    if insights.reviewed:
        print(
            f"Annotators changed {insights.changed:,} of the {insights.reviewed:,} pre-annotations that they reviewed."
        )
    classes = Table("Class", "By people", "By the model", box=None, pad_edge=False)
    for count in insights.classes:
        classes.add_row(plain(count.name), f"{count.people:,}", f"{count.model:,}")
    console.print(classes)
    sections = {"Confusions": [f"{c.labelled} taken for {c.voted}: {c.count}" for c in insights.confusions]}
    for title, findings in (
        ("Labels that look wrong", insights.suspects),
        ("Experts disagree", insights.disputed),
        ("Near-duplicates", insights.duplicates),
        ("Outliers", insights.outliers),
    ):
        sections[title] = [f"{url}?task={finding.tasks[0]}  {finding.note}" for finding in findings]
    for title, lines in sections.items():
        if lines:
            console.print(plain(f"\n{title}", "bold"), *map(plain, lines[:MOST_FINDINGS]), sep="\n", soft_wrap=True)


@app.command()
def verify(
    page: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A quality report.")],
    labels: Annotated[Path | None, typer.Argument(exists=True, dir_okay=False, help="Its CSV export.")] = None,
) -> None:
    """Work out a report's verdict again from its audit trail, and check the export's hash. It needs no server."""

    verdict = verify_report(page, labels)
    for claim, (most, allowed) in verdict.bounds.items():
        about = "Wrong or missing labels" if claim is None else f"Missed images of {claim}"
        console.print(plain(f"{about}: at most {most:,}, where the target allows {allowed:,}."))
    if not verdict.met:
        raise AiclError("The audit trail does not show that the target is met.")
    print(f"The target is met, with {percent(verdict.target.confidence)} confidence.{' The hash fits.' * bool(labels)}")
