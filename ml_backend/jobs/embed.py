"""The job that fetches and embeds a project's new images, and its questions and class captions."""

import hashlib
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from pathlib import Path

from aicl.cci.networks import Head, Tower
from aicl.encoders.encoder import Encoder, Prepared, TextEncoder
from aicl.encoders.presets import EncoderSpec
from aicl.errors import UnreadableImage
from aicl.images import decode
from aicl.pool import TEXT_VIEW
from aicl.strategies import Depth
from ml_backend.fingerprint import fingerprint
from ml_backend.jobs.snapshot import unembedded_texts
from ml_backend.label_studio.downloads import DOWNLOADS_AT_ONCE, ImageUnavailable
from ml_backend.services import Services, Setup
from ml_backend.store.jobs import Lane
from ml_backend.store.schema import Job, Task
from ml_backend.store.table import chunks

log = logging.getLogger(__name__)

TASKS_PER_RUN, TASKS_PER_HEAD_RUN, TEXTS_PER_BATCH = 2048, 8192, 256
# After this long the job gives way to another project's, if one waits.
SLICE_SECONDS = 10
REPORT_SECONDS = 2


class EmbedJob:
    def __init__(self, services: Services) -> None:
        self._services, self._store = services, services.store
        self._encoder = cache(partial(Encoder.load, device=services.environment.device))
        self._text_encoder = lru_cache(1)(partial(TextEncoder, device=services.environment.device))
        self._tower = lru_cache(2)(self._load_tower)
        self._downloads = ThreadPoolExecutor(DOWNLOADS_AT_ONCE, "download")

    def __call__(self, job: Job) -> None:
        setup, jobs = self._services.setup(job.project_id), self._store.jobs
        if setup.project.backend_url is None:
            return
        started = reported = time.monotonic()
        for _ in self._batches(setup, (job.request or {}).get("texts", [])):
            if time.monotonic() - reported > REPORT_SECONDS:
                reported = time.monotonic()
                jobs.wake(job.project_id, Lane.SYNC)
            if time.monotonic() - started > SLICE_SECONDS and jobs.any_due(Lane.EMBED, other_than=job.project_id):
                return  # The sync job, which runs next, wakes this one again.

    def _batches(self, setup: Setup, texts: list[str]) -> Iterator[None]:
        """Yields after storing each batch."""
        for batch in chunks(unembedded_texts(self._store, setup, set(texts)), TEXTS_PER_BATCH):
            vectors = self._text_encoder(setup.encoder.text_model).embed(batch)
            self._store.embeddings.add(setup.encoder.text_key, list(map(fingerprint, batch)), {TEXT_VIEW: vectors})
            yield
        yield from self._image_batches(setup, setup.encoder.key, partial(self._encoder, setup.encoder))
        if version := setup.version:
            weights = self._services.weights_file(version)
            if version.summary["depth"] == Depth.HEAD:
                self._apply_head(setup, version.key, Head.load(weights))
            else:
                yield from self._image_batches(setup, version.key, partial(self._tower, setup.encoder, weights))

    def _load_tower(self, base: EncoderSpec, weights: Path) -> Encoder:
        return Encoder([Tower.load(base.models[0], weights)], self._services.environment.device)

    def _apply_head(self, setup: Setup, key: str, head: Head) -> None:
        embeddings = self._store.embeddings
        tasks = self._store.tasks.whole(self._store.tasks.unembedded(setup.scope, key, TASKS_PER_HEAD_RUN))
        if ready := sorted(embeddings.known(setup.encoder.key, [task.digest or "" for task in tasks.values()])):
            embeddings.add(key, ready, head.embed(embeddings.views(setup.encoder.key, ready)))

    def _image_batches(self, setup: Setup, key: str, load_encoder: Callable[[], Encoder]) -> Iterator[None]:
        task_ids = self._store.tasks.unembedded(setup.scope, key, TASKS_PER_RUN)
        if not task_ids:
            return
        encoder = load_encoder()
        self._store.jobs.update(setup.project.id, [Lane.EMBED], result={"device": str(encoder)})

        def start(ids: Sequence[int]) -> Iterator[tuple[str, Prepared] | None]:
            return self._downloads.map(partial(self._fetch, key, encoder), self._store.tasks.whole(ids).values())

        batches = list(chunks(task_ids, encoder.batch_size))
        upcoming = start(batches[0])
        for following in [*batches[1:], []]:
            images = dict(filter(None, upcoming))
            upcoming = start(following)
            if images:
                self._store.embeddings.add(key, list(images), encoder.embed(list(images.values())))
            yield

    def _fetch(self, key: str, encoder: Encoder, task: Task) -> tuple[str, Prepared] | None:
        """The image's digest and pixels, unless it is unreadable or has been embedded before."""
        try:
            content = self._services.downloader.fetch(task.id, task.address)
            digest = hashlib.sha256(content).hexdigest()
            known = self._store.embeddings.known(key, [digest])
            image = None if known else (digest, encoder.prepare(decode(content, encoder.side)))
        except UnreadableImage as error:
            log.warning("Project %d, task %d: %s", task.project_id, task.id, error)
            self._store.tasks.record_fetch(task, None, str(error), may_pass=isinstance(error, ImageUnavailable))
            return None
        self._store.tasks.record_fetch(task, digest)
        return image
