"""The images themselves, as a ZIP file with a folder for each class."""

import re
import zlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import islice
from typing import IO, NamedTuple
from zipfile import ZipFile

from aicl.errors import AiclError, UnreadableImage
from aicl.io.images import suffix_of
from aicl.questions import NONE_OF_THESE
from ml_backend.label_studio.addresses import file_name
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.downloads import DOWNLOADS_AT_ONCE, Downloader
from ml_backend.transfer.export_rows import ExportRow

# Of a folder, or of a file without its id and extension.
MAX_NAME_LENGTH = 60


class _Image(NamedTuple):
    row: ExportRow
    slot: int
    address: str
    mark: str
    """Tells its file from those of the task's other images."""


def write_class_folders(
    downloader: Downloader, rows: Iterable[ExportRow], config: LabellingConfig, file: IO[bytes]
) -> None:
    """An image with several classes is in each one's folder. With several controls, each has a folder of those."""

    def fetch(image: _Image) -> tuple[bytes, str]:
        task_id = image.row.task_id
        try:
            content = downloader.fetch(task_id, image.address)
            stem = _safe(file_name(image.address).rpartition(".")[0])
            return content, f"{task_id}{image.mark}{'-' * bool(stem)}{stem}{suffix_of(content)}"
        except UnreadableImage as error:
            raise AiclError(f"Nothing was exported, because of the image of task {task_id}: {error}.") from None

    images, folders = (image for row in rows if row.labels for image in _images(row, config)), cache(_folder)
    with ZipFile(file, "w") as archive, ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as downloads:
        while batch := list(islice(images, 4 * DOWNLOADS_AT_ONCE)):
            for (row, slot, *_), (content, name) in zip(batch, downloads.map(fetch, batch), strict=True):
                for question in (q for q in config.questions if q.name in row.labels and q.is_about(slot)):
                    above = f"{_folder(question.name, ())}/" if len(config.questions) > 1 else ""
                    chosen = [folders(one, question.classes) for one in row.labels[question.name]]
                    for folder in chosen or [NONE_OF_THESE]:
                        archive.writestr(f"{_doubt(row)}{above}{folder}/{name}", content)


def _images(row: ExportRow, config: LabellingConfig) -> list[_Image]:
    found = config.images(row.data)
    return [_Image(row, *image, f"-{number}" * (len(found) > 1)) for number, image in enumerate(found, 1)]


def _doubt(row: ExportRow) -> str:
    """A label that cannot be relied on has no column to say so here, so its image is kept apart."""
    return "~image changed/" if row.image_changed else "~disputed/" if row.disputed and (row.score or 0) <= 0.5 else ""


def _folder(name: str, classes: Sequence[str]) -> str:
    """A name that had to be changed, or that differs from another only in case, gets a mark to keep it apart."""
    twins = any(other != name and other.casefold() == name.casefold() for other in classes)
    plain = _safe(name) == name and not twins and name.casefold() != NONE_OF_THESE
    return name if plain else f"{_safe(name)}~{zlib.crc32(name.encode(errors='replace')):08x}"


def _safe(name: str) -> str:
    return re.sub(r"[^\w .,()+-]", "_", name)[:MAX_NAME_LENGTH].strip(" .")
