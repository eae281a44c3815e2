"""Embedding image files, for use without the service."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from PIL import Image

from aicl.encoders.encoder import TextEncoder
from aicl.encoders.interface import ImageEncoder
from aicl.encoders.loading import load_encoder
from aicl.encoders.presets import EncoderSpec
from aicl.errors import UnreadableImage
from aicl.io.images import decode
from aicl.overlap import two_at_a_time
from aicl.pool import TEXT_VIEW
from aicl.questions import Floats, Question
from aicl.voting.zero_shot import class_captions, zero_shot


class FileEmbedder:
    def __init__(self, spec: EncoderSpec, device: str | None = None, cache: Path | None = None) -> None:
        """With a `cache` folder, a model embeds the same list of files only once."""
        self.spec, self.device, self._cache = spec, device, cache

    def images(self, files: Sequence[Path], progress: Callable[[int], None] = lambda count: None) -> dict[str, Floats]:
        """Each view of the files, in half precision as the service stores it. `progress` is told of each batch."""
        contents = hashlib.sha256(b"".join(hashlib.sha256(file.read_bytes()).digest() for file in files)).hexdigest()
        views: dict[str, Floats] = {}
        for part in (EncoderSpec((model,)) for model in self.spec.models):
            views |= self._cached(f"{part.key} {contents}", partial(self._embed, part, files, progress))
        return views

    def texts(self, texts: Sequence[str]) -> Floats:
        distinct, places = np.unique(texts, return_inverse=True)
        wanted = distinct.tolist()
        return self._cached(f"{self.spec.text_key} {wanted}", lambda: {TEXT_VIEW: self._text_encoder.embed(wanted)})[
            TEXT_VIEW
        ][places]

    def guesses(self, question: Question, views: Mapping[str, Floats]) -> dict[Question, Floats]:
        """The zero-shot start for a `Vote`; empty if the encoder cannot compare text with images."""
        model = self.spec.language_model
        return {question: zero_shot(question, views[model], self.texts(class_captions(question)))} if model else {}

    @cached_property
    def _text_encoder(self) -> TextEncoder:
        return TextEncoder(self.spec.text_model, self.device)

    def _embed(self, part: EncoderSpec, files: Sequence[Path], progress: Callable[[int], None]) -> dict[str, Floats]:
        return embed_files(load_encoder(part, self.device), files, progress)

    def _cached(self, name: str, make: Callable[[], dict[str, Floats]]) -> dict[str, Floats]:
        if self._cache is None:
            return make()
        kept = self._cache / f"{hashlib.sha256(name.encode()).hexdigest()}.npz"
        if not kept.exists():
            self._cache.mkdir(parents=True, exist_ok=True)
            np.savez(unfinished := kept.with_suffix(".partial.npz"), allow_pickle=False, **make())
            unfinished.replace(kept)
        return dict(np.load(kept))


def read_picture(file: Path, side: int) -> Image.Image:
    try:
        return decode(file.read_bytes(), side)
    except UnreadableImage as error:
        raise UnreadableImage(f"{file}: {error}.") from None


def embed_files(encoder: ImageEncoder, files: Sequence[Path], progress: Callable[[int], None]) -> dict[str, Floats]:
    batches = []
    for part, views in embedded_batches(encoder, files):
        batches.append({name: view.astype(np.float16) for name, view in views.items()})
        progress(len(part))
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def embedded_batches(
    encoder: ImageEncoder, files: Sequence[Path]
) -> Iterator[tuple[Sequence[Path], dict[str, Floats]]]:
    parts = [files[start : start + encoder.batch_size] for start in range(0, len(files), encoder.batch_size)]
    with ThreadPoolExecutor(os.cpu_count()) as threads:

        def embed(part: Sequence[Path]) -> dict[str, Floats]:
            return encoder.embed(
                list(threads.map(lambda file: encoder.prepare(read_picture(file, encoder.side)), part))
            )

        yield from zip(parts, two_at_a_time(embed, parts), strict=True)
