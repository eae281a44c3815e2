"""The commands about what the LMM costs."""

import json
from typing import Annotated

import typer

from ml_backend.cli.arguments import AsJson, ProjectId
from ml_backend.cli.display import console, dry_run_view, plain
from ml_backend.client import Backend
from ml_backend.config.lanes import Lane
from ml_backend.reports.status import DryRun

app = typer.Typer()


@app.command()
def dry_run(
    project_id: ProjectId,
    lmm: Annotated[str | None, typer.Option(help="The model to price. Default: the server's, or else gemini.")] = None,
    lmm_share: Annotated[str | None, typer.Option(metavar="SHARE", help="Price this share, not the project's.")] = None,
    spend_cap: Annotated[str | None, typer.Option(metavar="DOLLARS", help="Price under this cap.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the LMM requests still to come, their price and one whole prompt. Nothing is sent."""
    backend = Backend()
    backend.catch_up(project_id)
    changes = {name: value for name, value in {"lmm_share": lmm_share, "spend_cap": spend_cap}.items() if value}
    ticket = backend.call("POST", f"/{project_id}/dry-run", params={"lmm": lmm} if lmm else {}, json=changes)
    *_, result = backend.follow(project_id, Lane.DRY_RUN, ticket)
    if as_json:
        print(json.dumps({"requests": result["checks"] + result["tasks"], **result}, indent=2))
    else:
        console.print(dry_run_view(DryRun.model_validate(result)))


@app.command()
def approve(project_id: ProjectId, yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False) -> None:
    """Show the price of the LMM run that waits for approval, and start it."""
    backend = Backend()
    backend.catch_up(project_id)
    lmm = backend.status(project_id).lmm
    if not (lmm and lmm.held and lmm.estimate):
        print("Nothing waits for approval.")
        return
    console.print(plain(f"{lmm.held} It would take {lmm.estimate.summary}"))
    if yes or typer.confirm("Send them?", abort=True):
        backend.call("POST", f"/{project_id}/approval", params={"prompt": lmm.prompt})
        print(f"Approved. `aicl wait {project_id}` shows the progress.")
