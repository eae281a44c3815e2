"""The options for reading a label file, and the report on it, which `load` and `import` share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from ml_backend.cli.display import console, plain
from ml_backend.reports.status import Loading
from ml_backend.transfer.loading.options import LoadOptions, check_size

# Rows that are printed for each reason to leave some out.
MOST_ROWS_NAMED = 10
PANEL = "Reading the table"

ImageColumns = Annotated[
    list[str] | None,
    typer.Option(
        metavar="HEADING",
        help="The column that names the images. Repeat it if a task has several.",
        rich_help_panel=PANEL,
    ),
]
LabelColumns = Annotated[
    list[str] | None,
    typer.Option(
        metavar="HEADING",
        help="The column with the labels. With several controls, write CONTROL=HEADING. It can be repeated.",
        rich_help_panel=PANEL,
    ),
]
Codes = Annotated[
    list[str] | None,
    typer.Option(
        "--map",
        metavar="CODE=CLASS",
        help="The class that a code in the table stands for, such as 0=benign,1=malignant.",
        rich_help_panel=PANEL,
    ),
]
SheetName = Annotated[
    str | None, typer.Option(metavar="NAME", help="The sheet of an Excel file that has several.", rich_help_panel=PANEL)
]


def label_file_content(file: Path) -> bytes:
    check_size(file.name, file.stat().st_size)
    return file.read_bytes()


def load_options(
    file: Path, images: list[str] | None, labels: list[str] | None, codes: list[str] | None, sheet: str | None
) -> LoadOptions:
    return LoadOptions(
        name=file.name, image_column=images or [], label_column=labels or [], map=codes or [], sheet=sheet or ""
    )


def print_loading(report: Loading, dry_run: bool = False) -> None:
    verb = "Would load" if dry_run else "Loaded"
    print(f"{verb} {report.total:,} labels; {report.already_there:,} were there already.")
    print_by_cause("Left out", report.left_out)
    for note in report.notes:
        console.print(plain(note))


def print_by_cause(outcome: str, by_cause: Mapping[str, list[str]], most: int = MOST_ROWS_NAMED) -> None:
    for cause, rows in by_cause.items():
        more = [f"  and {len(rows) - most:,} more, which --json lists"] * (len(rows) > most)
        console.print(
            plain(f"{outcome}, {cause}:", "yellow"),
            *map(plain, [*(f"  {row}" for row in rows[:most]), *more]),
            sep="\n",
        )
