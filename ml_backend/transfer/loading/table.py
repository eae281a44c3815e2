"""A label file, understood for one project: what it says of each task, and which rows cannot be used."""

from base64 import b64decode
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aicl.errors import AiclError
from aicl.io.tables import IMAGE_COLUMN, LABEL_COLUMN
from aicl.questions import Label
from ml_backend.label_studio.addresses import without_credentials
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.transfer.loading.classes import UnknownClass, class_readers, is_ticked
from ml_backend.transfer.loading.formats import read_sheets
from ml_backend.transfer.loading.header import HeaderFinder
from ml_backend.transfer.loading.image_columns import ImageColumns
from ml_backend.transfer.loading.label_columns import LabelColumns
from ml_backend.transfer.loading.merging import Entry, Given, merged
from ml_backend.transfer.loading.options import LabelFile
from ml_backend.transfer.loading.origins import Origins
from ml_backend.transfer.loading.sheet import Row, Sheet, Unusable
from ml_backend.transfer.loading.task_matching import TaskFinder, looks_like_an_image

# In a table with a row for every image and class, the column that says whether the image has it.
PRESENCE_COLUMN = ("value", "present", "confidence")
CODES_ADVICE = (
    "Some cells are not classes of the project, and codes are never guessed. Write the classes' names in the file. "
    "Or say what each stands for, as in --map 0={},1={}."
)


class TaskLabels(NamedTuple):
    places: list[str]
    """Of its rows."""
    annotations: list[Given]


class LabelTable:
    def __init__(self, sheet: Sheet, file: LabelFile, config: LabellingConfig, finder: TaskFinder) -> None:
        """Raises AiclError if it is not clear which columns are which."""
        if not sheet.rows:
            raise AiclError(f"{sheet.name} has no rows below its header.")
        self._sheet, self._config, self._finder = sheet, config, finder
        self._origins = origins = Origins(sheet, len(config.controls))
        readers = class_readers(config, file.map, origins.of_annotations)
        self._labels = LabelColumns(sheet, readers, origins, file.label_column)
        self._images = ImageColumns(sheet, config, finder, file.image_column, self._labels.columns | origins.columns)
        self._question = sheet.column(config.question_field) if config.question_field else None
        self._labels.look_at_contents({*self._images.columns, self._question})
        self.left_out: dict[str, list[str]] = {}
        self.fields: dict[int, dict[str, str]] = defaultdict(dict)
        """By task, the cells of the columns that hold neither images nor labels."""
        self._has_unknown_classes = False

    @property
    def has_labels(self) -> bool:
        return bool(self._labels.by_control)

    @property
    def why_no_labels(self) -> str:
        sheet, classes = self._sheet, [name for question in self._config.questions for name in question.classes]
        others = [column for column in range(len(sheet.headings)) if column not in self._images.columns]
        return (
            f"No column of {sheet.name} holds the project's classes, such as {classes[0]!r}"
            f"{f'; it has {sheet.named(others)}' * bool(others)}. Write them in a column with the heading label. "
            f"Or name the column and say what its codes stand for, as in --label-column HEADING --map 0={classes[0]}."
        )

    @property
    def names_tasks(self) -> bool:
        return any(self._finder.knows(naming[0]) for row in self._sheet.rows for naming in self._images.namings(row))

    @property
    def notes(self) -> list[str]:
        """Once the rows have been read."""
        moved = [f"Paths under {a} were matched to the images under {b}." for a, b in self._finder.moved.items()]
        first, *_, last = self._config.questions[0].classes * 2
        advice = [CODES_ADVICE.format(first, last)] * self._has_unknown_classes
        return [*self._images.notes, *self._labels.notes, *moved[:5], *advice]

    def read(self) -> dict[int, TaskLabels]:
        """By task. It also fills `left_out` and `fields`."""
        entries: dict[int, list[Entry]] = defaultdict(list)
        for task_id, entry in self._entries():
            entries[task_id].append(entry)
        given = [entry.labels for rows in entries.values() for entry in rows]
        is_export = self._origins.is_ours or self._origins.of_annotations
        in_rows = [
            control
            for control in self._config.controls
            if control.question.multiple and not is_export and self._labels.names_classes(control)
            if all(len(one.get(control.name, ())) < 2 for one in given)
        ]
        found = {}
        for task_id, rows in entries.items():
            if usable := [row for row in rows if not row.unreadable]:
                places = [row.place for row in usable]
                try:
                    if in_rows and len(usable) < len(rows):
                        raise Unusable("another row for this image has an unknown class")
                    found[task_id] = TaskLabels(places, merged(usable, in_rows, self._origins.of_annotations))
                except Unusable as cause:
                    self.leave_out(cause, places)
        return found

    def leave_out(self, cause: Unusable, places: Sequence[str]) -> None:
        self.left_out.setdefault(str(cause), []).extend(places)

    def _entries(self) -> Iterator[tuple[int, Entry]]:
        rows, origins = self._sheet.rows, self._origins
        all_namings = list(map(self._images.namings, rows))
        self._finder.note_table({name for namings in all_namings for naming in namings for name in naming})
        presence = self._presence_column(all_namings)
        used = {*self._images.columns, *self._labels.columns, *origins.columns, presence}
        field_columns = {n: name for n, name in enumerate(self._sheet.headings) if name and n not in used}
        for row, namings in zip(rows, all_namings, strict=True):
            image = namings[0][0] if namings else ""
            place, entry = f"{row.place}: {without_credentials(image)}".rstrip(": "), None
            try:
                match = self._finder.find(namings, row.cell(self._question), row.cell(origins.task_id))
                self._add_fields(match.task, {name: row.cell(n) for n, name in field_columns.items()})
                origin = origins.of(row)
                if origin.statement is None:
                    raise Unusable("not a person's label")
                entry = Entry(place, image, match.position, row.cell(origins.person), origin.statement, {})
                if presence is not None and not is_ticked(row.cell(presence)):
                    yield match.task, entry
                elif self.has_labels:
                    labels = self._labels_in(row, origin.empty_is_none)
                    yield match.task, entry._replace(labels=labels, ground_truth=origin.ground_truth)
            except Unusable as cause:
                self.leave_out(cause, [place])
                if entry and isinstance(cause, UnknownClass):
                    self._has_unknown_classes = True
                    yield match.task, entry._replace(unreadable=True)

    def _add_fields(self, task_id: int, cells: dict[str, str]) -> None:
        """A field that differs between a task's rows is about the rows, and is left empty."""
        known = self.fields[task_id]
        known |= {name: cell if known.get(name, cell) == cell else "" for name, cell in cells.items() if cell}

    def _presence_column(self, all_namings: list[list[list[str]]]) -> int | None:
        column = self._sheet.column(*PRESENCE_COLUMN)
        if column is None or column in self._labels.columns or len(set(map(str, all_namings))) == len(all_namings):
            return None
        return column if set(map(is_ticked, self._sheet.values(column))) == {True, False} else None

    def _labels_in(self, row: Row, empty_is_none: bool) -> dict[str, Label]:
        labels = {}
        for name, columns in self._labels.by_control.items():
            control = columns.reader.control
            if (label := columns.label(row)) is not None:
                labels[name] = label
            elif empty_is_none and control.question.multiple and not self._origins.is_unanswered(row, control):
                labels[name] = ()
        if not labels:
            raise Unusable("no label")
        return labels


