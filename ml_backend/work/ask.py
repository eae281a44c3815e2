"""The job that sends a project's requests to the LMM, within its cap."""

import asyncio
import logging
import time
from collections import deque
from functools import lru_cache, partial

from aicl.errors import AiclError, UnreadableImage
from aicl.io.images import anonymous_jpeg
from aicl.lmm.client import Lmm, LmmBusy, LmmHalted, Reply
from aicl.lmm.prompts import IMAGE_SIDE
from aicl.lmm.replies import Answer, Failure
from aicl.lmm.retries import Retrier
from ml_backend.config.lanes import Lane
from ml_backend.coordination.local import Throttle
from ml_backend.fingerprint import fingerprint
from ml_backend.planning.lmm_planner import Order, Request
from ml_backend.project.states import Workshop
from ml_backend.store.counters import Total
from ml_backend.store.ledger import Booking, Caps
from ml_backend.store.schema import Job, LmmAnswer

log = logging.getLogger(__name__)

REFRESH_SECONDS, SLICE_SECONDS, IDLE_SECONDS = 1, 30, 0.1
PREPARED_AHEAD = 8
CACHED_PICTURES = 512


class CapReached(Exception):
    pass


class AskJob:
    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop
        # The SDK's connections belong to one event loop, so the loop outlives each run.
        self._runner = asyncio.Runner()
        self._lmm: Lmm | None = None
        self._throttle = workshop.new_throttle()

    def __call__(self, job: Job) -> None:
        workshop, environment = self._workshop, self._workshop.environment
        if workshop.lmm is None or workshop.store.projects.get(job.project_id).lmm_pause:
            return
        try:
            self._lmm = self._lmm or Lmm(workshop.lmm, environment.lmm_url, environment.lmm_timeout)
            self._runner.run(Dispatch(workshop, job.project_id, self._lmm, self._throttle).run())
        except LmmHalted as halt:
            log.warning("LMM paused: %s", halt, extra={"project": job.project_id})
            resume_at = workshop.clock() + halt.retry_after if halt.retry_after else None
            again = f"It is tried again by itself, or at once by `aicl retry {job.project_id}`." if resume_at else ""
            workshop.store.projects.update(job.project_id, lmm_pause=f"{halt} {again}".strip(), lmm_resume_at=resume_at)


