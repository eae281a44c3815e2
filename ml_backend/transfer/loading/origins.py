"""What a table's own columns say of where each label came from."""

from aicl.errors import AiclError
from aicl.io.tables import class_names
from ml_backend.label_studio.annotations import GridNote, Source, Statement
from ml_backend.label_studio.controls import Control
from ml_backend.transfer.loading.classes import is_ticked
from ml_backend.transfer.loading.sheet import Origin, Row, Sheet, Unusable

# The columns of each kind of export that hold neither a label nor a task's own field.
OUR_COLUMNS = ("task_id", "score", "source", "certified", "model_version", "disputed", "image_changed", "in_grid")
LABEL_STUDIO_COLUMNS = ("id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time")
PERSON_COLUMN = ("annotator", "rater", "reader", "labeler", "labeller", "grader", "expert", "reviewer", "user")


class Origins:
    """A table that is not an export holds experts' labels."""

    def __init__(self, sheet: Sheet, control_count: int) -> None:
        self._column = {name: sheet.column(name) for name in (*OUR_COLUMNS, *LABEL_STUDIO_COLUMNS, "unanswered")}
        has = {name for name, column in self._column.items() if column is not None}
        self.of_annotations = sheet.answers is not None or {"annotation_id", "annotator"} <= has
        """Each row is one annotation in Label Studio."""
        self.is_ours = not self.of_annotations and {"task_id", "score", "source"} <= has
        own = LABEL_STUDIO_COLUMNS if self.of_annotations else (*OUR_COLUMNS, "unanswered") if self.is_ours else ()
        self.columns = {column for name in own if (column := self._column[name]) is not None}
        self.task_id = self._column["id" if self.of_annotations else "task_id"]
        people = (n for n, heading in enumerate(sheet.plain_headings) if heading.partition(" ")[0] in PERSON_COLUMN)
        self.person = next(people, None)
        self._lists_unanswered = control_count == 1 or "unanswered" in has
        has_probabilities = any(heading.startswith("probability:") for heading in sheet.plain_headings)
        if has_probabilities and "score" in has and "source" not in has:
            raise AiclError(f"{sheet.name} holds a model's predictions, and only people's labels are loaded.")

    def of(self, row: Row) -> Origin:
        if row.origin:
            return row.origin
        if self.of_annotations:
            return Origin(Statement() if self._cell(row, "annotation_id") else None, empty_is_none=True)
        source = self._cell(row, "source").casefold()
        if source in (Source.MODEL, Source.BULK, Source.NONE):
            return Origin(None)
        disputed, changed, in_grid = (is_ticked(self._cell(row, n)) for n in ("disputed", "image_changed", "in_grid"))
        try:
            statement = Statement(
                source=Source.REVIEWED if source == Source.REVIEWED else Source.EXPERT,
                agreement=float((self._cell(row, "score") or "0.5").replace(",", ".")) if disputed else 1,
                image_changed=bool(changed),
                # An export does not say that the reviewer changed the suggestion, so it counts as only confirmed.
                grid=GridNote(passive=source == Source.REVIEWED) if in_grid else None,
            )
        except ValueError:
            raise Unusable("disputed, with a score that is not a share") from None
        exported = self.is_ours and source in (Source.EXPERT, Source.REVIEWED)
        return Origin(statement, empty_is_none=exported and self._lists_unanswered)

    def is_unanswered(self, row: Row, control: Control) -> bool:
        return self.is_ours and control.name in class_names(self._cell(row, "unanswered"))

    def _cell(self, row: Row, name: str) -> str:
        return row.cell(self._column[name])
