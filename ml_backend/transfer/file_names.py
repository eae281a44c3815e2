"""The names that a task's images had for their owner."""

from collections.abc import Sequence

from ml_backend.label_studio.addresses import original_name
from ml_backend.label_studio.replies import Json

# An upload's address has lost its folders and punctuation, so an import keeps the name in this field of the task.
FILE_NAME_FIELD = "file_name"


def file_names(data: Json, addresses: Sequence[str]) -> list[str]:
    """One for each address, with its folders where they are known."""
    given = data.get(FILE_NAME_FIELD)
    if given and isinstance(given, str) and len(addresses) == 1:
        return [given]
    return list(map(original_name, addresses))
