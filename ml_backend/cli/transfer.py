"""The commands that move labels out of a project and into it."""

import sys
from pathlib import Path
from typing import Annotated
from zipfile import ZipFile

import typer

from aicl.errors import AiclError
from ml_backend.cli.arguments import AsJson, ProjectId
from ml_backend.cli.display import progress_bar
from ml_backend.cli.label_files import (
    Codes,
    ImageColumns,
    LabelColumns,
    SheetName,
    label_file_content,
    load_options,
    print_loading,
)
from ml_backend.cli.outputs import save_reply, written_whole
from ml_backend.client import Backend
from ml_backend.config.lanes import Lane
from ml_backend.reports.status import SUMMARY_HEADER, Loading

app = typer.Typer()

EXTENSIONS = ("csv", "jsonl", "parquet", "json", "zip")


@app.command()
def export(
    project_id: ProjectId,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="A .csv, .jsonl, .parquet or Label Studio .json file. Default: CSV on standard output.",
        ),
    ] = None,
    folders: Annotated[
        bool, typer.Option("--folders", help="Make --output a folder of images for each class.")
    ] = False,
    min_score: Annotated[
        str | None,
        typer.Option(
            metavar="SCORE", help="Only labels that score at least this; undisputed labels by people score 1."
        ),
    ] = None,
    max_score: Annotated[str | None, typer.Option(metavar="SCORE", help="Only labels that score at most this.")] = None,
    source: Annotated[
        list[str] | None, typer.Option(help="expert, reviewed, bulk, model or none. Repeat it for several.")
    ] = None,
    certified: Annotated[
        bool | None,
        typer.Option(
            "--certified/--uncertified",
            help="Only those that an audit has certified, or the others.",
            show_default=False,
        ),
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column for each class's probability.")
    ] = False,
) -> None:
    """Write each task's label, score and source, with its data."""
    kind = "zip" if folders else output.suffix.lower().lstrip(".") if output else "csv"
    if folders and (output is None or (output.exists() and (output.is_file() or any(output.iterdir())))):
        raise AiclError("With --folders, give --output a folder that is new or empty.")
    if kind not in EXTENSIONS or (output and not folders and output.is_dir()):
        raise AiclError(f"Give --output a file name that ends in .{', .'.join(EXTENSIONS)}, or add --folders.")
    sources = [name.strip().lower() for names in source or [] for name in names.split(",")]
    filters = {"min_score": min_score, "max_score": max_score, "source": sources, "certified": certified}
    filters["probabilities"] = probabilities or None
    backend = Backend()
    backend.read_labels(project_id)
    params = {name: value for name, value in filters.items() if value is not None}
    with backend.stream("GET", f"/{project_id}/export/{kind}", params=params) as reply:
        summary = reply.headers[SUMMARY_HEADER]
        if output is None:
            reply.encoding = "utf-8-sig"
            sys.stdout.buffer.writelines(text.encode() for text in reply.iter_text())
            print(summary, file=sys.stderr)
            return
        with written_whole(output) as made:
            save_reply(reply, download := made.with_suffix(".zip") if folders else made)
            if folders:
                with ZipFile(download) as archive:
                    made.mkdir()
                    archive.extractall(made)
    print(f"Wrote {output}: {summary}")


@app.command()
def load(
    project_id: ProjectId,
    table: Annotated[
        Path,
        typer.Argument(
            exists=True, dir_okay=False, help="A CSV or Excel table of labels, or an export, ours or Label Studio's."
        ),
    ],
    image_column: ImageColumns = None,
    label_column: LabelColumns = None,
    codes: Codes = None,
    sheet: SheetName = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only report what would be loaded.")] = False,
    as_json: AsJson = False,
) -> None:
    """Add labels that people have already given, matched to the tasks by file name."""
    content, backend = label_file_content(table), Backend()
    options = load_options(table, image_column, label_column, codes, sheet).model_dump() | {"dry_run": dry_run}
    backend.catch_up(project_id)
    ticket = backend.call("POST", f"/{project_id}/labels", content=content, params=options)
    with progress_bar() as show:
        for result in backend.follow(project_id, Lane.LOAD, ticket):
            report = Loading.model_validate(result)
            show("Loading", report.loaded, report.total)
    if as_json:
        print(report.model_dump_json(indent=2))
    else:
        print_loading(report, dry_run)
