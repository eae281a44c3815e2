"""Reading each kind of label file into sheets."""

import io
import json
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any
from zipfile import ZipFile

lazy from openpyxl import load_workbook
lazy from pyarrow.parquet import ParquetFile

from aicl.errors import AiclError
from aicl.io.files import suffix
from aicl.io.tables import MOST_TITLE_LINES, SEPARATORS, CsvText
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.transfer.loading.header import Header, HeaderFinder
from ml_backend.transfer.loading.sheet import Row, Sheet, as_text, check_cell_count, sheet_of_records
from ml_backend.transfer.loading.whole_tasks import sheet_of_tasks

# Of an Excel or Parquet file.
MAX_UNPACKED_BYTES = 300 * 2**20
NOT_READ = {
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), 'Save it as .xlsx, or as "CSV UTF-8".'),
    ".zip": "Class folders do not say whose each label is. Load a table, or an export as CSV.",
}


def read_sheets(name: str, content: bytes, config: LabellingConfig, headers: HeaderFinder) -> list[Sheet]:
    """Only an Excel file has several."""
    kind = suffix(name)
    if kind in NOT_READ:
        raise AiclError(f"{name} is of a kind that cannot be loaded. {NOT_READ[kind]}")
    if kind in (".xlsx", ".xlsm"):
        with _explained_faults(name):
            grids = dict(_excel_grids(name, content))
        return [_sheet_of_grid(title, grid, headers) for title, grid in grids.items()]
    if kind == ".parquet":
        with _explained_faults(name):
            return [sheet_of_records(name, "line", _parquet_records(name, content))]
    if kind in (".json", ".jsonl", ".ndjson"):
        return [_json_sheet(name, content, config)]
    text = CsvText(name, content)
    found = {separator: headers.find(text.first_lines(separator)) for separator in SEPARATORS}
    separator = max(found, key=lambda separator: found[separator].evidence)
    return [_sheet(name, "line", found[separator], text.rows(separator, found[separator].start))]


def _sheet_of_grid(title: str, grid: list[list[str]], headers: HeaderFinder) -> Sheet:
    header = headers.find(grid[:MOST_TITLE_LINES])
    return _sheet(title, "row", header, enumerate(grid[header.start :], header.start + 1))


def _sheet(name: str, unit: str, header: Header, numbered: Iterable[tuple[int, list[str]]]) -> Sheet:
    """`numbered` starts with the header, if there is one. Tables that were joined may repeat it."""
    rows = [Row(f"{unit} {number}", list(map(as_text, cells))) for number, cells in numbered if any(cells)]
    headings = rows[0].cells if header.is_there else []
    width = max((len(row.cells) for row in rows), default=0)
    check_cell_count(name, width * len(rows))
    named = [*headings, *[""] * width][:width] if headings else [str(column + 1) for column in range(width)]
    return Sheet(name, named, [row for row in rows if row.cells != headings], has_header=header.is_there)


def _excel_grids(name: str, content: bytes) -> Iterator[tuple[str, list[list[str]]]]:
    """Each visible sheet's title and cells. A formula gives the value that was saved with it."""

    _check_unpacked_size(name, sum(part.file_size for part in ZipFile(io.BytesIO(content)).infolist()))
    cell_count = 0
    # It warns of styles and other features that it does not read.
    warnings.filterwarnings("ignore", module="openpyxl")
    with closing(load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as workbook:
        sheet: Any
        for sheet in (sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"):
            # Some programs save a wrong size.
            sheet.reset_dimensions()
            grid = []
            for values in sheet.values:
                check_cell_count(name, cell_count := cell_count + len(values) + 1)
                grid.append(list(map(as_text, values)))
            yield sheet.title, grid


def _parquet_records(name: str, content: bytes) -> list[dict[str, object]]:

    file = ParquetFile(io.BytesIO(content))
    check_cell_count(name, file.metadata.num_rows * file.metadata.num_columns)
    _check_unpacked_size(name, sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)))
    return file.read().to_pylist()


def _json_sheet(name: str, content: bytes, config: LabellingConfig) -> Sheet:
    """A list of whole tasks or of rows, one of those on each line, or an object from images to their labels."""
    is_lines = suffix(name) != ".json" and not content.lstrip().startswith(b"[")
    with _explained_faults(name):
        found = [json.loads(line) for line in content.splitlines() if line.strip()] if is_lines else json.loads(content)
    if isinstance(found, dict):
        found = [found] if "data" in found else [{"image": image, "label": label} for image, label in found.items()]
    if not (isinstance(found, list) and all(isinstance(record, dict) for record in found)):
        raise AiclError(f"{name} is not a list of tasks, or of objects that each have an image and its label.")
    if found and all(isinstance(record.get("data"), dict) and "task_id" not in record for record in found):
        return sheet_of_tasks(name, found, config)
    return sheet_of_records(name, "line" if is_lines else "entry", found)


def _check_unpacked_size(name: str, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise AiclError(f"{name} holds more than {MAX_UNPACKED_BYTES >> 20} MB once it is unpacked. Split it.")


@contextmanager
def _explained_faults(name: str) -> Iterator[None]:
    """The libraries raise errors of many kinds for a damaged file."""
    try:
        yield
    except AiclError:
        raise
    except Exception as error:
        raise AiclError(f"{name} is not a table of the kind that its name says ({error}).") from None
