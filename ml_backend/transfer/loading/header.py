"""Finding a table's header among its first rows, which may hold titles, or be data from the start."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from aicl.io.tables import plain_heading


class Header(NamedTuple):
    start: int
    """The number of rows above the table."""
    is_there: bool
    evidence: tuple[int, ...]
    """It is highest for the right separator."""


class HeaderFinder:
    def __init__(
        self, usual: Iterable[str], is_class: Callable[[str], bool], names_image: Callable[[str], bool]
    ) -> None:
        """`usual` has the headings that a column of images or labels is expected to have."""
        self._usual, self._is_class, self._names_image = set(map(plain_heading, usual)), is_class, names_image

    def find(self, rows: Sequence[list[str]]) -> Header:
        widths = list(map(_width, rows))
        width, alike = max(Counter(w for w in widths if w > 1).items(), key=lambda one: one[::-1], default=(1, 0))
        above_data = len(list(takewhile(lambda row: not self._is_data(row), rows)))
        fitting = [
            number
            for number, row in enumerate(rows)
            if self._usual_count(row) > 1 or (number < above_data and sum(map(bool, row)) > min(1, width - 1))
        ]
        if not fitting:
            return Header(above_data if above_data < len(rows) else 0, False, (0, alike, width))
        start = max(fitting, key=lambda number: (self._known_count(rows[number]), widths[number] >= width))
        return Header(start, True, (self._known_count(rows[start]) * (widths[start] > 1), alike, width))

    def _is_data(self, row: list[str]) -> bool:
        return not self._usual_count(row) and any(self._names_image(c) and not self._is_class(c) for c in row if c)

    def _usual_count(self, row: list[str]) -> int:
        return len(self._usual.intersection(map(plain_heading, row)))

    def _known_count(self, row: list[str]) -> int:
        """A row of data has one class, and the header of one-hot columns several."""
        classes = {cell for cell in row if cell and self._is_class(cell)}
        return self._usual_count(row) + len(classes) * (len(classes) > 1)


def _width(row: list[str]) -> int:
    """A spreadsheet fills a title's row with empty cells."""
    return max((column + 1 for column, cell in enumerate(row) if cell), default=0)
