"""The names that a task's images had for their owner."""

from collections.abc import Sequence

from aicl.io.tables import joined_classes
from ml_backend.label_studio.addresses import original_name
from ml_backend.label_studio.replies import Json

# An upload's address has lost its folders and punctuation, so an import keeps the name in this field of the task.
FILE_NAME_FIELD = "file_name"


def file_names(data: Json, addresses: Sequence[str]) -> list[str]:
    """One for each address, with its folders where they are known."""
    return [given] if (given := given_name(data, addresses)) else list(map(original_name, addresses))


def given_name(data: Json, addresses: Sequence[str]) -> str:
    """The one in the task's field, if it has that and one image."""
    given = data.get(FILE_NAME_FIELD)
    return given if isinstance(given, str) and len(addresses) == 1 else ""


def file_name_cell(data: Json, addresses: Sequence[str]) -> str:
    """An export's `file_name`. Several are joined as classes are."""
    names = file_names(data, addresses)
    return names[0] if len(names) == 1 else joined_classes(names)
