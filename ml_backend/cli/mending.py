"""The commands that make people's labels usable again after the config or the images have changed."""

from typing import Annotated

import typer

from ml_backend.cli.arguments import ProjectId
from ml_backend.cli.display import console, plain
from ml_backend.client import Backend

app = typer.Typer()


@app.command()
def rename(
    project_id: ProjectId,
    old: Annotated[str, typer.Argument(help="The class as annotations have it.")],
    new: Annotated[str, typer.Argument(help="The class as the labelling config has it now. An empty name undoes it.")],
) -> None:
    """Count the labels of a class that has left the labelling config as another. No annotation is changed."""
    backend = Backend()
    backend.catch_up(project_id)
    before = {unknown.name: unknown.tasks for unknown in backend.status(project_id).unknown_classes}
    backend.call("PATCH", f"/{project_id}/settings", json={"renames": {old: new}})
    backend.catch_up(project_id)
    after = {unknown.name for unknown in backend.status(project_id).unknown_classes}
    mended = sum(tasks for name, tasks in before.items() if name not in after)
    outcome = f'"{old}" now counts as "{new}". Labels mended: {mended:,}.' if new else f'"{old}" is no longer renamed.'
    console.print(plain(outcome))


@app.command()
def keep_labels(project_id: ProjectId) -> None:
    """Let the labels of tasks whose image was replaced stand for the new image, as after a change of file format."""
    backend = Backend()
    backend.catch_up(project_id)
    print(f"Labels kept: {backend.call('POST', f'/{project_id}/keep-labels'):,}.")
