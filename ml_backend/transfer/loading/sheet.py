"""What a label file of any kind is first turned into: headings, and rows of text."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from aicl.errors import AiclError
from aicl.io.tables import FORMULA, plain_heading
from ml_backend.label_studio.annotations import Statement

# In one file, empty ones included.
MAX_CELLS = 20_000_000
# Columns in a message.
MOST_NAMED = 20


class Unusable(Exception):
    """Why a row is not loaded."""


class Origin(NamedTuple):
    """How a row's label came about."""

    statement: Statement | None
    """None if no person gave it."""
    empty_is_none: bool = False
    """An empty cell of a multi-label control means "none of these"."""
    ground_truth: bool = False


class Row(NamedTuple):
    place: str
    """Such as "line 7"."""
    cells: list[str]
    origin: Origin | None = None
    """Where the file says so outside the cells."""

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


@dataclass(frozen=True)
class Sheet:
    name: str
    headings: list[str]
    rows: list[Row]
    answers: frozenset[str] | None = None
    """For whole tasks: the headings that come from their annotations."""
    has_header: bool = True
    """Otherwise its columns go by their numbers."""

    @cached_property
    def plain_headings(self) -> list[str]:
        return list(map(plain_heading, self.headings))

    def column(self, *headings: str) -> int | None:
        """The first of those that it has, in any letter case."""
        for heading in headings:
            if heading in self.headings:
                return self.headings.index(heading)
            if plain_heading(heading) in self.plain_headings:
                return self.plain_headings.index(plain_heading(heading))
        return None

    def asked_column(self, heading: str) -> int:
        if (column := self.column(heading)) is None:
            raise AiclError(f"{self.name} has no column {heading!r}. It has {self.named(range(len(self.headings)))}.")
        return column

    def values(self, column: int) -> list[str]:
        """Without the empty ones."""
        return [cell for row in self.rows if (cell := row.cell(column))]

    def named(self, columns: Iterable[int]) -> str:
        """For a message."""
        *first, last = [repr(self.headings[column][:50]) for column in columns] or ["none"]
        names = [*first[:MOST_NAMED], "others" if len(first) > MOST_NAMED else last]
        return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def sheet_of_records(name: str, unit: str, records: Sequence[Mapping[str, object]]) -> Sheet:
    """For rows that name their own fields. They are counted in `unit`s."""
    headings = list(dict.fromkeys(heading for record in records for heading in record))
    check_cell_count(name, len(headings) * len(records))
    rows = [
        Row(f"{unit} {number}", [as_text(record.get(heading)) for heading in headings])
        for number, record in enumerate(records, 1)
    ]
    return Sheet(name, list(map(as_text, headings)), rows)


def check_cell_count(name: str, count: int) -> None:
    if count > MAX_CELLS:
        raise AiclError(f"{name} has more than {MAX_CELLS:,} cells. Split it, or remove columns that are not needed.")


def as_text(value: object) -> str:
    if isinstance(value, str):
        # Our own CSV puts a quote before what a spreadsheet would run as a formula.
        return (value[1:] if value.startswith("'") and FORMULA.match(value[1:]) else value).strip()
    if isinstance(value, float):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)


def parsed(cell: str) -> Any:
    """The list or object that a cell holds as JSON, or else its text."""
    try:
        return json.loads(cell) if cell.startswith(("[", "{")) else cell
    except ValueError, RecursionError:
        return cell
