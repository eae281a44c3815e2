"""Tables of images and their labels, as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from aicl.errors import AiclError
from aicl.io.files import has_image_suffix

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
# A lone sign and a plain number are safe, and are common names for classes.
FORMULA = re.compile(r"(?![+-][\d.]*\Z)\s*[=+\-@]|[\t\r]")


def read_table(name: str, content: bytes, wanted: Mapping[str, Sequence[str]]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number and cells. `wanted` gives each column's possible headings, in lower case.

    The header is the first line that has the first wanted column and another, if there is one, whatever separates them.
    """
    text = CsvText(name, content)
    start, separator, columns = _header(text, wanted)
    for line, cells in text.rows(separator, start + 1):
        values = {key: cells[column] if column < len(cells) else "" for key, column in columns.items()}
        if any(values.values()) and _columns(cells, wanted) != columns:
            yield line, values


class CsvText:
    """A file whose separator and header are not known yet."""

    def __init__(self, name: str, content: bytes) -> None:
        self.name = name
        csv.field_size_limit(MAX_CELL_LENGTH)
        with self._explained_faults():
            self._lines = io.StringIO(content.decode("utf-8-sig"), newline="").readlines()

    def first_lines(self, separator: str) -> list[list[str]]:
        """Each is read alone, since a title may hold a stray quotation mark."""
        with self._explained_faults():
            return [next(_cells([line], separator), []) for line in self._lines[:MOST_TITLE_LINES]]

    def rows(self, separator: str, skipped_lines: int) -> Iterator[tuple[int, list[str]]]:
        """Each one's line number and cells."""
        reader = csv.reader(self._lines[skipped_lines:], delimiter=separator, skipinitialspace=True)
        last = skipped_lines
        with self._explained_faults():
            for cells in reader:
                first, last = last + 1, skipped_lines + reader.line_num
                if last > first and _swallows_rows(self._lines[first - 1 : last], separator):
                    raise AiclError(
                        f"{self.name}, line {first}: a quotation mark is not closed. Close it, or remove it."
                    )
                yield last, [cell.strip() for cell in cells]

    @contextmanager
    def _explained_faults(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError:
            raise AiclError(f'{self.name} is not UTF-8 text. Save it as "CSV UTF-8".') from None
        except csv.Error as error:
            raise AiclError(f"{self.name} is not a CSV file ({error}). Look for a quote that is not closed.") from None


def plain_heading(heading: str) -> str:
    """As headings are compared."""
    return " ".join(heading.casefold().replace("_", " ").split())


def joined_classes(names: Iterable[str]) -> str:
    """One cell for several classes. A backslash marks a separator or a backslash that is part of a name."""
    return LABEL_SEPARATOR.join(re.sub(r"([|\\])", r"\\\1", name) for name in names)


def text_cell(text: str) -> str:
    """Such that no spreadsheet runs it as a formula."""
    return f"'{text}" if FORMULA.match(text) else text


def class_names(cell: str) -> list[str]:
    names = (re.sub(r"\\([|\\])", r"\1", name) for name in re.findall(r"(?:\\[|\\]|[^|])+", cell))
    return [" ".join(name.split()) for name in names if name.strip()]


def _cells(lines: list[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    return ([cell.strip() for cell in row] for row in rows)


def _swallows_rows(lines: list[str], separator: str) -> bool:
    """Whether a row of several lines is a stray quotation mark's doing, and not a cell with line breaks."""
    try:
        list(_cells(lines, separator, strict=True))
    except csv.Error:
        return any(line.strip() for line in lines[1:])
    # A later stray mark may have closed it. Then a later line names an image in the same column as the first.
    first, *later = ([cell.strip() for cell in line.split(separator)] for line in lines)
    columns = [column for column, cell in enumerate(first) if has_image_suffix(cell)]
    return any(len(row) > max(column, 1) and has_image_suffix(row[column]) for row in later for column in columns)


def _header(text: CsvText, wanted: Mapping[str, Sequence[str]]) -> tuple[int, str, dict[str, int]]:
    first, *others = wanted
    found = [
        (number, separator, columns)
        for separator in SEPARATORS
        for number, cells in enumerate(text.first_lines(separator))
        if first in (columns := _columns(cells, wanted)) and len(columns) > bool(others)
    ]
    if not found:
        headings = " and ".join(wanted[key][0] for key in [first, *others[:1]])
        raise AiclError(f"{text.name} has no header with the column{'s' * bool(others)} {headings}.")
    return min(found, key=lambda one: one[0])


def _columns(cells: list[str], wanted: Mapping[str, Sequence[str]]) -> dict[str, int]:
    headings = list(map(plain_heading, cells))
    return {
        key: headings.index(found[0])
        for key, spellings in wanted.items()
        if (found := [spelling for spelling in spellings if spelling in headings])
    }