class Dispatch:
    """One run. Whatever stops it, the requests in flight are seen through, since they are paid for."""

    def __init__(self, workshop: Workshop, project_id: int, lmm: Lmm, throttle: Throttle) -> None:
        self._workshop, self._store, self._project_id, self._lmm = workshop, workshop.store, project_id, lmm
        self._retrier, self._throttle = Retrier(lmm.name), throttle
        self._picture = lru_cache(CACHED_PICTURES)(self._load_picture)
        self._waiting: deque[tuple[Order, Request]] = deque()
        self._taken: set[str] = set()
        self._started, self._refreshed = time.monotonic(), 0.0
        self._underway = 0
        self._stop: BaseException | None = None

    async def run(self) -> None:
        # A run that the store failed may have left a booking open, which this one would wait on for ever.
        self._store.workers.release(self._workshop.worker, Lane.ASK)
        # Until one request has worked, they go singly: a bad key or a wrong price then costs one request.
        while self._lmm.dearest_reply is None and (next_one := self._next()):
            await self._handle(*next_one)
        senders = self._workshop.environment.lmm_concurrency + PREPARED_AHEAD
        await asyncio.gather(*(self._keep_sending() for _ in range(senders)))
        if self._stop and not isinstance(self._stop, CapReached):
            raise self._stop

    async def _keep_sending(self) -> None:
        while (next_one := self._next()) or (self._underway and not self._stop):
            await (self._handle(*next_one) if next_one else asyncio.sleep(IDLE_SECONDS))

    def _next(self) -> tuple[Order, Request] | None:
        try:
            return self._claim_next()
        except Exception as error:
            self._stop = self._stop or error
            return None

    def _claim_next(self) -> tuple[Order, Request] | None:
        if time.monotonic() - self._refreshed > REFRESH_SECONDS:
            self._refresh()
        while self._waiting and not self._stop:
            order, request = self._waiting.popleft()
            if self._store.workers.claim(self._workshop.worker, self._project_id, Lane.ASK, [_name(order, request)]):
                self._taken.add(_name(order, request))
                # Another worker may have answered it, and let go, since the order was read.
                if request.item not in self._answered(order):
                    return order, request
                self._release(order, request)
        return None

    def _answered(self, order: Order) -> set[str]:
        return self._store.answers.items(self._project_id, order.setup, after=order.last_answer)

    def _release(self, order: Order, request: Request) -> None:
        self._store.workers.release(self._workshop.worker, Lane.ASK, [_name(order, request)])

    def _refresh(self) -> None:
        """Let the sync job publish the answers so far, and take up its latest order."""
        jobs, self._refreshed = self._store.jobs, time.monotonic()
        if self._taken:
            jobs.wake(self._project_id, Lane.SYNC)
        self._waiting.clear()
        giving_way = self._refreshed - self._started > SLICE_SECONDS and jobs.any_due(Lane.ASK, self._project_id)
        if not giving_way and (queue := self._store.projects.lmm_queue(self._project_id)):
            order = Order.model_validate(queue)
            if order.model != str(self._lmm.name):
                self._stop = AiclError(f"The worker {self._workshop.worker} has another AICL_LMM than the backend.")
            if not all(map(self._workshop.lets_images_out, [self._project_id, *order.lenders])):
                return
            answered = self._answered(order)
            fresh = (r for r in order.requests if r.item not in answered and _name(order, r) not in self._taken)
            self._waiting.extend((order, request) for request in fresh)

    async def _handle(self, order: Order, request: Request) -> None:
        self._underway += 1
        try:
            await self._send(order, request)
            self._release(order, request)
        except Exception as error:
            self._stop = self._stop or error
        finally:
            self._underway -= 1

    async def _send(self, order: Order, request: Request) -> None:
        try:
            parts = await asyncio.to_thread(self._with_pictures, request.prompt)
        except UnreadableImage as error:
            self._record(order, request, Reply(Answer(reason=str(error), failure=Failure.UNREADABLE), "", paid=False))
            return
        async with self._throttle.slot():
            reply = await self._retrier.run(partial(self._attempt, order, request, parts))
        if reply.answer.failure is Failure.SERVER_ERROR:
            self._record(order, request, reply)

    async def _attempt(self, order: Order, request: Request, parts: list[str | bytes]) -> Reply:
        if not self._stop:
            await self._throttle.turn()
        claim = _name(order, request)
        booked = await self._book(claim, order.caps, parts)
        close = partial(self._store.ledger.close, self._project_id, claim, booked)
        try:
            reply = await self._lmm.ask(parts, order.brief)
        except (LmmBusy, LmmHalted) as fault:
            close(charged=isinstance(fault, LmmBusy) and fault.maybe_charged)
            self._store.counters.add(Total.LMM_REQUESTS, str(fault) if isinstance(fault, LmmBusy) else "halted")
            raise
        if not reply.paid:
            close(charged=False)
        self._record(order, request, reply, overbooked=booked - reply.cost if booked and reply.cost else 0)
        self._store.counters.add(Total.LMM_REQUESTS, reply.answer.failure or "answered")
        return reply

    async def _book(self, claim: str, caps: Caps, parts: list[str | bytes]) -> float | None:
        """Returns the amount booked."""
        while not self._stop:
            bound = self._lmm.name.highest_price(parts)
            most = bound and max(bound, self._lmm.dearest_reply or 0)
            match self._store.ledger.book(self._project_id, claim, most, caps):
                case Booking.MADE:
                    return most
                case Booking.WAIT:
                    await asyncio.sleep(IDLE_SECONDS)
                case Booking.CAP_REACHED:
                    raise CapReached
        raise self._stop

    def _record(self, order: Order, request: Request, reply: Reply, overbooked: float = 0) -> None:
        about = {"project_id": self._project_id, "setup": order.setup, "item": request.item, "shown": request.shown}
        said = vars(reply.answer) | {"reason": self._workshop.environment.redact(reply.answer.reason)}
        self._store.answers.add(LmmAnswer(**about, **said, model=reply.model, paid=reply.paid), overbooked)

    def _with_pictures(self, prompt: list[int | str]) -> list[str | bytes]:
        return [part if isinstance(part, str) else self._picture(part) for part in prompt]

    def _load_picture(self, task_id: int) -> bytes:
        task = self._store.tasks.whole([task_id]).get(task_id)
        if task is None:
            raise UnreadableImage(f"task {task_id} has been deleted")
        return anonymous_jpeg(self._workshop.downloader.fetch(task_id, task.address), IMAGE_SIDE)


def _name(order: Order, request: Request) -> str:
    return fingerprint(order.setup, request.item)
