"""Which of a sheet's columns name the images."""

from collections.abc import Collection, Sequence

from aicl.errors import AiclError
from aicl.io.tables import IMAGE_COLUMN, class_names
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.transfer.loading.sheet import Row, Sheet, as_text, parsed
from ml_backend.transfer.loading.task_matching import TaskFinder, could_be_one_image, looks_like_an_image

ADVICE = "Give the right one the heading image. Or name it with --image-column."


class ImageColumns:
    """Those that were asked for, or else those with the usual headings, or else the one that holds tasks' names."""

    def __init__(
        self, sheet: Sheet, config: LabellingConfig, finder: TaskFinder, asked: Sequence[str], taken: Collection[int]
    ) -> None:
        """`taken` columns are known to hold something else."""
        self._sheet, self._config, self._finder = sheet, config, finder
        self.notes: list[str] = []
        self._has_task_fields = not asked and any(map(self._addresses, sheet.rows[:100]))
        """The sheet has the fields that the config's Image tags read, as Label Studio's exports do."""
        self._groups = [list(map(sheet.asked_column, asked))] if asked else []
        if not asked:
            usual = dict.fromkeys(map(sheet.column, (config.image_field, *IMAGE_COLUMN)))
            self._groups = [[column] for column in usual if column is not None and column not in taken]
        if not (self._groups or self._has_task_fields):
            self._groups = self._by_contents([n for n in range(len(sheet.headings)) if n not in taken])
            self.notes.append(f"The images' names were read from {sheet.named(self.columns)}.")

    @property
    def columns(self) -> list[int]:
        return [column for group in self._groups for column in group]

    def namings(self, row: Row) -> list[list[str]]:
        """Each way in which the row names its task's images."""
        found = [self._addresses(row)] if self._has_task_fields else []
        found += [[name for column in group for name in self._names(row.cell(column))] for group in self._groups]
        return [naming for number, naming in enumerate(found) if naming and naming not in found[:number]]

    def _addresses(self, row: Row) -> list[str]:
        data = {heading: parsed(cell) for heading, cell in zip(self._sheet.headings, row.cells, strict=False)}
        found = filter(None, self._config.image_addresses(data))
        return [name for address in found for name in self._names(address)]

    def _names(self, cell: str) -> list[str]:
        if isinstance(listed := parsed(cell), list):
            return [name for name in map(as_text, listed) if name]
        return class_names(cell) if "|" in cell and not self._finder.knows(cell) else [cell] * bool(cell)

    def _by_contents(self, columns: list[int]) -> list[list[int]]:
        sheet, finder = self._sheet, self._finder
        names = {n: {name for cell in set(sheet.values(n)) for name in self._names(cell)} for n in columns}
        # Row numbers can look like the names of files such as 1.jpg, so names with an extension come first.
        files = [n for n in columns if 2 * sum(map(looks_like_an_image, names[n])) > len(names[n])]
        known = {n: sum(map(finder.knows, names[n])) for n in files or columns}
        if files and not any(known.values()):
            known = {n: sum(finder.knows(name) for name in names[n] if not name.isdecimal()) for n in columns}
        fitting = [n for n, count in known.items() if count and 2 * count >= max(known.values())]
        if not fitting:
            example = f", such as {finder.example!r}" * bool(finder.example)
            raise AiclError(
                f"No column of {sheet.name} holds the names of the project's images{example}. "
                f"Its columns are {sheet.named(range(len(sheet.headings)))}."
            )
        if len(fitting) == 1 or len(fitting) <= finder.most_images:
            return [fitting]
        if all(could_be_one_image(row.cell(fitting[0]), row.cell(n)) for row in sheet.rows for n in fitting):
            return [[column] for column in fitting]
        raise AiclError(f"Several columns of {sheet.name} could name the images: {sheet.named(fitting)}. {ADVICE}")
