"""The embed job: a project's new texts and images, in batches."""

from collections.abc import Iterator, Sequence
from functools import partial

from aicl.strategies import Depth
from ml_backend.config.lanes import MAX_CRASHES, Lane
from ml_backend.coordinator.recovery import WORKER_LOST
from ml_backend.fingerprint import fingerprint
from ml_backend.project.pools import unembedded_texts
from ml_backend.project.services import Services
from ml_backend.store.images import Fetch, ImageId, Unembedded
from ml_backend.store.schema import Job, Message, Stage
from ml_backend.store.table import chunks
from ml_backend.work.messages import EmbedMessage, EmbedOutcome

# Images that one query of the store finds.
IMAGES_PER_LOOK = 4096
# Images in a batch until a worker has said what suits its encoder.
FIRST_BATCH = 16
# A batch is this many times as large after one whose images had all been embedded before.
KNOWN_IMAGES_FACTOR = 8
# Texts in a batch.
TEXTS_PER_BATCH = 256
# Seconds after which the sync job first hears of progress. Each of its passes takes the processor from embedding.
FIRST_REPORT_SECONDS = 2
# Each later wait is this many times as long.
REPORT_BACKOFF = 1.3
# And at most this many seconds.
LONGEST_REPORT_SECONDS = 30


class EmbedFeed:
    waiting = False

    def __init__(self, services: Services, project_id: int) -> None:
        self._services, self._store, self._project_id = services, services.store, project_id
        self._texts: list[str] = []
        self._batches: Iterator[EmbedMessage] = iter(())
        self._look_again = self._may_preload = True
        self._size = FIRST_BATCH
        self._report_pause: float = FIRST_REPORT_SECONDS
        self._reported_at = services.clock()

    def refresh(self, job: Job) -> None:
        self._texts, self._batches, self._look_again = (job.request or {}).get("texts", []), iter(()), True

    def next_message(self, under_way: Sequence[Message]) -> Message | None:
        batch = next(self._batches, None)
        if batch is None and self._look_again:
            self._batches, self._look_again = self._look(under_way), False
            batch = next(self._batches, None)
        if batch is None:
            return None
        return self._store.messages.add(self._project_id, Lane.EMBED, _subjects(batch), batch.model_dump())

    def take_back(self, message: Message) -> str | None:
        outcome, now = EmbedOutcome.model_validate(message.outcome or {}), self._services.clock()
        self._look_again = True
        if outcome.stored and outcome.batch_size:
            self._size = outcome.batch_size * (KNOWN_IMAGES_FACTOR if outcome.all_known else 1)
        if now - self._reported_at > self._report_pause:
            self._reported_at, self._report_pause = (
                now,
                min(REPORT_BACKOFF * self._report_pause, LONGEST_REPORT_SECONDS),
            )
            self._store.jobs.wake(self._project_id, Lane.SYNC)
        if message.stage != Stage.CRASHED or outcome.stored:
            return None
        if outcome.device is None and message.error == WORKER_LOST:
            return None
        if outcome.device is None:
            return f"The process that loads the encoder has ended ({message.error}). It may need more memory."
        self._count_crash(message)
        return None

    def _count_crash(self, message: Message) -> None:
        """Only an image that was sent alone is set aside."""
        images = self._store.images.among(EmbedMessage.model_validate(message.body).images)
        if len(images) == 1 and images[0].crashes + 1 >= MAX_CRASHES:
            cause = f"embedding it stopped the process {MAX_CRASHES} times ({message.error}), so it is set aside"
            self._store.images.record_fetches([Fetch(images[0], images[0].digest, error=cause)])
        else:
            self._store.images.count_crash(images)
        self._batches = iter(())

    def _look(self, under_way: Sequence[Message]) -> Iterator[EmbedMessage]:
        """Batches of what is neither embedded nor under way. A retrained encoder follows the pretrained one."""
        store, setup = self._store, self._services.setup(self._project_id)
        if setup.config.why_left_to_annotators or setup.project.backend_url is None:
            return
        taken = {subject for message in under_way for subject in message.subjects}
        batch = partial(EmbedMessage, encoder=setup.encoder_name, encoder_key=setup.encoder.key)
        texts = unembedded_texts(store, setup, {text for text in self._texts if fingerprint(text) not in taken})
        yield from (batch(key=setup.text_key, texts=list(part)) for part in chunks(texts, TEXTS_PER_BATCH))

        for key in setup.encoder_keys:
            if not (found := store.images.unembedded(setup.scope, key, IMAGES_PER_LOOK + len(taken))):
                continue
            if key != setup.encoder.key and setup.version and setup.version.summary["depth"] == Depth.HEAD:
                if digests := sorted({image.digest for image in found if image.digest} - taken):
                    yield batch(key=key, digests=digests)
            else:
                yield from (batch(key=key, images=ids) for ids in self._image_batches(found, taken))
            return
        if self._may_preload and not store.tasks.counts(self._project_id).tasks:
            self._may_preload = False
            yield batch(key=setup.encoder.key)

    def _image_batches(self, found: list[Unembedded], taken: set[str]) -> Iterator[list[ImageId]]:
        """An image's last try is made with nothing else of the project under way, so that a crash is its own."""
        if suspects := [image.id for image in found if image.crashes + 1 >= MAX_CRASHES]:
            if not taken:
                yield suspects[:1]
            return
        free = [image.id for image in found if _name(image.id) not in taken]
        while free:
            ids, free = free[: self._size], free[self._size :]
            yield ids


def _subjects(batch: EmbedMessage) -> list[str]:
    return [*map(_name, batch.images), *batch.digests, *map(fingerprint, batch.texts)]


def _name(image: ImageId) -> str:
    return "{}/{}".format(*image)
