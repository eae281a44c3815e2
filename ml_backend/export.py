"""A project's labels, people's and ours, as CSV."""

import csv
import io
import re
from collections.abc import Iterator

from ml_backend.label_studio.annotations import Source
from ml_backend.services import Setup
from ml_backend.store import Store

ROWS_PER_PIECE = 1000
LABEL_SEPARATOR = "|"
# A lone sign and a plain number are safe, and are common names for classes.
FORMULA = re.compile(r"(?![+-][\d.]*\Z)\s*[=+\-@]|[\t\r]")


def csv_pieces(store: Store, setup: Setup) -> Iterator[str]:
    """One row for each task. With several controls, each has a column, `label:NAME`."""
    names = [question.name for question in setup.config.questions]
    asked = ["question"] if setup.config.question_field else []
    text = io.StringIO()
    writer = csv.writer(text)
    label_columns = ["label"] if len(names) == 1 else [f"label:{name}" for name in names]
    writer.writerow(["task_id", "image", *asked, *label_columns, "score", "source"])
    for number, task in enumerate(store.tasks.stream(setup.project.id), 1):
        labels = task.labels or task.predicted
        score = 1 if task.labels else task.score if labels else ""
        source = task.source if task.labels else Source.MODEL if labels else Source.NONE
        cells = [task.address, *[task.text] * len(asked), *(LABEL_SEPARATOR.join(labels.get(n, ())) for n in names)]
        writer.writerow([task.id, *map(_inert, cells), score, source])
        if number % ROWS_PER_PIECE == 0:
            yield text.getvalue()
            text.seek(0)
            text.truncate()
    yield text.getvalue()


def _inert(cell: str) -> str:
    """So that no spreadsheet runs it as a formula."""
    return f"'{cell}" if FORMULA.match(cell) else cell
