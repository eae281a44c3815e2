"""Tables of images and their labels, as people and spreadsheets save them."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence

from aicl.errors import AiclError

IMAGE_COLUMN = ("image", "file", "filename", "file name", "path")
LABEL_COLUMN = ("label", "labels", "class")
DOMAIN_FIELDS = ("domain", "hospital", "scanner", "site")
SEPARATORS, LABEL_SEPARATOR, MOST_TITLE_LINES = ",;\t", "|", 20


def read_table(name: str, content: bytes, wanted: Mapping[str, Sequence[str]]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number and cells. `wanted` gives each column's possible headings, in lower case.

    The header is the first line that has the first wanted column and at least one other, whatever separates them.
    """
    try:
        lines = io.StringIO(content.decode("utf-8-sig"), newline="").readlines()
        start, separator, columns = _header(name, lines, wanted)
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        for cells in reader:
            values = {key: cells[column].strip() if column < len(cells) else "" for key, column in columns.items()}
            if any(values.values()) and _columns(cells, wanted) != columns:
                yield start + reader.line_num, values
    except UnicodeDecodeError:
        raise AiclError(f'{name} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except csv.Error as error:
        raise AiclError(f"{name} is not a CSV file ({error}). Look for a quote that is not closed.") from None


def class_names(cell: str) -> list[str]:
    return [" ".join(name.split()) for name in cell.split(LABEL_SEPARATOR) if name.strip()]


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
