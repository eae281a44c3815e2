"""Tables of images and their labels, as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from aicl.errors import AiclError

IMAGE_COLUMN = ("image", "file", "filename", "file name", "path")
LABEL_COLUMN = ("label", "labels", "class")
DOMAIN_FIELDS = ("domain", "hospital", "scanner", "site")
# The characters that may stand between a table's cells.
SEPARATORS = ",;\t"
# The one between several classes in a cell.
LABEL_SEPARATOR = "|"
# The header is looked for within this many first lines.
MOST_TITLE_LINES = 20
# An address can be a whole inline image.
MAX_CELL_LENGTH = 50 * 2**20
IMAGE_FILE = re.compile(r"\.(jpe?g|png|webp|gif|bmp|tiff?|dcm)\s*\Z", re.IGNORECASE)


def read_table(name: str, content: bytes, wanted: Mapping[str, Sequence[str]]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number and cells. `wanted` gives each column's possible headings, in lower case.

    The header is the first line that has the first wanted column and at least one other, whatever separates them.
    """
    try:
        lines = io.StringIO(content.decode("utf-8-sig"), newline="").readlines()
        start, separator, columns = _header(name, lines, wanted)
        csv.field_size_limit(MAX_CELL_LENGTH)
        reader, last = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True), start
        for cells in reader:
            first, last = last + 1, start + reader.line_num
            if last > first and _swallows_rows(lines[first - 1 : last], separator, next(iter(columns.values()))):
                raise AiclError(f"{name}, line {first}: a quotation mark is not closed. Close it, or remove it.")
            values = {key: cells[column].strip() if column < len(cells) else "" for key, column in columns.items()}
            if any(values.values()) and _columns(cells, wanted) != columns:
                yield last, values
    except UnicodeDecodeError:
        raise AiclError(f'{name} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except csv.Error as error:
        raise AiclError(f"{name} is not a CSV file ({error}). Look for a quote that is not closed.") from None


def table_of_records(
    records: Iterable[Mapping[str, object]], wanted: Mapping[str, Sequence[str]]
) -> Iterator[tuple[int, dict[str, str]]]:
    """As `read_table`, for rows that name their own fields."""
    for number, record in enumerate(records, 1):
        cells = ["" if value is None else str(value).strip() for value in record.values()]
        yield number, {key: cells[column] for key, column in _columns(list(record), wanted).items()}


def joined_classes(names: Iterable[str]) -> str:
    """One cell for several classes. A backslash marks a separator or a backslash that is part of a name."""
    return LABEL_SEPARATOR.join(re.sub(r"([|\\])", r"\\\1", name) for name in names)


def class_names(cell: str) -> list[str]:
    names = (re.sub(r"\\([|\\])", r"\1", name) for name in re.findall(r"(?:\\[|\\]|[^|])+", cell))
    return [" ".join(name.split()) for name in names if name.strip()]


def _swallows_rows(lines: list[str], separator: str, image_column: int) -> bool:
    """Whether a row of several lines is a stray quotation mark's doing, and not a cell with line breaks."""
    try:
        list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return any(line.strip() for line in lines[1:])
    # A later stray mark may have closed it.
    rows = (line.split(separator) for line in lines[1:])
    return any(len(row) > max(image_column, 1) and IMAGE_FILE.search(row[image_column]) for row in rows)


def _header(name: str, lines: list[str], wanted: Mapping[str, Sequence[str]]) -> tuple[int, str, dict[str, int]]:
    first, second, *_ = wanted
    for number, line in enumerate(lines[:MOST_TITLE_LINES], 1):
        for separator in SEPARATORS:
            columns = _columns(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []), wanted)
            if first in columns and len(columns) > 1:
                return number, separator, columns
    raise AiclError(f"{name} has no header with the columns {wanted[first][0]} and {wanted[second][0]}.")


def _columns(cells: list[str], wanted: Mapping[str, Sequence[str]]) -> dict[str, int]:
    headings = [" ".join(cell.casefold().replace("_", " ").split()) for cell in cells]
    return {
        key: headings.index(found[0])
        for key, spellings in wanted.items()
        if (found := [spelling for spelling in spellings if spelling in headings])
    }
