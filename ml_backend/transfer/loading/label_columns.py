"""Which of a sheet's columns hold each control's labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from aicl.errors import AiclError
from aicl.io.tables import LABEL_COLUMN
from aicl.questions import Label
from ml_backend.label_studio.controls import Control
from ml_backend.transfer.loading.classes import ClassReader, is_ticked
from ml_backend.transfer.loading.origins import Origins
from ml_backend.transfer.loading.sheet import Row, Sheet, Unusable

# A column with such a heading is taken for people's labels only when it is asked for.
OF_A_MODEL = re.compile(r"\b(pred|predict\w*|model|guess\w*|suggest\w*|pseudo\w*|auto)\b")


class ClassColumns(NamedTuple):
    """Their cells name classes."""

    reader: ClassReader
    columns: Sequence[int]

    def label(self, row: Row) -> Label | None:
        """None if the cells are empty."""
        labels = [self.reader.label(cell) for cell in map(row.cell, self.columns) if cell]
        return self.reader.allowed([name for label in labels for name in label]) if labels else None


class OneHotColumns(NamedTuple):
    """A column for each class, which says yes or no."""

    reader: ClassReader
    columns: Mapping[int, str]

    def label(self, row: Row) -> Label | None:
        ticks = {column: is_ticked(row.cell(column)) for column in self.columns}
        for column in (column for column, tick in ticks.items() if tick is None):
            raise Unusable(f"the cell for {self.columns[column]!r} is neither 1 nor 0")
        chosen = [self.columns[column] for column, tick in ticks.items() if tick]
        says_none = self.reader.control.question.multiple and any(map(row.cell, self.columns))
        return self.reader.allowed(chosen) if chosen or says_none else None


class LabelColumns:
    """Those that were asked for, then those with the usual headings or one-hot ones, or else by their contents."""

    def __init__(self, sheet: Sheet, readers: Sequence[ClassReader], origins: Origins, asked: Sequence[str]) -> None:
        self._sheet, self._readers, self._origins = sheet, {one.control.name: one for one in readers}, origins
        self.notes: list[str] = []
        self.by_control: dict[str, ClassColumns | OneHotColumns] = dict(self._asked_for(asked))
        self._free = [
            column
            for column, heading in enumerate(sheet.headings)
            if column not in origins.columns and (sheet.answers is None or heading in sheet.answers)
        ]
        for find in (self._by_heading, self._one_hot):
            for name, reader in self._readers.items():
                if name not in self.by_control and (found := find(reader)):
                    self.by_control[name] = found

    @property
    def columns(self) -> set[int]:
        return {column for found in self.by_control.values() for column in found.columns}

    def names_classes(self, control: Control) -> bool:
        return isinstance(self.by_control.get(control.name), ClassColumns)

    def look_at_contents(self, taken: Collection[int | None]) -> None:
        """Unless headings have told. A column fits a control if most of its cells are that control's classes."""
        sheet = self._sheet
        columns = [n for n in self._free if n not in taken and not OF_A_MODEL.search(sheet.plain_headings[n])]
        cells = {column: Counter(sheet.values(column)) for column in ([] if self.by_control else columns)}
        fitting = {
            name: [n for n, seen in cells.items() if 2 * sum(seen[c] for c in seen if one.is_label(c)) > seen.total()]
            for name, one in self._readers.items()
        }
        uses = Counter(column for found in fitting.values() for column in found)
        for name, found in fitting.items():
            if len(found) > 1 or any(uses[column] > 1 for column in found):
                option = f'"{name}=HEADING"' if len(fitting) > 1 else "HEADING"
                raise AiclError(
                    f"It is not clear which column of {sheet.name} holds the labels for {name}; it could be "
                    f"{sheet.named(found)}. Give the right one the heading {name}. Or add --label-column {option}."
                )
            if found:
                self.by_control[name] = ClassColumns(self._readers[name], found)
                self.notes.append(
                    f"The labels{f' for {name}' * (len(fitting) > 1)} were read from {sheet.named(found)}."
                )

    def _asked_for(self, asked: Sequence[str]) -> dict[str, ClassColumns]:
        columns = defaultdict(list)
        for option in asked:
            name, _, heading = option.partition("=")
            if not (heading and name in self._readers):
                if len(self._readers) > 1 and option not in self._readers:
                    raise AiclError(
                        f"Say which control the column is for, as --label-column CONTROL=HEADING. "
                        f"The controls are {', '.join(self._readers)}."
                    )
                name, heading = option if option in self._readers else next(iter(self._readers)), option
            columns[name].append(self._sheet.asked_column(heading))
        return {name: ClassColumns(self._readers[name], found) for name, found in columns.items()}

    def _by_heading(self, reader: ClassReader) -> ClassColumns | None:
        name, usual = reader.control.name, LABEL_COLUMN if len(self._readers) == 1 else ()
        # In an export, a task's own field may have one of the other headings.
        headings = (name, *usual) if self._origins.of_annotations else (f"label:{name}", *usual[:1], name, *usual)
        found = (column for column in map(self._sheet.column, headings) if column in self._free)
        column = next((column for column in found if column not in self.columns), None)
        return None if column is None else ClassColumns(reader, [column])

    def _one_hot(self, reader: ClassReader) -> OneHotColumns | None:
        sheet, control = self._sheet, reader.control
        if self._origins.of_annotations or self._origins.is_ours:
            return None
        free = [column for column in self._free if column not in self.columns and sheet.has_header]
        classes = {column: name for column in free if (name := self._class_in(sheet.headings[column], reader))}
        if len(classes) < min(2, len(control.stored)) or not any(map(self._holds_ticks, classes)):
            return None
        if control.question.multiple and (missing := control.ordered(control.stored.keys() - classes.values())):
            lacking = f"{sheet.name} has no column for {', '.join(missing)}"
            if strays := [n for n in free if not self._is_any_class(n) and self._holds_ticks(n)]:
                raise AiclError(
                    f"{lacking}, and has others that are not classes: {sheet.named(strays)}. Rename or remove those. "
                    "Or say which class a heading stands for with --map HEADING=CLASS."
                )
            self.notes.append(f"{lacking}, so its labels say that no image has that.")
        return OneHotColumns(reader, classes)

    def _class_in(self, heading: str, reader: ClassReader) -> str | None:
        """A heading such as label_forest names a class. One with no such start must be of one control alone."""
        starts = (reader.control.name, *(LABEL_COLUMN if len(self._readers) == 1 else ()))
        if start := re.match(rf"(?i)(?:{'|'.join(map(re.escape, starts))})[\s_:.=-]+(.+)", heading):
            return reader.one_class(heading) or reader.one_class(start[1])
        is_shared = any(other.one_class(heading) for other in self._readers.values() if other is not reader)
        return None if is_shared else reader.one_class(heading) or reader.one_class(heading.replace("_", " "))

    def _is_any_class(self, column: int) -> bool:
        return any(self._class_in(self._sheet.headings[column], reader) for reader in self._readers.values())

    def _holds_ticks(self, column: int) -> bool:
        ticks = list(map(is_ticked, self._sheet.values(column)))
        return 2 * ticks.count(None) < len(ticks)
