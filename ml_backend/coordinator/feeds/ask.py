"""The ask job: the requests that the sync job has planned, within the caps and the rate, tried again after faults."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from aicl.lmm.backoff import MAX_ATTEMPTS, OUTAGE_DELAY, is_outage, retry_delay
from aicl.lmm.models import ModelName
from aicl.lmm.replies import Failure
from ml_backend.config.lanes import Lane
from ml_backend.planning.lmm_batch import Request, RequestBatch
from ml_backend.project.services import Services
from ml_backend.store.schema import Job, LmmAnswer, Message, Stage
from ml_backend.work.messages import AskMessage, AskOutcome

log = logging.getLogger(__name__)

# The sync job publishes the answers, and plans more requests, this many seconds apart for each in the batch.
REPORT_SECONDS_PER_REQUEST = 1 / 128
# Or as soon as this share of the batch is done, so that the next batch is there in time.
REPORT_SHARE = 0.5


@dataclass
class Traffic:
    """What all projects' requests have in common."""

    dearest_reply: float | None = None
    """The highest cost so far; None until a request has been answered."""
    replies: int = 0
    next_start: float = 0
    """When the rate allows another attempt."""


class Retry(NamedTuple):
    attempts: int
    replies_before: int
    """`Traffic.replies` when its first attempt failed."""
    due: float = 0
    holds_slot: bool = False
    """The provider has asked us to slow down, so no other request takes its place meanwhile."""


class AskFeed:
    def __init__(self, services: Services, traffic: Traffic, project_id: int) -> None:
        self._services, self._store, self._traffic, self._project_id = services, services.store, traffic, project_id
        self._batch: RequestBatch | None = None
        self._wanted: dict[str, Request] = {}
        self._retries: dict[str, Retry] = {}
        self._report_at: float | None = None

    @property
    def waiting(self) -> bool:
        return bool(self._wanted)

    def refresh(self, job: Job) -> None:
        paused = self._store.projects.get(self._project_id).lmm.pause
        self._batch = batch = RequestBatch.model_validate(job.request) if job.request and not paused else None
        self._wanted = {}
        if batch:
            answered = self._store.answers.items(self._project_id, batch.setup, after=batch.last_answer)
            self._wanted = {_name(batch.setup, one): one for one in batch.requests if one.item not in answered}
            self._report_at = self._services.clock() + REPORT_SECONDS_PER_REQUEST * len(batch.requests)
            return
        for message in self._store.messages.under_way([Lane.ASK], self._project_id):
            self._store.messages.withdraw(message.id)

    def next_message(self, under_way: Sequence[Message]) -> Message | None:
        services, traffic, batch, now = self._services, self._traffic, self._batch, self._services.clock()
        resting = {name: retry for name, retry in self._retries.items() if retry.due > now and name in self._wanted}
        # Until one request has worked, they go singly: a bad key or a wrong price then costs one request.
        slots = 1 if traffic.dearest_reply is None else services.environment.lmm_concurrency
        if now < traffic.next_start or len(under_way) + sum(retry.holds_slot for retry in resting.values()) >= slots:
            return None
        taken = {subject for message in under_way for subject in message.subjects}
        if batch is None or not (name := next((n for n in self._wanted if n not in taken and n not in resting), None)):
            return None
        if not all(map(services.lets_images_out, [self._project_id, *batch.lenders])):
            self._wanted = {}
            return None
        if (message := self._book(batch, name)) and services.environment.lmm_rate:
            traffic.next_start = now + 60 / services.environment.lmm_rate
        # Requests in flight are booked at more than they will cost, so the cap is reached only once they are in.
        if not (message or under_way):
            self._wanted = {}
            with self._store.lmm.edit(self._project_id) as lmm:
                lmm.cap_reached = batch.caps_name
        return message

    def take_back(self, message: Message) -> None:
        outcome, [name] = AskOutcome.model_validate(message.outcome or {}), message.subjects
        self._store.ledger.settle(self._project_id, message.booked, outcome.charged, outcome.cost)
        if outcome.stored:
            self._answered(name, outcome)
        elif outcome.halted:
            self._pause(outcome.halted, outcome.retry_after)
        elif outcome.busy or outcome.image_trouble or message.stage == Stage.CRASHED:
            self._retry(message, outcome)

    def _book(self, batch: RequestBatch, name: str) -> Message | None:
        request, model = self._wanted[name], ModelName.parse(batch.model, self._services.environment.lmm_price)
        bound = model.highest_price(request.prompt)
        most = bound and max(bound, self._traffic.dearest_reply or 0)
        body = AskMessage(
            model=batch.model, setup=batch.setup, brief=batch.brief, lenders=batch.lenders, request=request
        )
        with self._store.atomically():
            if not self._store.ledger.book(self._project_id, most, batch.caps):
                return None
            return self._store.messages.add(self._project_id, Lane.ASK, [name], body.model_dump(mode="json"), most)

    def _answered(self, name: str, outcome: AskOutcome) -> None:
        self._wanted.pop(name, None)
        self._retries.pop(name, None)
        self._traffic.replies += 1
        if outcome.charged:
            self._traffic.dearest_reply = max(self._traffic.dearest_reply or 0, outcome.cost or 0)
        running_low = self._batch and len(self._wanted) <= (1 - REPORT_SHARE) * len(self._batch.requests)
        if self._report_at and (running_low or self._services.clock() > self._report_at):
            self._report_at = None
            self._store.jobs.wake(self._project_id, Lane.SYNC)

    def _retry(self, message: Message, outcome: AskOutcome) -> None:
        [name], asked = message.subjects, AskMessage.model_validate(message.body)
        earlier = self._retries.get(name, Retry(0, self._traffic.replies))
        attempts, cause = earlier.attempts + 1, outcome.busy or outcome.image_trouble or message.error or ""
        if is_outage(attempts, self._traffic.replies > earlier.replies_before):
            who = "Images cannot be fetched" if outcome.image_trouble else f"{asked.model} is not answering"
            self._pause(f"{who} ({cause}).", OUTAGE_DELAY)
        elif attempts >= MAX_ATTEMPTS:
            failure = Failure.UNREADABLE if outcome.image_trouble else Failure.SERVER_ERROR
            about = {
                "project_id": self._project_id,
                "setup": asked.setup,
                **asked.request.model_dump(exclude={"prompt"}),
            }
            self._store.answers.add(LmmAnswer(**about, reason=cause, failure=failure, model=asked.model, paid=False))
            self._answered(name, AskOutcome())
        else:
            due = self._services.clock() + retry_delay(attempts, outcome.retry_after)
            self._retries[name] = Retry(attempts, earlier.replies_before, due, holds_slot=bool(outcome.busy))

    def _pause(self, cause: str, seconds: float | None) -> None:
        self._wanted, self._retries = {}, {}
        with self._store.lmm.edit(self._project_id) as lmm:
            if lmm.pause is None:
                log.warning("LMM paused: %s", cause, extra={"project": self._project_id})
                again = f" It is tried again by itself. `aicl retry {self._project_id}` does so at once."
                lmm.pause = cause + again if seconds else cause
                lmm.resume_at = self._services.clock() + seconds if seconds else None


def _name(setup: str, request: Request) -> str:
    return f"{setup} {request.item}"
