"""One Choices, Taxonomy or Rating tag, and its part of a result."""

import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from aicl.questions import Label, Question
from ml_backend.label_studio.replies import Json

# Label Studio copies a result's id into annotations, so our own output can be recognised there.
RESULT_ID_PREFIX = "aicl-"
PATH_SEPARATOR = " / "

Stored = tuple[str, ...]
"""A class as results name it: its alias or value, after those of its ancestors in a taxonomy."""


@dataclass(frozen=True)
class Control:
    question: Question
    kind: str
    to_name: str
    stored: Mapping[str, Stored]
    renames: Mapping[str, str]
    """The manager's word on what classes that have left the config are called now."""
    required: bool = False

    @cached_property
    def _names(self) -> dict[Stored, str]:
        return {stored: name for name, stored in self.stored.items()}

    @property
    def name(self) -> str:
        return self.question.name

    @property
    def takes_several(self) -> bool:
        return self.question.multiple or self.kind == "taxonomy"

    def allows(self, label: Label) -> bool:
        counted_right = self.question.multiple or len(label) == 1 or (self.takes_several and bool(label))
        return counted_right and all(name in self.stored for name in label)

    def result(self, label: Label) -> Json:
        return {
            "id": RESULT_ID_PREFIX + self.name,
            "from_name": self.name,
            "to_name": self.to_name,
            "type": self.kind,
            "value": {self.kind: self._value(label)},
        }

    def _value(self, label: Label) -> object:
        if self.kind == "taxonomy":
            return [list(self.stored.get(name) or name.split(PATH_SEPARATOR)) for name in label]
        values = [self.stored.get(name, [name])[0] for name in label]
        # A label from when the control was of another kind stays as it was given.
        is_rating = self.kind == "rating" and len(values) == 1 and re.fullmatch("[0-9]{1,9}", values[0])
        return int(values[0]) if is_rating else values

    def read(self, result: object) -> Label | None:
        """The classes in a result, whether or not the config has them; None if it says nothing of this control."""
        ours = [item.get("value") for item in result_items(result) if item.get("from_name") == self.name]
        chosen = (_chosen(value) for value in ours if isinstance(value, dict))
        values = [value for some in chosen for value in (some if isinstance(some, list) else [some])]
        paths = [tuple(map(str, value)) if isinstance(value, list) else (str(value),) for value in values]
        label = self.ordered(self._names.get(path, PATH_SEPARATOR.join(path)) for path in paths)
        return label if label or (ours and self.question.multiple) else None

    def ordered(self, names: Iterable[str]) -> Label:
        """As in the config, and then those that it lacks."""
        names = set(names)
        return (*(name for name in self.question.classes if name in names), *sorted(names - self.stored.keys()))

    def renamed(self, label: Label, reused: Container[str] = ()) -> Label:
        """In today's names. `reused` names have come back into the config, for other classes, since it was given."""
        return self.ordered(self._present_name(name, name in reused) for name in label) if self.renames else label

    def _present_name(self, given: str, reused: bool) -> str:
        """Renaming a taxonomy's branch renames all below it."""
        name = given
        for _ in self.renames:
            renamed_paths = [old for old in self.renames if is_under(name, old)]
            if not renamed_paths or (name in self.stored and not reused):
                break
            old = max(renamed_paths, key=len)
            name, reused = self.renames[old] + name.removeprefix(old), False
        return name if name in self.stored else given


def _chosen(value: Json) -> object:
    """A rating of 0 is one that was cleared."""
    rating = value.get("rating")
    return value.get("choices") or value.get("taxonomy") or (rating and str(rating).removesuffix(".0")) or []


def is_under(name: str, path: str) -> bool:
    """Whether a class is that one, or is below it in a taxonomy."""
    return name == path or name.startswith(path + PATH_SEPARATOR)


def result_items(result: object) -> list[Json]:
    """Label Studio's API stores any JSON as a result."""
    return [item for item in result if isinstance(item, dict)] if isinstance(result, list) else []
