"""Reading people's labels from a table: one of their own, or one of our exports."""

import io
import json
import unicodedata
from collections.abc import Iterator

from aicl.errors import AiclError
from aicl.io.tables import IMAGE_COLUMN, LABEL_COLUMN, class_names, read_table, table_of_records
from aicl.questions import NONE_OF_THESE, Label
from ml_backend.label_studio.annotations import Source, Statement
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.controls import Control
from ml_backend.transfer.export_formats import FORMULA
from ml_backend.transfer.task_matching import Unusable

Cells = dict[str, str]
EXPORT_COLUMNS = ("task_id", "source", "score", "disputed", "image_changed", "unanswered")


def read_rows(name: str, content: bytes, config: LabellingConfig) -> Iterator[tuple[int, Cells]]:
    """Each row's number and cells. The file's extension says what it is."""
    kind, columns = name.rpartition(".")[2].lower(), _columns(config)
    if kind == "json":
        raise AiclError(f"{name} holds whole tasks. Import it in Label Studio, or export the labels as CSV.")
    if kind not in ("jsonl", "parquet"):
        return read_table(name, content, columns)
    try:
        if kind == "parquet":
            from pyarrow.parquet import read_table as read_parquet

            records = read_parquet(io.BytesIO(content)).to_pylist()
        else:
            records = [dict(json.loads(line)) for line in content.splitlines() if line.strip()]
    except (ValueError, TypeError, OSError, RecursionError) as error:
        raise AiclError(f"{name} is not a table of the kind that its name says ({error}).") from None
    return table_of_records(records, columns)


def statement_in(cells: Cells) -> Statement:
    """What an export says of the label. Any other table holds experts' labels."""
    source = cells.get("source", "").casefold()
    if source in (Source.MODEL, Source.BULK, Source.NONE):
        raise Unusable("not a person's label")
    try:
        disputed = cells.get("disputed", "").casefold() == "true"
        return Statement(
            source=Source.REVIEWED if source == Source.REVIEWED else Source.EXPERT,
            agreement=float(cells.get("score", "0.5").replace(",", ".")) if disputed else 1,
            image_changed=cells.get("image_changed", "").casefold() == "true",
        )
    except ValueError:
        raise Unusable("disputed, with a score that is not a share") from None


def labels_in(cells: Cells, config: LabellingConfig) -> dict[str, Label]:
    """An empty cell is "none of these" only in an export, which lists the controls that are unanswered."""
    exported = {"task_id", "score"} <= cells.keys() and cells.get("source", "").casefold() in (
        Source.EXPERT,
        Source.REVIEWED,
    )
    empty_is_none = exported and (len(config.controls) == 1 or "unanswered" in cells)
    unanswered, labels = class_names(cells.get("unanswered", "")), {}
    for column, control in zip(config.label_columns, config.controls, strict=True):
        if cells.get(column):
            labels[control.name] = _label(cells[column], control)
        elif column in cells and empty_is_none and control.question.multiple and control.name not in unanswered:
            labels[control.name] = ()
    if not labels:
        raise Unusable("no label")
    return labels


def _columns(config: LabellingConfig) -> dict[str, tuple[str, ...]]:
    labels = {}
    for column, question in config.label_columns.items():
        own = (_heading(column), _heading(question.name))
        labels[column] = (*own, *LABEL_COLUMN) if len(config.questions) == 1 else own
    others = {name: (_heading(name),) for name in EXPORT_COLUMNS}
    if config.question_field:
        others["question"] = (_heading(config.question_field),)
    taken = {heading for headings in labels.values() for heading in headings[:1]}
    return {"image": IMAGE_COLUMN, **labels, **{name: one for name, one in others.items() if one[0] not in taken}}


def _heading(name: str) -> str:
    return name.casefold().replace("_", " ")


def _label(cell: str, control: Control) -> Label:
    # Our own CSV puts a quote before what a spreadsheet would run as a formula.
    cell = cell[1:] if cell.startswith("'") and FORMULA.match(cell[1:]) else cell
    names, whole = class_names(cell), _class(cell, control)
    chosen = [_class(name, control) for name in names]
    if whole and not (control.takes_several and all(chosen)):
        return (whole,)
    if control.question.multiple and not all(chosen) and cell.casefold() == NONE_OF_THESE:
        return ()
    if None in chosen:
        raise Unusable(f"unknown class {names[chosen.index(None)]!r}")
    if not control.allows(label := control.ordered(filter(None, chosen))):
        raise Unusable("several classes, where the project takes one")
    return label


def _class(name: str, control: Control) -> str | None:
    """By its value, in any letter case, or else by its alias or by the name that it had before."""
    if name in control.stored:
        return name
    wanted = _words(name)
    by_value = [value for value in control.stored if _words(value) == wanted]
    by_alias = [value for value, path in control.stored.items() if _words(path[-1]) == wanted]
    matches = by_value or by_alias or [value for value in control.renamed((name,)) if value in control.stored]
    return matches[0] if len(matches) == 1 else None


def _words(name: str) -> list[str]:
    return unicodedata.normalize("NFKC", name).casefold().split()
