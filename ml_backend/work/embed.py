"""Fetching and embedding a batch of images, or embedding questions and class captions."""

import hashlib
import logging
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from aicl.encoders.interface import ImageEncoder
from aicl.errors import AiclError, ImageUnavailable, UnreadableImage
from aicl.io.images import browsers_show, decode
from aicl.io.thumbnails import thumbnail
from aicl.views import TEXT_VIEW
from ml_backend.config.lanes import Lane
from ml_backend.fingerprint import fingerprint
from ml_backend.label_studio.addresses import server_of
from ml_backend.label_studio.downloads import DOWNLOADS_AT_ONCE, ServerSilent
from ml_backend.project.services import Services
from ml_backend.store.counters import Total
from ml_backend.store.images import Fetch
from ml_backend.store.schema import Message, TaskImage
from ml_backend.work.messages import EmbedMessage, EmbedOutcome
from ml_backend.work.models import Models

log = logging.getLogger(__name__)

# After waiting this long for one image, the status names its server.
SLOW_SECONDS = 5
# Once a server has sent nothing for this many images in a row, the rest of the batch does not wait for it.
SILENCES_BEFORE_GIVING_UP = 2


class Embed:
    def __init__(self, services: Services, models: Models | None = None) -> None:
        self._services, self._store, self._models = services, services.store, models or Models(services)

    def __call__(self, message: Message) -> None:
        store, models, asked = self._store, self._models, EmbedMessage.model_validate(message.body)
        spec = self._services.encoders.get(asked.encoder)
        if spec is None or spec.key != asked.encoder_key:
            raise AiclError("A worker has other encoders than the backend. Give it the same AICL_ENCODERS and version.")
        if asked.texts:
            names, views = (
                list(map(fingerprint, asked.texts)),
                {TEXT_VIEW: models.embed_texts(spec.text_model, asked.texts)},
            )
        elif asked.digests:
            names, views = asked.digests, models.apply_head(asked.key, store.embeddings.views(spec.key, asked.digests))
        else:
            encoder = models.encoder(spec) if asked.key == spec.key else models.tower(spec, asked.key)
            ImageBatch(self._services, message, asked, encoder).embed()
            return
        with store.messages.noting(message.id, EmbedOutcome(stored=True).model_dump()):
            store.embeddings.add(asked.key, names, views, message.project_id)


class ImageBatch:
    def __init__(self, services: Services, message: Message, asked: EmbedMessage, encoder: ImageEncoder) -> None:
        self._services, self._store = services, services.store
        self._message, self._asked, self._encoder = message, asked, encoder
        self._outcome = EmbedOutcome(device=str(encoder), batch_size=encoder.batch_size)
        self._silences: Counter[str] = Counter()
        self._thumbnails: dict[str, bytes] = {}

    def embed(self) -> None:
        store, key, outcome = self._store, self._asked.key, self._outcome
        store.messages.note(self._message.id, outcome.model_dump())
        store.jobs.set_result(self._message.project_id, Lane.EMBED, {"device": outcome.device})
        fetched = self._fetch_all(store.images.among(self._asked.images))
        new = {fetch.digest: pixels for fetch, pixels in fetched if fetch.digest and pixels is not None}
        views = self._encoder.embed(list(new.values())) if new else {}
        outcome.stored, outcome.all_known = (
            True,
            bool(fetched) and not (new or any(fetch.error for fetch, _ in fetched)),
        )
        with store.messages.noting(self._message.id, outcome.model_dump()):
            store.images.record_fetches(fetch for fetch, _ in fetched)
            if new:
                owner = None if key == self._asked.encoder_key else self._message.project_id
                store.embeddings.add(key, list(new), views, owner)
                store.counters.add(Total.STAGE_ITEMS, "embedding", len(new))
        store.thumbnails.add(self._thumbnails, self._services.environment.thumbnail_bytes)

    def _fetch_all(self, images: list[TaskImage]) -> list[tuple[Fetch, Any]]:
        """Each batch has threads of its own, so that a server which does not answer holds up no other project."""
        with ThreadPoolExecutor(DOWNLOADS_AT_ONCE, "download") as threads:
            fetches = [threads.submit(self._fetch, image) for image in images]
            for image, fetch in zip(images, fetches, strict=True):
                if not fetch.done() and wait([fetch], SLOW_SECONDS).not_done:
                    slow = self._outcome.model_copy(update={"waiting_for": server_of(image.address)})
                    self._store.messages.note(self._message.id, slow.model_dump())
            return [fetch.result() for fetch in fetches]

    def _fetch(self, image: TaskImage) -> tuple[Fetch, Any]:
        """With the encoder's input, unless the image is unreadable or has been embedded before."""
        encoder = self._encoder
        try:
            content = self._download(image)
            digest, pixels = hashlib.sha256(content).hexdigest(), None
            if not self._store.embeddings.has(self._asked.key, digest):
                picture = self._services.decoder.run(decode, content, encoder.side)
                pixels, self._thumbnails[digest] = encoder.prepare(picture), thumbnail(picture)
            return Fetch(image, digest, browsers_show(content)), pixels
        except UnreadableImage as error:
            may_pass = isinstance(error, ImageUnavailable)
            if image.refetch and image.digest and may_pass:
                return Fetch(image, image.digest, image.showable), None
            log.warning("Task %d: %s", image.task_id, error, extra={"project": self._message.project_id})
            return Fetch(image, image.digest, error=str(error), may_pass=may_pass), None

    def _download(self, image: TaskImage) -> bytes:
        server = server_of(image.address)
        if self._silences[server] >= SILENCES_BEFORE_GIVING_UP:
            raise ImageUnavailable(f"{server} is not answering")
        try:
            content = self._services.downloader.fetch(image.task_id, image.address)
        except ServerSilent:
            self._silences[server] += 1
            raise
        self._silences[server] = 0
        return content
