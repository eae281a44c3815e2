"""Reading the classes in a cell."""

import re
import unicodedata
from ast import literal_eval
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

from aicl.errors import AiclError
from aicl.io.tables import class_names
from aicl.questions import NONE_OF_THESE, Label
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.controls import PATH_SEPARATOR, Control, result_items
from ml_backend.transfer.loading.sheet import Unusable, as_text, parsed

YES = frozenset({"1", "true", "yes", "y", "x", "✓", "✔"})
NO = frozenset({"0", "false", "no", "n", ""})
# A longer cell is not taken for a Python list.
MAX_LIST_LENGTH = 10_000


class UnknownClass(Unusable):
    def __init__(self, name: str) -> None:
        super().__init__(f"unknown class {name[:100]!r}")


class ClassReader:
    """For one control."""

    def __init__(self, control: Control, codes: Sequence[tuple[str, str]] = (), stored_first: bool = False) -> None:
        """`codes` may have other controls' too. `stored_first` is for Label Studio's exports, which hold aliases."""
        self.control = control
        by_value, by_stored, by_last = (defaultdict[str, list[str]](list) for _ in range(3))
        for value, path in control.stored.items():
            by_value[_plain(value)].append(value)
            by_stored[_plain(PATH_SEPARATOR.join(path))].append(value)
            by_last[_plain(path[-1])].append(value)
        self._spellings = [by_stored, by_value, by_last] if stored_first else [by_value, by_stored, by_last]
        self._codes: dict[str, str] = {}
        for code, name in codes:
            meant = NONE_OF_THESE if self._means_none(name) else self._named(name)
            if meant and self._codes.setdefault(_plain(code), meant) != meant:
                raise AiclError(f"The code {code!r} is given two classes. Keep one.")
        self.one_class = cache(self._one_class)
        self.is_label = cache(self._is_label)

    def knows(self, name: str) -> bool:
        """Whether a code can stand for it."""
        return self._means_none(name) or self._named(name) is not None

    def label(self, cell: str) -> Label:
        """Of a cell that is not empty. Raises Unusable."""
        names = self._names(cell)
        if len(names) == 1 and self._means_none(self._codes.get(_plain(names[0]), names[0])):
            return self.allowed([])
        for name in names:
            if self.one_class(name) is None:
                raise UnknownClass(name)
        return self.allowed([self.one_class(name) or "" for name in names])

    def allowed(self, names: Sequence[str]) -> Label:
        if not self.control.allows(label := self.control.ordered(names)):
            raise Unusable("several classes, where the project takes one" if label else "no label")
        return label

    def _is_label(self, cell: str) -> bool:
        with suppress(Unusable):
            self.label(cell)
            return True
        return False

    def _names(self, cell: str) -> list[str]:
        """A cell is split in the first way that gives only classes. A class's own name may hold any separator."""
        joined, whole = class_names(cell), [cell]
        ways = [joined, whole] if self.control.takes_several else [whole, joined]
        listed = _listed(cell)
        ways += [[part.strip() for part in re.split(between, cell) if part.strip()] for between in ("[,;\n]", r"\s")]
        found = (names for names in ways if names and all(map(self.one_class, names)))
        return next(found, joined if listed is None else listed)

    def _one_class(self, name: str) -> str | None:
        coded = self._codes.get(_plain(name))
        return self._named(name) if coded is None else coded if coded in self.control.stored else None

    def _named(self, name: str) -> str | None:
        """By its value or its alias, in any letter case, or else by the name that it had before."""
        matches = next((found for spellings in self._spellings if (found := spellings.get(_plain(name)))), None)
        matches = matches or [value for value in self.control.renamed((name,)) if value in self.control.stored]
        return name if name in matches else matches[0] if len(matches) == 1 else None

    def _means_none(self, name: str) -> bool:
        return self.control.question.multiple and _plain(name) == NONE_OF_THESE and not self._named(name)


def class_readers(config: LabellingConfig, options: Sequence[str], stored_first: bool = False) -> list[ClassReader]:
    """One for each control. `options` map codes to classes."""
    codes = _codes(options)
    readers = [ClassReader(control, codes, stored_first) for control in config.controls]
    for code, name in codes:
        if not any(reader.knows(name) for reader in readers):
            raise AiclError(f"The code {code!r} is to stand for {name!r}, which is not a class of the project.")
    return readers


def _codes(options: Sequence[str]) -> list[tuple[str, str]]:
    """Each code and its class. A comma starts another pair only if an equals sign follows before the next comma."""
    pairs = [pair.partition("=") for option in options for pair in re.split(r",(?=[^,=]*=)", option)]
    for code, _, name in pairs:
        if not (code.strip() and name.strip()):
            raise AiclError(f"Write each code with its class, as in --map 0=benign. {code + name!r} is not that.")
    return [(code.strip(), name.strip()) for code, _, name in pairs]


def is_ticked(cell: str) -> bool | None:
    """For a cell of a one-hot column. None if it is neither yes nor no."""
    return True if _plain(cell) in YES else False if _plain(cell) in NO else None


def _listed(cell: str) -> list[str] | None:
    """The names in a list, as JSON or Python writes it, or in a result's value, as Label Studio does."""
    found = parsed(cell)
    if isinstance(found, str) and cell.startswith(("[", "(")) and len(cell) <= MAX_LIST_LENGTH:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            found = list(literal_eval(cell))
    if isinstance(found, str):
        return None
    values = result_items(found if isinstance(found, list) else [found])
    if not values:
        return list(map(_name, found))
    # Any other value is about a region of the image.
    of_the_whole = [value for value in values if len(value) == 1 and value.keys() <= {"choices", "taxonomy", "rating"}]
    return [name for value in of_the_whole for name in _chosen(*value.values())] if of_the_whole else None


def _chosen(value: object) -> Iterator[str]:
    return map(_name, value if isinstance(value, list) else [value])


def _name(chosen: object) -> str:
    return PATH_SEPARATOR.join(map(as_text, chosen)) if isinstance(chosen, list) else as_text(chosen)


def _plain(name: str) -> str:
    """Spreadsheets and data frames write 2 as 2.0 or 2,00."""
    words = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"\A(-?\d+)[.,]0{1,2}\Z", r"\1", words)
