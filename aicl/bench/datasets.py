"""Labelled data sets on disk: a folder for each class, or images with a CSV."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self

from aicl.errors import AiclError
from aicl.images import SUFFIXES
from aicl.questions import Label, Question

COLUMN_NAMES = {
    "image": ("image", "file", "filename", "file name", "path"),
    "label": ("label", "labels", "class"),
    "domain": ("domain", "hospital", "scanner", "site"),
    "question": ("question",),
}
SEPARATORS, LABEL_SEPARATOR, MOST_TITLE_LINES = ",;\t", "|", 20


@dataclass(frozen=True)
class Row:
    image: Path
    label: Label
    domain: str = ""
    text: str = ""


@dataclass(frozen=True)
class Dataset:
    name: str
    question: Question
    rows: tuple[Row, ...]

    @classmethod
    def read(cls, path: Path, limit: int | None = None, skip: int = 0) -> Self:
        """`path` is a CSV, a folder with a labels.csv, or a folder of class folders. Rows are taken from the top."""
        table = path if path.is_file() else path / "labels.csv"
        rows = list(_table_rows(table)) if table.is_file() else _folder_rows(path)
        # A manager's labelling config lists every class, whichever images are imported.
        classes = tuple(sorted({name for row in rows for name in row.label}))
        question = Question("label", classes, multiple=any(len(row.label) > 1 for row in rows))
        name = (path.parent if path.name == "labels.csv" else path).resolve().stem
        dataset = cls(name, question, tuple(rows[skip:][:limit]))
        if len({row.label for row in dataset.rows}) < 2:
            raise AiclError(
                f"{path} gives {len(dataset.rows)} labelled images, and at least two classes are needed. Give a folder "
                "with a subfolder for each class, or a CSV with the columns image and label."
            )
        return dataset

    def labels(self, row: int) -> dict[str, Label]:
        return {"label": self.rows[row].label}

    def domains(self) -> list[str]:
        found = sorted({row.domain for row in self.rows})
        if len(found) < 2 or "" in found:
            raise AiclError(
                f"{self.name} needs a domain column that is filled in throughout, with at least two values."
            )
        return found


def _folder_rows(folder: Path) -> list[Row]:
    """In an order that has nothing to do with the classes, so that the first rows are a fair sample."""
    files = (file for file in folder.glob("*/**/*") if file.suffix.lower() in SUFFIXES and file.name[0] != ".")
    ordered = sorted(files, key=lambda file: sha256(file.relative_to(folder).as_posix().encode()).digest())
    return [Row(file, (file.relative_to(folder).parts[0],)) for file in ordered]


def _table_rows(table: Path) -> Iterator[Row]:
    try:
        lines = table.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError:
        raise AiclError(f'{table} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    start, separator, columns = _header(table, lines)
    spellings: dict[str, str] = {}
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    for cells in reader:
        values = {name: cells[column].strip() if column < len(cells) else "" for name, column in columns.items()}
        if not any(values.values()) or _columns(cells) == columns:
            continue
        place = f"{table}, line {start + reader.line_num}"
        folders = (table.parent / "images", table.parent)
        image = next((f for folder in folders if (f := folder / values["image"].replace("\\", "/")).is_file()), None)
        if image is None:
            raise AiclError(f"{place}: there is no image {values['image']!r} beside the file or in images/.")
        names = (" ".join(name.split()) for name in values["label"].split(LABEL_SEPARATOR))
        label = tuple(sorted({spellings.setdefault(name.casefold(), name) for name in names if name}))
        if not label:
            raise AiclError(f"{place}: the label is empty. Fill it in, or remove the row.")
        yield Row(image, label, " ".join(values.get("domain", "").casefold().split()), values.get("question", ""))


def _header(table: Path, lines: list[str]) -> tuple[int, str, dict[str, int]]:
    """The header is the first line that names the image and the label, whatever separates them."""
    for number, line in enumerate(lines[:MOST_TITLE_LINES], 1):
        for separator in SEPARATORS:
            columns = _columns(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
            if {"image", "label"} <= columns.keys():
                return number, separator, columns
    raise AiclError(f"{table} has no header with the columns image and label.")


def _columns(cells: list[str]) -> dict[str, int]:
    names = [cell.strip().casefold().replace("_", " ") for cell in cells]
    return {
        column: names.index(found[0])
        for column, spellings in COLUMN_NAMES.items()
        if (found := [spelling for spelling in spellings if spelling in names])
    }
