"""Finding the task that a table's row means. A row that could mean another image is matched to none."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from aicl.io.tables import IMAGE_FILE
from ml_backend.label_studio.addresses import address_key, as_uploaded, file_path, is_upload


class Candidate(NamedTuple):
    """A task, by one of its images."""

    id: int
    text: str
    address: str
    address_key: str


class Unusable(Exception):
    """Why a row is not loaded."""


class TaskFinder:
    def __init__(self, tasks: Iterable[Candidate]) -> None:
        self._by_address: dict[str, list[Candidate]] = defaultdict(list)
        self._by_name: dict[tuple[bool, str], list[Candidate]] = defaultdict(list)
        for task in tasks:
            self._by_address[task.address_key].append(task)
            uploaded = is_upload(task.address)
            for name in _path(task.address)[-1:]:
                for key in {name, PurePosixPath(name).stem}:
                    self._by_name[uploaded, key.casefold()].append(task)

    def find(self, image: str, question: str = "", task_id: str = "") -> Candidate:
        """By address, or else by file name, with or without its extension. The other cells only settle a tie."""
        tasks = self._by_address.get(address_key(image)) or self._by_path(image)
        if asked := " ".join(question.split()):
            tasks = [task for task in tasks if task.text in ("", asked, asked.removeprefix("'"))]
            if not tasks:
                raise Unusable("the task with this image has another question")
        if len(tasks) > 1:
            tasks = [task for task in tasks if (str(task.id), task.address) == (task_id, image)]
        if len(tasks) != 1:
            raise Unusable("several tasks have this file name")
        return tasks[0]

    def _by_path(self, image: str) -> list[Candidate]:
        *folders, name = _path(image) or [""]
        named = [*self._by_name[False, name.casefold()], *self._by_name[True, as_uploaded(name).casefold()]]
        if not named:
            raise Unusable("no task has this file name")
        fitting = [task for task in named if _folders_agree(folders, _path(task.address)[:-1])]
        if not fitting:
            raise Unusable("the task with this file name is in another folder")
        # Folders and letter case settle a tie, but not against an upload, which has lost its folder.
        exact = [task for task in fitting if _path(task.address)[-len(folders) - 1 :] == [*folders, name]]
        return exact if exact and not any(is_upload(task.address) for task in fitting) else fitting


def could_be_one_image(one: str, other: str) -> bool:
    """For two rows that lead to the same task. An upload has lost the folder and the punctuation of its name."""
    (*these, this), (*those, that) = _path(one.casefold()) or [""], _path(other.casefold()) or [""]
    same_name = this in (that, PurePosixPath(that).stem) or that == PurePosixPath(this).stem
    return same_name and _folders_agree(these, those)


def _path(address: str) -> list[str]:
    """An address such as `view?id=7` names its image by the query."""
    path, query = file_path(address.strip()), address.partition("?")[2]
    if path and query and not IMAGE_FILE.search(path[-1]) and not query.startswith(("d=", "filepath=")):
        path[-1] += f"?{query}"
    return [unicodedata.normalize("NFC", part) for part in path]


def _folders_agree(these: list[str], those: list[str]) -> bool:
    """One may start further up than the other, but they must not differ where both say something."""
    return all(one.casefold() == other.casefold() for one, other in zip(these[::-1], those[::-1], strict=False))
