"""Reading a task's data as a labelling config's tags do."""

import re
from typing import Any

from ml_backend.label_studio.replies import Json

# As the editor finds fields within a longer value.
VARIABLE = re.compile(r"\$([\w\[\].{}]+)", re.ASCII)
# A value that is one field and nothing else. A table's heading may have hyphens and any letters.
WHOLE_VARIABLE = re.compile(r"\$([\w\[\].\-]+)")


def field_value(data: Any, field: str) -> Any:
    """A field of a task's data, in which dots and `[0]` lead into objects and lists. A heading may be in any case."""
    if field in data:
        return data[field]
    if headings := [name for name in data if name.strip().casefold() == field.casefold()]:
        return data[headings[0]]
    for key in re.sub(r"\[(\w+)\]", r".\1", field).split("."):
        if isinstance(data, list):
            data = data[int(key)] if re.fullmatch("[0-9]{1,9}", key) and int(key) < len(data) else None
        else:
            data = data.get(key) if isinstance(data, dict) else None
    return data


def field_in(value: str) -> str | None:
    """The first field that a tag's value names."""
    match = WHOLE_VARIABLE.fullmatch(value) or VARIABLE.search(value) or WHOLE_VARIABLE.search(value)
    return match[1] if match else None


def resolved(value: str, data: Json) -> Any:
    """A tag's value for one task: a field as it is, or text with fields filled in. None if one is missing."""
    if (whole := WHOLE_VARIABLE.fullmatch(value)) and (found := field_value(data, whole[1])) is not None:
        return found
    parts = VARIABLE.split(value)
    fields = [field_value(data, name) for name in parts[1::2]]
    if not fields or not all(isinstance(one, str | int | float) for one in fields):
        return None
    parts[1::2] = (str(one).removesuffix(".0") if isinstance(one, float) else str(one) for one in fields)
    return "".join(parts)
