"""Finding the images in a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".gif", ".bmp", ".tif", ".tiff", ".dcm", ".dicom")
# What systems and archivers leave beside people's files, besides names that start with a dot.
SYSTEM_NAMES = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found", "Thumbs.db"})


def visible_files(folder: Path) -> list[Path]:
    """In the folder and below it, sorted. Links are followed, except in a circle."""
    return sorted(_files_in(folder, frozenset()))


def name_under(folder: Path, file: Path) -> str:
    """With forward slashes. A file elsewhere keeps its whole path."""
    return path_text((file.relative_to(folder) if file.is_relative_to(folder) else file).as_posix())


def path_text(path: str) -> str:
    """A file's name can have bytes that are not text."""
    return os.fsencode(path).decode(errors="backslashreplace")


def is_hidden(path: str) -> bool:
    """Whether the file is, or a folder on the way to it. `path` has forward slashes."""
    return any(part.startswith(".") or part in SYSTEM_NAMES for part in path.split("/"))


def suffix(path: str) -> str:
    """In lower case. The digits that end a name such as 1.2.840.113 are not one."""
    found = re.search(r"\.[a-z][a-z0-9]{0,7}\Z", path.lower())
    return found[0] if found else ""


def has_image_suffix(path: str) -> bool:
    return suffix(path) in SUFFIXES


def may_be_image(path: str) -> bool:
    """Scanners often write DICOM files with no extension."""
    return suffix(path) in ("", *SUFFIXES)


def _files_in(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:
        return
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not is_hidden(entry.name)]
    for entry in entries:
        if entry.is_dir():
            yield from _files_in(folder / entry.name, above | {real})
        elif entry.is_file():
            yield folder / entry.name