def open_table(file: LabelFile, config: LabellingConfig, finder: TaskFinder) -> LabelTable:
    """Of an Excel file's sheets, the one that was asked for, or else the only one about the project's images."""
    readers = class_readers(config, file.map)
    asked = [option.rpartition("=")[2] for option in (*file.image_column, *file.label_column)]
    usual = [*IMAGE_COLUMN, config.image_field, *LABEL_COLUMN, *config.label_columns, *asked]
    headers = HeaderFinder(
        [*usual, *(control.name for control in config.controls)],
        is_class=lambda cell: any(reader.one_class(cell) for reader in readers),
        names_image=lambda cell: looks_like_an_image(cell) or finder.knows(cell),
    )
    sheets = read_sheets(file.name, b64decode(file.content), config, headers)
    titles = ", ".join(repr(sheet.name) for sheet in sheets)
    if file.sheet:
        sheets = [sheet for sheet in sheets if sheet.name.casefold() == file.sheet.casefold()]
    if not sheets:
        raise AiclError(f"{file.name} has no sheet {file.sheet!r}. It has {titles}.")

    tables, faults = {}, []
    for sheet in sheets:
        try:
            tables[sheet.name] = LabelTable(sheet, file, config, finder)
        except AiclError as fault:
            faults.append((len(sheet.rows), fault))
    if not tables:
        raise max(faults, key=lambda one: one[0])[1]
    if len(tables) > 1:
        tables = {title: table for title, table in tables.items() if table.names_tasks} or tables
        tables = {title: table for title, table in tables.items() if table.has_labels} or tables
    if len(tables) > 1:
        raise AiclError(
            f"Several sheets of {file.name} could hold the labels: {', '.join(map(repr, tables))}. "
            "Save the right one as a file of its own. Or name it with --sheet."
        )
    return tables.popitem()[1]
