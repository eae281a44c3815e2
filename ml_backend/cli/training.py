"""The commands about retraining."""

from typing import Annotated

import typer

from aicl.strategies import Depth
from ml_backend.cli.arguments import AsJson, ProjectId
from ml_backend.cli.display import console, progress_bar, versions_view
from ml_backend.client import Backend
from ml_backend.config.lanes import Lane
from ml_backend.reports.progress import version_outcome
from ml_backend.reports.status import Training, Versions

app = typer.Typer()


@app.command()
def train(
    project_id: ProjectId,
    depth: Annotated[Depth | None, typer.Option(help="Default: the project's training_depth.")] = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Stop the training that is under way.")] = False,
    as_json: AsJson = False,
) -> None:
    """Retrain the encoder on the examples with the CCI loss, and use it if it is no worse. Ctrl-C cancels."""
    backend, path = Backend(), f"/{project_id}/training"
    if cancel:
        print("Training is being cancelled." if backend.call("DELETE", path) else "No training is under way.")
        return
    backend.catch_up(project_id)
    ticket = backend.call("POST", path, params={"depth": depth.value} if depth else {})
    try:
        with progress_bar() as show:
            for report in backend.follow(project_id, Lane.TRAIN, ticket):
                training = Training.model_validate(report)
                show(training.stage, training.done, training.total)
    except KeyboardInterrupt:
        backend.call("DELETE", path)
        raise
    assert training.version is not None
    *_, _settled = backend.settle(project_id)
    repeated = "These examples have been trained on already. " if training.repeated else ""
    print(training.version.model_dump_json(indent=2) if as_json else repeated + version_outcome(training.version))


@app.command()
def versions(project_id: ProjectId, as_json: AsJson = False) -> None:
    """List the project's encoders, each with its held-out accuracy beside that of the one it was to replace."""
    backend = Backend()
    backend.catch_up(project_id)
    listed = Versions.model_validate(backend.call("GET", f"/{project_id}/versions"))
    if as_json:
        print(listed.model_dump_json(indent=2))
    else:
        console.print(versions_view(listed.versions, listed.in_use))


@app.command()
def rollback(
    project_id: ProjectId,
    version: Annotated[int | None, typer.Argument(help="0 is the pretrained encoder. Default: the one before.")] = None,
) -> None:
    """Use another version of the encoder. The pre-annotations follow."""
    number = Backend().call("POST", f"/{project_id}/rollback", params={} if version is None else {"number": version})
    print(f"Version {number} is in use. `aicl wait {project_id}` shows the pre-annotations being refreshed.")
