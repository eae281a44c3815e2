"""Writing rows to a file. No format holds more than a batch of them in memory."""

import csv
import io
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import batched
from typing import IO, Any

lazy import pyarrow as pa
lazy from pyarrow.parquet import ParquetWriter

from aicl.io.tables import joined_classes, text_cell
from aicl.questions import Label
from ml_backend.label_studio.annotations import Source
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.controls import Control
from ml_backend.label_studio.replies import Json
from ml_backend.transfer.export_rows import ExportRow
from ml_backend.transfer.file_names import FILE_NAME_FIELD, file_name_cell

# Held in memory while a Parquet file is written.
ROWS_PER_BATCH = 5000

Writer = Callable[[Iterable[ExportRow], LabellingConfig, IO[bytes]], None]


def write_csv(rows: Iterable[ExportRow], config: LabellingConfig, file: IO[bytes]) -> None:
    # Without the byte-order mark, Excel reads the file in the local code page.
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace", newline="")
    # The cells are made while Label Studio lists the next page.
    cells = ({name: _cell(value) for name, value in _record(row, config).items()} for row in rows)
    with _spooled(cells, config) as (kinds, records):
        writer = csv.writer(text)
        writer.writerow(map(_cell, kinds))
        writer.writerows(map(record.get, kinds) for record in records)
    text.detach()


def write_json_lines(rows: Iterable[ExportRow], config: LabellingConfig, file: IO[bytes]) -> None:
    file.writelines(f"{json.dumps(_record(row, config))}\n".encode() for row in rows)


def write_parquet(rows: Iterable[ExportRow], config: LabellingConfig, file: IO[bytes]) -> None:
    """A data field whose values are not all of one plain kind is written as text."""

    plain = {
        frozenset({bool}): pa.bool_(),
        frozenset({int}): pa.int64(),
        frozenset({float}): pa.float64(),
        frozenset({int, float}): pa.float64(),
    }
    with _spooled((_record(row, config) for row in rows), config) as (kinds, records):
        types = {name: plain.get(frozenset(found - {type(None)})) for name, found in kinds.items()}
        schema = pa.schema([(name, kind or pa.string()) for name, kind in types.items()])
        with ParquetWriter(file, schema) as writer:
            for batch in batched(records, ROWS_PER_BATCH, strict=False):
                columns = {
                    name: [r.get(name) if kind else _text(r.get(name)) for r in batch] for name, kind in types.items()
                }
                writer.write_table(pa.table(columns, schema))


def write_label_studio_json(rows: Iterable[ExportRow], config: LabellingConfig, file: IO[bytes]) -> None:
    """Tasks to import: people's annotations with all their controls, and our labels as predictions."""
    file.write(b"[")
    for number, row in enumerate(rows):
        facts = ("task_id", "source", "certified", "disputed", "image_changed", "in_grid")
        task: Json = {"data": row.data, "meta": {name: getattr(row, name) for name in facts}}
        task["meta"] |= {FILE_NAME_FIELD: _file_name(row, config), **row.probabilities}
        ours = {"result": config.result(row.labels)}
        if row.model_version:
            task["predictions"] = [ours | {"score": row.score, "model_version": row.model_version}]
        # Label Studio takes an imported annotation for ground truth unless it says otherwise.
        accepted = [ours | {"ground_truth": False}] if row.source is Source.BULK else []
        if annotations := [*row.annotations, *accepted]:
            task["annotations"] = annotations
        file.write(f"{',' * bool(number)}\n{json.dumps(task)}".encode())
    file.write(b"\n]\n")


WRITERS: dict[str, Writer] = {
    "csv": write_csv,
    "jsonl": write_json_lines,
    "parquet": write_parquet,
    "json": write_label_studio_json,
}


def _record(row: ExportRow, config: LabellingConfig) -> Json:
    """A data field that has the name of one of our columns gets `data:` in front."""
    columns = zip(config.label_columns, config.controls, strict=True)
    labels = {column: _label_cell(control, row.labels.get(control.name)) for column, control in columns}
    record: Json = {"task_id": row.task_id, "image": row.image, FILE_NAME_FIELD: _file_name(row, config), **labels}
    record |= {"score": row.score, "source": row.source, "certified": row.certified, "model_version": row.model_version}
    record |= {"disputed": row.disputed, "image_changed": row.image_changed, "in_grid": row.in_grid}
    if len(config.controls) > 1:
        # In a CSV file, an empty cell alone would not tell "none of these" from no answer.
        record["unanswered"] = joined_classes(c.name for c in config.controls if c.name not in row.labels)
    record |= row.probabilities
    repeated = [(FILE_NAME_FIELD, record[FILE_NAME_FIELD])]
    # The image column stands for the field only where that holds the task's one address and nothing else.
    if len(config.slots) == 1:
        repeated += [(config.image_field, row.image), (config.image_field, None)]
    data = {name: value for name, value in row.data.items() if (name, value) not in repeated}
    return record | {
        f"data:{name}" if name in record or name.startswith("data:") else name: data[name] for name in data
    }


def _file_name(row: ExportRow, config: LabellingConfig) -> str:
    return file_name_cell(row.data, config.image_addresses(row.data))


def _label_cell(control: Control, label: Label | None) -> str | None:
    if label is None:
        return None
    return label[0] if len(label) == 1 and not control.takes_several else joined_classes(label)


@contextmanager
def _spooled(records: Iterable[Json], config: LabellingConfig) -> Iterator[tuple[dict[str, set[type]], Iterator[Json]]]:
    """The kinds of value in each column, which only the last row settles, and then the records."""
    empty = _record(ExportRow(0, "", {}, score=0.0), config)
    kinds = {name: {type(value)} for name, value in empty.items()}
    with tempfile.TemporaryFile("w+") as spool:
        for record in records:
            for name, value in record.items():
                too_long = isinstance(value, int) and abs(value) >= 2**53
                kinds.setdefault(name, set()).add(str if too_long else type(value))
            print(json.dumps(record), file=spool)
        spool.seek(0)
        yield kinds, map(json.loads, spool)


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _cell(value: Any) -> str:
    """The usual kinds of value are spelt here as JSON does, which is several times as fast."""
    match value:
        case str():
            return text_cell(value)
        case bool():
            return "true" if value else "false"
        case int():
            return str(value)
    return _text(value) or ""
