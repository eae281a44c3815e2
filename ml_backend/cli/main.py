import io
import json
import sys
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.live import Live

from aicl.errors import AiclError
from ml_backend.cli import bench, importing, lmm, mending, models, operating, quality, training, transfer
from ml_backend.cli.arguments import PROJECT_ID, AsJson, ProjectId
from ml_backend.cli.display import console, plain, status_view
from ml_backend.cli.setting_options import changes_in, with_setting_options
from ml_backend.client import Backend
from ml_backend.reports.status import Status

app = typer.Typer(
    help="Experts label a few well-chosen images in Label Studio, and the rest are pre-annotated.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(operating.app)
app.add_typer(importing.app)


@app.command()
@with_setting_options
def connect(project_id: ProjectId, **options: Any) -> None:
    """Register the backend with a Label Studio project."""
    Backend().call("POST", f"/{project_id}/connect", json=changes_in(options))
    print(f"Project {project_id} is connected. `aicl wait {project_id}` shows its progress.")


@app.command()
def disconnect(
    project_id: ProjectId,
    forget: Annotated[bool, typer.Option("--forget", help="Also delete all that the backend keeps for it.")] = False,
) -> None:
    """Remove the backend from a project, and put the project's settings back. Its labels and predictions stay."""
    backend = Backend()
    backend.disconnect(project_id)
    if forget:
        backend.call("DELETE", f"/{project_id}")
    print(f"Project {project_id} is disconnected{', and forgotten' if forget else ''}.")


@app.command("set")
@with_setting_options
def set_(project_id: ProjectId, as_json: AsJson = False, **options: Any) -> None:
    """Change a project's settings, and show them. The value `default` restores a setting's default."""
    changes, path = changes_in(options), f"/{project_id}/settings"
    settings = Backend().call("PATCH", path, json=changes) if changes else Backend().call("GET", path)
    lines = (f"{name}: {json.dumps(settings[name], ensure_ascii=False)}" for name in changes or settings)
    print(json.dumps(settings, indent=2) if as_json else "\n".join(lines).replace(": null", ": default"))


@app.command()
def preannotate(project_id: ProjectId) -> None:
    """Pre-annotate now, without waiting for the budget to be spent. The remaining picks stay blank."""
    Backend().call("PATCH", f"/{project_id}/settings", json={"preannotate_now": True})
    wait(project_id)


@app.command()
def status(project_id: Annotated[int | None, PROJECT_ID] = None, as_json: AsJson = False) -> None:
    """Show each stage's progress and failures, for one project or for all."""
    found = Backend().call("GET", f"/{project_id or ''}")
    if as_json:
        print(json.dumps(found, indent=2))
    elif not found:
        print("No project is connected. Run `aicl connect PROJECT_ID`.")
    else:
        for one in [found] if project_id else found:
            console.print(status_view(Status.model_validate(one)), end="" if project_id else "\n")


@app.command()
def wait(project_id: ProjectId, as_json: AsJson = False) -> None:
    """Show progress until the backend has caught up with Label Studio; fail if it cannot."""
    with Live(console=Console(stderr=True), transient=True, auto_refresh=False) as live:
        for latest in Backend().settle(project_id):
            live.update(status_view(latest), refresh=True)
    if as_json:
        print(latest.model_dump_json(indent=2))
    else:
        console.print(status_view(latest))
    if latest.no_image_readable:
        first = latest.embedding.failures[0]
        raise AiclError(f"No image could be read. Task {first.task}: {first.cause}. {latest.next_step}")


@app.command()
def retry(project_id: ProjectId) -> None:
    """Read the whole project and its images again, retry what failed, and lift a pause of the LMM."""
    Backend().call("POST", f"/{project_id}/retry", params={"images": True})
    wait(project_id)


app.add_typer(lmm.app)
app.add_typer(mending.app)
app.add_typer(training.app)
app.add_typer(quality.app)
app.add_typer(transfer.app)
app.add_typer(models.app)
app.add_typer(bench.app, name="bench")


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (AiclError, OSError) as error:
        Console(stderr=True).print(plain(f"Error: {error}", "red"), soft_wrap=True)
        sys.exit(1)
