"""Labelled data sets on disk: a folder for each class, or images with a CSV."""

from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self

from aicl.errors import AiclError
from aicl.io.files import has_image_suffix, visible_files
from aicl.io.tables import DOMAIN_FIELDS, IMAGE_COLUMN, LABEL_COLUMN, class_names, read_table
from aicl.questions import Label, Question

COLUMNS = {"image": IMAGE_COLUMN, "label": LABEL_COLUMN, "domain": DOMAIN_FIELDS, "question": ("question",)}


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
    files = (file for file in visible_files(folder) if has_image_suffix(file.name) and file.parent != folder)
    ordered = sorted(files, key=lambda file: sha256(file.relative_to(folder).as_posix().encode()).digest())
    return [Row(file, (file.relative_to(folder).parts[0],)) for file in ordered]


def _table_rows(table: Path) -> Iterator[Row]:
    spellings: dict[str, str] = {}
    for line, cells in read_table(str(table), table.read_bytes(), COLUMNS):
        folders = (table.parent / "images", table.parent)
        image = next((f for folder in folders if (f := folder / cells["image"].replace("\\", "/")).is_file()), None)
        if image is None:
            raise AiclError(
                f"{table}, line {line}: there is no image {cells['image']!r} beside the file or in images/."
            )
        label = {spellings.setdefault(name.casefold(), name) for name in class_names(cells.get("label", ""))}
        if not label:
            raise AiclError(f"{table}, line {line}: the label is empty. Fill it in, or remove the row.")
        yield Row(
            image, tuple(sorted(label)), " ".join(cells.get("domain", "").casefold().split()), cells.get("question", "")
        )
