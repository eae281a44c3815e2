"""Finding encoders and selection strategies by name. The built-in ones are registered as any other package's are."""

import threading
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from aicl.errors import AiclError

ENCODERS = "aicl.encoders"
"""The entry point group of `EncoderLoader`s. An entry's name is the prefix of the models that it loads."""
SELECTORS = "aicl.selectors"
"""The entry point group of `Selector`s. An entry's name is its value of the setting `selection`."""
IMPORTING = threading.RLock()
"""Two threads that import the same large package can each see it half made."""


def names(group: str) -> list[str]:
    return list(_entries(group))


def load(group: str, name: str) -> Any:
    if name not in _entries(group):
        raise AiclError(f"No installed package provides {name!r}. Choose from {', '.join(names(group))}.")
    try:
        with IMPORTING:
            return _entries(group)[name].load()
    except Exception as error:
        raise AiclError(f"The plug-in {name!r} cannot be loaded ({error!r}). Install its package again.") from error


@cache
def _entries(group: str) -> dict[str, EntryPoint]:
    """Where two packages use one name, ours keeps it."""
    found = sorted(entry_points(group=group), key=lambda entry: (not entry.module.startswith("aicl."), entry.name))
    entries: dict[str, EntryPoint] = {}
    for entry in found:
        entries.setdefault(entry.name, entry)
    return entries
