"""Embedding image files, for use without the service."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image

from aicl.encoders.interface import ImageEncoder
from aicl.encoders.loading import load_encoder, load_text_encoder
from aicl.encoders.presets import EncoderSpec
from aicl.errors import AiclError, UnreadableImage
from aicl.io.files import may_be_image, visible_files
from aicl.io.images import decode
from aicl.overlap import two_at_a_time
from aicl.questions import Floats, Question
from aicl.vector_cache import VectorCache
from aicl.views import TEXT_VIEW
from aicl.voting.zero_shot import class_captions, zero_shot

if TYPE_CHECKING:
    from aicl.encoders.encoder import TextEncoder

log = logging.getLogger(__name__)

OnSkip = Callable[[Path, str], None]
"""Is told of a file that cannot be read, and why."""


class Embedded(NamedTuple):
    file: Path
    digest: str = ""
    """The SHA-256 of its content."""
    views: Mapping[str, Floats] = {}
    """A vector for each, in half precision as the service stores it. Empty if the file cannot be read."""
    fault: str = ""


def refuse(file: Path, fault: str) -> None:
    raise UnreadableImage(f"{file}: {fault}.")


def warn(file: Path, fault: str) -> None:
    log.warning("Skipped %s: %s.", file, fault)


class FileEmbedder:
    def __init__(self, spec: EncoderSpec, device: str | None = None, cache: Path | None = None) -> None:
        """With a `cache` folder, each image is embedded only once, whatever its name or folder."""
        self.spec, self.device, self._cache = spec, device, VectorCache(cache)

    def images(self, files: Sequence[Path], progress: Callable[[int], None] = lambda count: None) -> dict[str, Floats]:
        """Each view, with a row for each file. `progress` is told of each batch."""
        return stacked(self.embedded(files, progress))

    def embedded(
        self, files: Sequence[Path], progress: Callable[[int], None] = lambda count: None, on_skip: OnSkip = refuse
    ) -> list[Embedded]:
        """The files that can be read, in order."""
        found = {file: one for file in files if (one := self._from_cache(file))}
        progress(len(found))
        if missing := [file for file in dict.fromkeys(files) if file not in found]:
            for batch in embedded_batches(load_encoder(self.spec, self.device), missing):
                for one in batch:
                    if one.fault:
                        on_skip(one.file, one.fault)
                    else:
                        self._cache.add(self.spec.key, one.digest, one.views)
                        found[one.file] = one
                progress(len(batch))
        return [found[file] for file in files if file in found]

    def texts(self, texts: Sequence[str]) -> Floats:
        key, digests = self.spec.text_key, {text: _digest(text.encode(errors="replace")) for text in texts}
        found = {text: views for text, digest in digests.items() if (views := self._cache.find(key, digest))}
        if missing := sorted(digests.keys() - found.keys()):
            for text, vector in zip(missing, self._text_encoder.embed(missing), strict=True):
                found[text] = {TEXT_VIEW: vector}
                self._cache.add(key, digests[text], found[text])
        return np.stack([found[text][TEXT_VIEW] for text in texts])

    def guesses(self, question: Question, views: Mapping[str, Floats]) -> dict[Question, Floats]:
        """The zero-shot start for a `Vote`; empty if the encoder cannot compare text with images."""
        model = self.spec.language_model
        return {question: zero_shot(question, views[model], self.texts(class_captions(question)))} if model else {}

    @cached_property
    def _text_encoder(self) -> TextEncoder:
        return load_text_encoder(self.spec.text_model, self.device)

    def _from_cache(self, file: Path) -> Embedded | None:
        if not (self._cache.folder and os.access(file, os.R_OK)):
            return None
        views = self._cache.find(self.spec.key, digest := _digest(_content(file)))
        return Embedded(file, digest, views) if views else None


def images_in(folder: Path) -> list[Path]:
    """The files that may be images, in the folder and below it."""
    files = [file for file in visible_files(folder) if may_be_image(file.name)] if folder.is_dir() else []
    if not files:
        raise AiclError(f"{folder} holds no images.")
    return files


def stacked(images: Sequence[Embedded]) -> dict[str, Floats]:
    """Each view, with a row for each image."""
    return {name: np.stack([image.views[name] for image in images]) for name in images[0].views}


def read_picture(file: Path, side: int) -> Image.Image:
    try:
        return decode(_content(file), side)
    except UnreadableImage as error:
        raise UnreadableImage(f"{file}: {error}.") from None


def embedded_batches(encoder: ImageEncoder, files: Sequence[Path]) -> Iterator[list[Embedded]]:
    """One for every file, in order. No more than two batches are in memory."""

    def prepare(file: Path) -> tuple[Embedded, Any]:
        try:
            content = _content(file)
            return Embedded(file, _digest(content)), encoder.prepare(decode(content, encoder.side))
        except UnreadableImage as error:
            return Embedded(file, fault=str(error)), None

    def embed(start: int) -> list[Embedded]:
        images, inputs = map(list, zip(*threads.map(prepare, files[start : start + size]), strict=True))
        readable = [place for place, image in enumerate(images) if not image.fault]
        views = encoder.embed([inputs[place] for place in readable]) if readable else {}
        for row, place in enumerate(readable):
            images[place] = images[place]._replace(views={n: view[row].astype(np.float16) for n, view in views.items()})
        return images

    size = encoder.batch_size
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        yield from two_at_a_time(embed, range(0, len(files), size))


def _content(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise UnreadableImage(f"the file cannot be opened ({error.strerror})") from None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
