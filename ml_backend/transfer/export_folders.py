"""The images themselves, as a ZIP file with a folder for each class."""

import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import batched, count
from typing import IO, NamedTuple
from zipfile import ZipFile

from aicl.errors import AiclError, UnreadableImage
from aicl.io.files import has_image_suffix, suffix
from aicl.io.images import browsers_show, suffix_of
from aicl.questions import NONE_OF_THESE
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.downloads import DOWNLOADS_AT_ONCE, Downloader
from ml_backend.transfer.export_rows import ExportRow
from ml_backend.transfer.file_names import file_names

# Of a class's folder.
MAX_NAME_LENGTH = 60
# Of an image's name without its extension, and of each of its own folders. Disks allow 255.
MAX_NAME_BYTES = 200
# The image's own folders that are kept, counted from the file.
MAX_DEPTH = 10
CONVERTED_SUFFIXES = (".tif", ".tiff", ".dcm", ".dicom")


class ImageFile(NamedTuple):
    slot: int
    stem: str
    """With its folders."""
    suffix: str
    content: bytes


def write_class_folders(
    downloader: Downloader, rows: Iterable[ExportRow], config: LabellingConfig, file: IO[bytes]
) -> None:
    """An image with several classes is in each one's folder. With several controls, each has a folder of those."""

    def fetch(row: ExportRow) -> list[ImageFile]:
        found = config.images(row.data)
        names = file_names(row.data, [address for _, address in found])
        try:
            return [
                _image_file(slot, name or str(row.task_id), downloader.fetch(row.task_id, address))
                for (slot, address), name in zip(found, names, strict=True)
            ]
        except UnreadableImage as error:
            raise AiclError(f"Nothing was exported, because of the image of task {row.task_id}: {error}.") from None

    labelled, folder_of = (row for row in rows if row.labels), cache(_folder)
    taken: set[str] = set()
    with ZipFile(file, "w") as archive, ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as downloads:
        for batch in batched(labelled, 4 * DOWNLOADS_AT_ONCE, strict=False):
            for row, images in zip(batch, downloads.map(fetch, batch), strict=True):
                for question in (question for question in config.questions if question.name in row.labels):
                    above = f"{_folder(question.name, ())}/" if len(config.questions) > 1 else ""
                    asked_about = [image for image in images if question.is_about(image.slot)]
                    together = f"task {row.task_id}/" if len(asked_about) > 1 else ""
                    chosen = [folder_of(one, question.classes) for one in row.labels[question.name]]
                    for folder in chosen or [NONE_OF_THESE]:
                        for image in asked_about:
                            paths = _paths(f"{_doubt(row)}{above}{folder}/{together}", image, row.task_id)
                            path = next(path for path in paths if _as_compared(path) not in taken)
                            taken.add(_as_compared(path))
                            archive.writestr(path, image.content)


def _image_file(slot: int, name: str, content: bytes) -> ImageFile:
    """The name gets an extension if it has none, or if the image was converted for browsers."""
    own_suffix, fitting = suffix(name), suffix_of(content)
    if has_image_suffix(name) and not (own_suffix in CONVERTED_SUFFIXES and browsers_show(content)):
        name, fitting = name[: -len(own_suffix)], name[-len(own_suffix) :]
    parts = [safe for part in re.split(r"[/\\]", name) if (safe := _on_any_disk(part))]
    return ImageFile(slot, "/".join(parts[-MAX_DEPTH - 1 :]) or "_", fitting, content)


def _paths(folder: str, image: ImageFile, task_id: int) -> Iterator[str]:
    """Its own first, and then others for when that is taken."""
    yield f"{folder}{image.stem}{image.suffix}"
    yield f"{folder}{image.stem} (task {task_id}){image.suffix}"
    yield from (f"{folder}{image.stem} (task {task_id}, {number}){image.suffix}" for number in count(2))


def _as_compared(path: str) -> str:
    """By the disks of macOS and Windows."""
    return unicodedata.normalize("NFC", path).casefold()


def _on_any_disk(name: str) -> str:
    allowed = re.sub(r'[<>:"|?*\x00-\x1f\ud800-\udfff]', "_", name)
    return allowed.encode()[:MAX_NAME_BYTES].decode(errors="ignore").strip(" .")


def _doubt(row: ExportRow) -> str:
    """A label that cannot be relied on has no column to say so here, so its image is kept apart."""
    return "~image changed/" if row.image_changed else "~disputed/" if row.disputed and (row.score or 0) <= 0.5 else ""


def _folder(name: str, classes: Sequence[str]) -> str:
    """A name that had to be changed, or that differs from another only in case, gets a mark to keep it apart."""
    twins = any(other != name and other.casefold() == name.casefold() for other in classes)
    safe = re.sub(r"[^\w .,()+-]", "_", name)[:MAX_NAME_LENGTH].strip(" .")
    plain = safe == name and not twins and name.casefold() != NONE_OF_THESE
    return name if plain else f"{safe}~{zlib.crc32(name.encode(errors='replace')):08x}"
