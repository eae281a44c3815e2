"""One attempt at one LMM request. The coordinator has booked it, and decides whether it is tried again."""

import asyncio
import threading
from functools import lru_cache

from aicl.errors import AiclError, ImageUnavailable, UnreadableImage
from aicl.io.images import anonymous_jpeg
from aicl.lmm.client import Lmm, Reply
from aicl.lmm.faults import LmmBusy, LmmHalted
from aicl.lmm.prompts import IMAGE_SIDE
from aicl.lmm.replies import Answer, Failure
from ml_backend.label_studio.client import LabelStudioError
from ml_backend.planning.lmm_batch import PromptImage
from ml_backend.project.services import Services
from ml_backend.store.counters import Total
from ml_backend.store.schema import LmmAnswer, Message
from ml_backend.work.messages import AskMessage, AskOutcome

# Pictures kept in memory, since the same examples are in many prompts.
CACHED_PICTURES = 512


class Ask:
    def __init__(self, services: Services) -> None:
        self._services, self._store = services, services.store
        self._picture = lru_cache(CACHED_PICTURES)(self._load_picture)
        self._lmm: Lmm | None = None
        # The SDK's connections belong to one event loop, which all requests share.
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def __call__(self, message: Message) -> None:
        services, asked = self._services, AskMessage.model_validate(message.body)
        if asked.model != str(services.lmm):
            raise AiclError("A worker has another LMM than the backend. Give it the same AICL_LMM.")
        try:
            parts = [part if isinstance(part, str) else self._picture_of(part) for part in asked.request.prompt]
        except (ImageUnavailable, LabelStudioError) as error:
            self._note(message, AskOutcome(image_trouble=services.environment.redact(str(error))))
        except UnreadableImage as error:
            self._record(message, asked, Reply(Answer(reason=str(error), failure=Failure.UNREADABLE), "", paid=False))
        else:
            if all(map(services.lets_images_out, [message.project_id, *asked.lenders])):
                self._store.counters.add(Total.LMM_REQUESTS, self._send(message, asked, parts))

    def _send(self, message: Message, asked: AskMessage, parts: list[str | bytes]) -> str:
        """Returns the outcome, as the metrics name it."""
        # This raises if the request has gone to another worker, and keeps its booking should this one be lost.
        self._note(message, AskOutcome(charged=True))
        try:
            reply = asyncio.run_coroutine_threadsafe(self._ask(asked, parts), self._loop).result()
        except LmmBusy as fault:
            busy = self._services.environment.redact(str(fault))
            self._note(message, AskOutcome(charged=fault.maybe_charged, busy=busy, retry_after=fault.retry_after))
            return fault.kind
        except LmmHalted as halt:
            self._note(
                message, AskOutcome(halted=self._services.environment.redact(str(halt)), retry_after=halt.retry_after)
            )
            return "halted"
        self._record(message, asked, reply)
        return reply.answer.failure or "answered"

    async def _ask(self, asked: AskMessage, parts: list[str | bytes]) -> Reply:
        environment, model = self._services.environment, self._services.lmm
        assert model is not None
        self._lmm = self._lmm or Lmm(model, environment.lmm_url, environment.lmm_timeout)
        return await self._lmm.ask(parts, asked.brief)

    def _record(self, message: Message, asked: AskMessage, reply: Reply) -> None:
        about = {"project_id": message.project_id, "setup": asked.setup, **asked.request.model_dump(exclude={"prompt"})}
        said = vars(reply.answer) | {"reason": self._services.environment.redact(reply.answer.reason)}
        outcome = AskOutcome(stored=True, charged=reply.paid, cost=reply.cost)
        with self._store.messages.noting(message.id, outcome.model_dump()):
            self._store.answers.add(LmmAnswer(**about, **said, model=reply.model, paid=reply.paid))

    def _note(self, message: Message, outcome: AskOutcome) -> None:
        self._store.messages.note(message.id, outcome.model_dump())

    def _picture_of(self, image: PromptImage) -> bytes:
        task_id, position = (image, 0) if isinstance(image, int) else image
        if not (found := self._store.images.among([(task_id, position)])):
            raise UnreadableImage(f"task {task_id} has been deleted, or has lost an image")
        return self._picture(task_id, position, found[0].address_key, found[0].digest)

    def _load_picture(self, task_id: int, position: int, *_version: str | None) -> bytes:
        """The further arguments keep the picture of an image that has since been replaced from being used again."""
        address = self._store.images.of_tasks([task_id])[task_id][position].address
        try:
            return self._services.decoder.run(
                anonymous_jpeg, self._services.downloader.fetch(task_id, address), IMAGE_SIDE
            )
        except ImageUnavailable as error:
            raise ImageUnavailable(f"task {task_id}: {error}") from None
