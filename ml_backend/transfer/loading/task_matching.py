"""Finding the task that a table's row means. A row that could mean another image is matched to none."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from aicl.io.files import has_image_suffix, suffix
from ml_backend.label_studio.addresses import (
    address_key,
    as_uploaded,
    bucket_or_host,
    file_path,
    is_upload,
    original_name,
    path_parts,
)
from ml_backend.transfer.loading.sheet import Unusable

NO_TASK = "no task has this file name"
Path = tuple[str, ...]


class Candidate(NamedTuple):
    id: int
    text: str
    addresses: Sequence[str]
    own_name: str = ""
    """The name that a field of the task gives its only image."""


class _Image(NamedTuple):
    task: int
    position: int
    path: Path
    """With its bucket or host, if it has one."""
    server: str


class Match(NamedTuple):
    task: int
    position: int
    """In the task, of the image that the row names first."""


class TaskFinder:
    """The longest ending that a row's path shares with a task's decides."""

    def __init__(self, tasks: Iterable[Candidate]) -> None:
        self._tasks = {task.id: task for task in tasks}
        self._by_address: dict[str, list[_Image]] = defaultdict(list)
        self._by_ending: dict[Path, list[_Image]] = defaultdict(list)
        self._by_own_part: dict[Path, list[_Image]] = defaultdict(list)
        # Label Studio's uploads have lost their folders and punctuation.
        self._uploads: dict[str, list[_Image]] = defaultdict(list)
        self._as_if_uploaded: dict[str, list[_Image]] = defaultdict(list)
        whole = []
        for task in self._tasks.values():
            for position, address in enumerate(task.addresses):
                is_own = bool(task.own_name) and (is_upload(address) or not _ends_with(address, task.own_name))
                path = _normal(path_parts(task.own_name)) if is_own else _path(address)
                image = _Image(task.id, position, path, "" if is_own else bucket_or_host(address))
                self._by_address[address_key(address)] += [image] * bool(address)
                for (spelling,) in _spellings(path[-1:]):
                    self._as_if_uploaded[as_uploaded(spelling)].append(image)
                    if is_upload(address) and not is_own:
                        self._uploads[spelling].append(image)
                if path and (is_own or not is_upload(address)):
                    whole.append(image)
        # The folders that all images are in.
        levels = zip(*{_folded(image.path[:-1]) for image in whole}, strict=False)
        self._root_length = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
        for image in whole:
            for path in _spellings(image.path):
                for start in range(len(path)):
                    self._by_ending[path[start:]].append(image)
                    if start <= self._root_length:
                        self._by_own_part[path[start:]].append(image)
        self.most_images = max((len(task.addresses) for task in self._tasks.values()), default=1)
        names = (task.own_name or original_name(task.addresses[0]) for task in self._tasks.values())
        self.example = next(filter(None, names), "")
        self._table_folders: set[str] = set()
        self._images_of = cache(self._look_up)
        self.moved: dict[str, str] = {}
        """The table's folders that were taken to be the project's under another name, each with that name."""

    def knows(self, cell: str) -> bool:
        """Whether any task has an image of that name, in whatever folder."""
        name = _folded(self._reading(cell)[-1:])
        by_upload = self._as_if_uploaded if is_upload(cell) else self._uploads
        return bool(name in self._by_ending or by_upload.get(as_uploaded("".join(name))) or self._at(cell))

    def note_table(self, cells: Iterable[str]) -> None:
        """Take in all of a table's paths, before any row is looked for."""
        self._table_folders = {folder for cell in cells for folder in _folded(self._reading(cell)[:-1])}
        self._images_of.cache_clear()

    def find(self, namings: Sequence[Sequence[str]], question: str = "", task_id: str = "") -> Match:
        """Each naming has one or more of the task's images, such as their addresses or their file names."""
        tasks = self._agreed(namings)
        if asked := " ".join(question.split()):
            tasks = {task: place for task, place in tasks.items() if self._tasks[task].text in ("", asked)}
            if not tasks:
                raise Unusable("the task with this image has another question")
        if len(tasks) > 1:
            # An id may be another Label Studio's, so it counts only beside the task's very address.
            named = {naming[0] for naming in namings}
            tasks = {t: p for t, p in tasks.items() if str(t) == task_id and self._tasks[t].addresses[0] in named}
        if len(tasks) != 1:
            raise Unusable("several tasks have this file name")
        return Match(*tasks.popitem())

    def _agreed(self, namings: Sequence[Sequence[str]]) -> dict[int, int]:
        """The tasks that fit them all. A single name counts for nothing beside an address, or if no task has it."""
        addressed = [naming for naming in namings if self._at(naming[0])]
        singles = addressed or [naming for naming in namings if self.knows(naming[0])]
        telling = [naming for naming in namings if len(naming) > 1 or naming in singles]
        if not telling:
            raise Unusable(NO_TASK if namings else "no image is named")
        first, *others = map(self._tasks_with, telling)
        tasks = {task: position for task, position in first.items() if all(task in other for other in others)}
        if not tasks:
            raise Unusable("its columns name different images")
        return tasks

    def _tasks_with(self, cells: Sequence[str]) -> dict[int, int]:
        """Each with the position of the first of those images."""
        found = [self._images_of(cell) for cell in cells]
        if not all(found):
            known = all(map(self.knows, cells))
            raise Unusable("the task with this file name is in another folder" if known else NO_TASK)
        tasks = {image.task: image.position for image in found[0]}
        if len(cells) == 1:
            return tasks
        shared = set.intersection(*({image.task for image in images} for images in found))
        in_order = set.intersection(*({i.task for i in images if i.position == n} for n, images in enumerate(found)))
        fitting = {task for task in shared & in_order if len(self._tasks[task].addresses) == len(cells)}
        fitting = fitting or {task for task in shared if len(self._tasks[task].addresses) > len(cells)}
        if not fitting:
            raise Unusable("no task has these images together and in this order")
        return {task: tasks[task] for task in fitting}

    def _at(self, address: str) -> list[_Image]:
        return self._by_address.get(address_key(address), [])

    def _reading(self, cell: str) -> Path:
        """A file's name may look like part of an address, as with a % in it."""
        literal = _normal(path_parts(cell))
        is_plain = "://" not in cell and "/?" not in cell and not is_upload(cell)
        return literal if is_plain and _folded(literal[-1:]) in self._by_ending else _path(cell)

    def _look_up(self, cell: str) -> list[_Image]:
        path = self._reading(cell)
        if self._at(cell) or not path:
            return self._at(cell)
        key = _folded(path)
        if is_upload(cell):
            return self._as_if_uploaded.get(key[-1], [])
        uploads = self._uploads.get(as_uploaded(key[-1]), [])
        shared = next((key[start:] for start in range(len(key)) if key[start:] in self._by_ending), ())
        if shared == key:
            found = self._by_ending[key]
        else:
            found = [one for one in self._by_own_part.get(shared, []) if self._agrees(one, len(shared), path, cell)]
        if uploads and (len(shared) < 2 or not found):
            return found + uploads
        # Letter case settles a tie. So does a whole path, unless the table leaves out folders.
        found = [image for image in found if image.path[-len(path) :] == path] or found
        return [image for image in found if self._table_folders and len(image.path) == len(path)] or found

    def _agrees(self, image: _Image, shared: int, path: Path, cell: str) -> bool:
        """For an image whose path differs from the row's at most in the folders that all images are in."""
        above = image.path[:-shared]
        if not above or (above == (image.server,) and not bucket_or_host(cell)):
            return True
        # The set may have been moved, if folders that tell its images apart are the same, and no row has its own.
        below_root = len(image.path) - self._root_length
        if below_root < 2 or above[-1].casefold() in self._table_folders:
            return False
        self.moved["/".join(path[:-shared])] = "/".join(above)
        return True


