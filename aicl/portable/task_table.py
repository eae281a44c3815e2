"""New tasks from a table, for a model that takes several images or a question."""

from pathlib import Path

from aicl.errors import AiclError
from aicl.io.tables import LABEL_SEPARATOR, plain_heading, read_table
from aicl.portable.embedding import Embedding
from aicl.portable.tasks import Task


def tasks_in_table(table: Path, folder: Path, embedding: Embedding) -> list[Task]:
    """It has a column for each of the model's inputs, with paths under `folder`, and one for any question."""
    tasks, wanted = [], {name: [plain_heading(name)] for name in embedding.fields}
    for line, cells in read_table(table.name, table.read_bytes(), wanted):
        if missing := [name for name in wanted if name not in cells]:
            raise AiclError(f"{table.name} has no column {missing[0]}. The model needs {', '.join(wanted)}.")
        task = Task(
            [_files(folder, cells[name]) for name in embedding.inputs], cells.get(embedding.question_field or "", "")
        )
        if not task.files:
            raise AiclError(f"{table.name}, line {line}: no image is named.")
        tasks.append(task)
    if not tasks:
        raise AiclError(f"{table.name} has no rows below its header.")
    return tasks


def _files(folder: Path, cell: str) -> list[Path]:
    return [folder / name.strip().replace("\\", "/") for name in cell.split(LABEL_SEPARATOR) if name.strip()]
