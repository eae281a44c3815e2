"""The images themselves, as a ZIP file with a folder for each class."""

import re
import zlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import IO
from zipfile import ZipFile

from aicl.errors import AiclError, UnreadableImage
from aicl.images import suffix_of
from aicl.lmm.prompts import NONE_OF_THESE
from aicl.questions import Question
from ml_backend.exports.rows import Row
from ml_backend.label_studio.addresses import file_name
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.downloads import DOWNLOADS_AT_ONCE, Downloader

MAX_NAME_LENGTH = 60


def write_class_folders(downloader: Downloader, rows: Iterable[Row], config: LabellingConfig, file: IO[bytes]) -> None:
    """An image with several classes is in each one's folder. With several controls, each has a folder of those."""

    def fetch(row: Row) -> tuple[bytes, str]:
        try:
            content = downloader.fetch(row.task_id, row.image)
            stem = _safe(file_name(row.image).rpartition(".")[0])
            return content, f"{row.task_id}{'-' * bool(stem)}{stem}{suffix_of(content)}"
        except UnreadableImage as error:
            raise AiclError(f"Nothing was exported, because of the image of task {row.task_id}: {error}.") from None

    folders = {question: _class_folders(question, several=len(config.questions) > 1) for question in config.questions}
    labelled = (row for row in rows if row.labels)
    with ZipFile(file, "w") as archive, ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as downloads:
        while batch := list(islice(labelled, 4 * DOWNLOADS_AT_ONCE)):
            for row, (content, name) in zip(batch, downloads.map(fetch, batch), strict=True):
                for question in (question for question in config.questions if question.name in row.labels):
                    for chosen in row.labels[question.name] or [NONE_OF_THESE]:
                        archive.writestr(f"{folders[question][chosen]}/{name}", content)


def _class_folders(question: Question, several: bool) -> dict[str, str]:
    """A name that had to be changed, or that differs from another only in case, gets a mark to keep it apart."""
    names = [*question.classes, NONE_OF_THESE]
    folded = [name.casefold() for name in set(names)]

    def folder(name: str) -> str:
        plain = _safe(name) == name and folded.count(name.casefold()) <= 1
        return name if plain else f"{_safe(name)}~{zlib.crc32(name.encode()):08x}"

    return {name: f"{folder(question.name)}/{folder(name)}" if several else folder(name) for name in names}


def _safe(name: str) -> str:
    return re.sub(r"[^\w .,()+-]", "_", name)[:MAX_NAME_LENGTH].strip(" .")
