"""The command that turns a folder of images into a project."""

from pathlib import Path
from typing import Annotated, Any

import typer

from aicl.errors import AiclError
from ml_backend.cli.arguments import AsJson
from ml_backend.cli.display import console, plain, progress_bar
from ml_backend.cli.label_files import (
    Codes,
    ImageColumns,
    LabelColumns,
    SheetName,
    label_file_content,
    load_options,
    print_by_cause,
    print_loading,
)
from ml_backend.cli.setting_options import changes_in, with_setting_options
from ml_backend.client import Backend
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.importer import Folder
from ml_backend.transfer.importing.models import Imported
from ml_backend.transfer.loading.options import LabelFile

app = typer.Typer()

DEFAULT_TARGET = "95%"


@app.command("import")
@with_setting_options
def import_(
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="Its subfolders are included.")],
    classes: Annotated[str | None, typer.Option(help="The new project's classes, separated by commas.")] = None,
    multiple: Annotated[bool, typer.Option("--multiple", help="An image can have several classes, or none.")] = False,
    title: Annotated[str | None, typer.Option(help="The new project's. Default: the folder's name.")] = None,
    project: Annotated[int | None, typer.Option(min=1, max=2**31, metavar="ID", help="Add to this project.")] = None,
    labels_from_folders: Annotated[
        bool, typer.Option("--labels-from-folders", help="An image in a folder named after a class gets that label.")
    ] = False,
    table: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A file as for `load`. Its other columns become task fields."),
    ] = None,
    image_column: ImageColumns = None,
    label_column: LabelColumns = None,
    codes: Codes = None,
    sheet: SheetName = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Make a project from a folder of images, and connect it with a target of 95%. Run again, it carries on."""
    if project and (classes or multiple or title):
        raise AiclError("--classes, --multiple and --title are for a new project. Leave them out, or --project.")
    if not (project or classes):
        raise AiclError("Name the classes, as in --classes benign,malignant, or a project to add to with --project.")
    if not table and (image_column or label_column or sheet or (codes and not labels_from_folders)):
        raise AiclError("--image-column, --label-column, --map and --sheet say how to read a table. Add --table FILE.")
    supplied: dict[str, Any] = {"labels_from_folders": labels_from_folders, "map": codes or []}
    if table:
        reading = load_options(table, image_column, label_column, codes, sheet)
        supplied["table"] = LabelFile.of(label_file_content(table), reading)
    backend, images, changes = Backend(), Folder(folder), changes_in(options)
    first_settings, is_new = {"target": DEFAULT_TARGET} | changes, False
    ProjectSettings().changed(first_settings)
    if project is None:
        link = images.project(backend, (classes or "").split(","), first_settings, title, multiple)
        project, is_new = link.project, link.is_new
    with progress_bar() as show:
        outcome = images.upload(backend, project, is_new, show, **supplied)
    if not outcome.added and not outcome.already_there:
        first = "".join(f" {one.name}: {one.cause}." for one in outcome.skipped[:1])
        raise AiclError(f"No file in {folder} is an image that can be read.{first}")
    if changes or not outcome.connected:
        backend.call("POST", f"/{project}/connect", json=changes if outcome.ever_connected else first_settings)
    if as_json:
        print(outcome.model_dump_json(indent=2, exclude={"connected", "ever_connected"}))
    else:
        _print(outcome, is_new)


def _print(outcome: Imported, is_new: bool) -> None:
    there = f"; {outcome.already_there:,} were there already" * bool(outcome.already_there)
    print(f"Added {outcome.added:,} images to {'the new ' * is_new}project {outcome.project}{there}.")
    skipped: dict[str, list[str]] = {}
    for one in outcome.skipped:
        skipped.setdefault(one.cause, []).append(one.name)
    print_by_cause("Skipped", skipped)
    if outcome.renamed:
        names = [f"{own} is {given}" for own, given in outcome.renamed.items()]
        print_by_cause("Named with their folder", {"other images in the project have their names": names})
    if outcome.ignored:
        kinds = ", ".join(f"{count:,} {kind or 'with no extension'}" for kind, count in outcome.ignored.items())
        console.print(plain(f"Ignored files of other kinds: {kinds}."))
    if outcome.labels:
        print_loading(outcome.labels)
    print(f'Open {outcome.url} and press "Label All Tasks". `aicl wait {outcome.project}` shows the progress.')
