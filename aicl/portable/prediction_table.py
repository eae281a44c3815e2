"""A model's predictions as a CSV file."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

from aicl.io.files import name_under
from aicl.io.tables import joined_classes, text_cell
from aicl.portable.tasks import Prediction
from aicl.questions import Question


def write_predictions(
    predictions: Iterable[Prediction], questions: Sequence[Question], folder: Path, file: IO[str]
) -> None:
    """A row at a time. The columns are named as in a project's export."""
    infixes = {question.name: f":{question.name}" * (len(questions) > 1) for question in questions}
    probabilities = [f"probability{infixes[q.name]}:{name}" for q in questions for name in q.classes]
    writer = csv.writer(file)
    writer.writerow(
        ["file_name", *(f"label{infix}" for infix in infixes.values()), "score", "unfamiliar", *probabilities]
    )
    for one in predictions:
        names = [name_under(folder, image) for image in one.task.files]
        texts = [joined_classes(names) if len(names) > 1 else names[0]]
        texts += [joined_classes(one.labels[q.name]) if q.multiple else one.labels[q.name][0] for q in questions]
        chances = (round(chance, 4) for q in questions for chance in one.probabilities[q.name].values())
        writer.writerow([*map(text_cell, texts), round(one.score, 4), str(one.unfamiliar).lower(), *chances])
