"""The job that fetches and embeds a project's new images, and its questions and class captions."""

from __future__ import annotations

import hashlib
import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from aicl.errors import AiclError, UnreadableImage
from aicl.io.images import browsers_show, decode
from aicl.overlap import two_at_a_time
from aicl.pool import TEXT_VIEW
from aicl.strategies import Depth
from ml_backend.config.lanes import Lane
from ml_backend.fingerprint import fingerprint
from ml_backend.label_studio.downloads import DOWNLOADS_AT_ONCE, ImageUnavailable
from ml_backend.project.pools import unembedded_texts
from ml_backend.project.services import Setup
from ml_backend.project.states import Workshop
from ml_backend.store.counters import Total
from ml_backend.store.schema import Job, Task
from ml_backend.store.table import chunks
from ml_backend.store.tasks import Fetch

if TYPE_CHECKING:
    from aicl.encoders.encoder import Encoder, Prepared
    from ml_backend.work.models import Models

log = logging.getLogger(__name__)

TASKS_PER_LOOK, TASKS_PER_HEAD_BATCH, TEXTS_PER_BATCH = 2048, 4096, 256
# After this long the job gives way to another project's, if one waits.
SLICE_SECONDS = 3
# The sync job is woken ever less often, up to a bound: each of its passes takes the processor from this one.
FIRST_REPORT_SECONDS, REPORT_BACKOFF, LONGEST_REPORT_SECONDS = 2, 1.3, 30
TEXTS_CLAIM = "texts"