def looks_like_an_image(cell: str) -> bool:
    return has_image_suffix(cell.partition("?")[0]) or has_image_suffix(cell)


def could_be_one_image(one: str, other: str) -> bool:
    """For two rows that lead to the same image. An upload has lost the folder and the punctuation of its name."""
    (*these, this), (*those, that) = _folded(_path(one)) or [""], _folded(_path(other)) or [""]
    same_name = this in (that, _stem(that)) or that == _stem(this)
    return same_name and all(a == b for a, b in zip(these[::-1], those[::-1], strict=False))


def _path(address: str) -> Path:
    """An address such as `view?id=7` names its image by the query."""
    path, query = file_path(address), address.partition("?")[2]
    if path and query and not has_image_suffix(path[-1]) and not query.startswith(("d=", "filepath=", "fileuri=")):
        path[-1] += f"?{query}"
    return _normal([*filter(None, [bucket_or_host(address)]), *path])


def _ends_with(address: str, name: str) -> bool:
    return f"/{original_name(address)}".endswith(f"/{name}")


def _normal(path: Iterable[str]) -> Path:
    return tuple(unicodedata.normalize("NFC", part) for part in path)


def _folded(path: Path) -> Path:
    return tuple(part.casefold() for part in path)


def _stem(name: str) -> str:
    return name.removesuffix(suffix(name))


def _spellings(path: Path) -> set[Path]:
    """In lower case, with the extension and without."""
    folded = _folded(path)
    return {folded, (*folded[:-1], _stem(folded[-1]))} if path else set()