class EmbedJob:
    def __init__(self, workshop: Workshop, models: Models | None = None) -> None:
        self._workshop, self._store = workshop, workshop.store
        self._models: Models = models or resolve_name("ml_backend.work.models:Models")(workshop)
        self._downloads = ThreadPoolExecutor(DOWNLOADS_AT_ONCE, "download")

    def __call__(self, job: Job) -> None:
        setup, jobs, order = self._workshop.setup(job.project_id), self._store.jobs, job.request or {}
        if order.get("encoder") == setup.encoder_name and order["models"] != setup.encoder.key:
            raise AiclError(
                f"The worker {self._workshop.worker} has another AICL_ENCODERS or version than the backend."
            )
        if setup.config.why_left_to_annotators:
            return
        started = reported = time.monotonic()
        pause: float = FIRST_REPORT_SECONDS
        with closing(self._batches(setup, order.get("texts", []))) as batches:
            while self._is_current(setup) and next(batches, False):
                if time.monotonic() - reported > pause and job.worker == self._workshop.worker:
                    reported, pause = time.monotonic(), min(REPORT_BACKOFF * pause, LONGEST_REPORT_SECONDS)
                    jobs.wake(job.project_id, Lane.SYNC)
                if time.monotonic() - started > SLICE_SECONDS and jobs.any_due(Lane.EMBED, other_than=job.project_id):
                    jobs.update(job.project_id, [Lane.EMBED], due=self._workshop.clock())
                    return

    def _is_current(self, setup: Setup) -> bool:
        now, then = self._store.projects.get(setup.project.id), setup.project
        return bool(now.backend_url) and (now.settings, now.encoder_version) == (then.settings, then.encoder_version)

    def _batches(self, setup: Setup, texts: list[str]) -> Generator[bool, None, None]:
        """Yields after storing each batch."""
        if texts and self._claim(setup, [TEXTS_CLAIM]):
            for batch in chunks(unembedded_texts(self._store, setup, set(texts)), TEXTS_PER_BATCH):
                vectors = {TEXT_VIEW: self._models.text_encoder(setup.encoder.text_model).embed(batch)}
                self._store.embeddings.add(setup.text_key, list(map(fingerprint, batch)), vectors, setup.project.id)
                yield True
        yield from self._image_batches(setup, setup.encoder.key, partial(self._models.encoder, setup.encoder))
        if (version := setup.version) and version.summary["depth"] == Depth.HEAD:
            yield from self._head_batches(setup, version.key)
        elif version:
            yield from self._image_batches(setup, version.key, partial(self._models.tower, setup.encoder, version.key))

    def _head_batches(self, setup: Setup, key: str) -> Iterator[bool]:
        store, head = self._store, self._models.head(key)
        while True:
            tasks = store.tasks.whole(store.tasks.unembedded(setup.scope, key, TASKS_PER_HEAD_BATCH))
            digests = [task.digest or "" for task in tasks.values()]
            ready = sorted(store.embeddings.known(setup.encoder.key, digests) - store.embeddings.known(key, digests))
            if not ready:
                return
            vectors = head.embed(store.embeddings.views(setup.encoder.key, ready))
            store.embeddings.add(key, ready, vectors, setup.project.id)
            yield True

    def _image_batches(self, setup: Setup, key: str, load_encoder: Callable[[], Encoder]) -> Iterator[bool]:
        tasks = self._store.tasks
        if not tasks.unembedded(setup.scope, key, limit=1) and tasks.ids(setup.project.id):
            return
        encoder = load_encoder()
        self._store.jobs.update(setup.project.id, [Lane.EMBED], result={"device": str(encoder)})
        owner = None if key == setup.encoder.key else setup.project.id
        claimed = self._claimed_tasks(setup, key, encoder.batch_size)
        yield from two_at_a_time(partial(self._embed, key, owner, encoder), claimed)

    def _embed(self, key: str, owner: int | None, encoder: Encoder, tasks: list[Task]) -> bool:
        store, fetched = self._store, list(self._downloads.map(partial(self._fetch, key, encoder), tasks))
        store.tasks.record_fetches(fetch for fetch, _ in fetched)
        if images := {fetch.digest: pixels for fetch, pixels in fetched if fetch.digest and pixels}:
            store.embeddings.add(key, list(images), encoder.embed(list(images.values())), owner)
            store.counters.add(Total.STAGE_ITEMS, "embedding", len(images))
        store.workers.release(self._workshop.worker, Lane.EMBED, [str(task.id) for task in tasks])
        return True

    def _claimed_tasks(self, setup: Setup, key: str, batch_size: int) -> Iterator[list[Task]]:
        """Batches that this worker alone holds, for as long as it can find any."""
        tasks, found = self._store.tasks, True
        while found:
            found = False
            for ids in chunks(tasks.unembedded(setup.scope, key, TASKS_PER_LOOK), batch_size):
                held = [int(item) for item in self._claim(setup, list(map(str, ids)))]
                wanted = tasks.whole(tasks.unembedded(setup.scope, key, batch_size, among=held))
                if done := [str(task_id) for task_id in held if task_id not in wanted]:
                    self._store.workers.release(self._workshop.worker, Lane.EMBED, done)
                if wanted:
                    found = True
                    yield [task for _, task in sorted(wanted.items())]

    def _claim(self, setup: Setup, items: Sequence[str]) -> set[str]:
        return self._store.workers.claim(self._workshop.worker, setup.project.id, Lane.EMBED, items)

    def _fetch(self, key: str, encoder: Encoder, task: Task) -> tuple[Fetch, Prepared | None]:
        """With the pixels, unless the image is unreadable or has been embedded before."""
        try:
            content = self._workshop.downloader.fetch(task.id, task.address)
            digest = hashlib.sha256(content).hexdigest()
            known = self._store.embeddings.known(key, [digest])
            pixels = None if known else encoder.prepare(decode(content, encoder.side))
            return Fetch(task, digest, browsers_show(content)), pixels
        except UnreadableImage as error:
            if task.refetch and task.digest and isinstance(error, ImageUnavailable):
                return Fetch(task, task.digest, task.showable), None
            log.warning("Task %d: %s", task.id, error, extra={"project": task.project_id})
            return Fetch(task, task.digest, error=str(error), may_pass=isinstance(error, ImageUnavailable)), None
