"""Seeing a request through a provider's passing faults."""

import asyncio
import random
from collections.abc import Awaitable, Callable

from aicl.lmm.client import LmmBusy, LmmHalted, Reply
from aicl.lmm.models import ModelName
from aicl.lmm.replies import Answer, Failure

MAX_ATTEMPTS = 10
ATTEMPTS_BEFORE_OUTAGE = 6
FIRST_DELAY, LONGEST_DELAY, OUTAGE_DELAY = 0.5, 30, 300


class Retrier:
    """Shared by concurrent requests, which lets it tell an outage from one request's bad luck."""

    def __init__(self, name: ModelName) -> None:
        self._name = name
        self._replies = 0

    async def run(self, attempt: Callable[[], Awaitable[Reply]]) -> Reply:
        replies_before = self._replies
        for number in range(1, MAX_ATTEMPTS + 1):
            try:
                reply = await attempt()
            except LmmBusy as fault:
                cause = str(fault)
                if number >= ATTEMPTS_BEFORE_OUTAGE and self._replies == replies_before:
                    raise LmmHalted(f"{self._name} is not answering ({cause}).", OUTAGE_DELAY) from None
                backoff = min(FIRST_DELAY * 2 ** (number - 1), LONGEST_DELAY)
                await asyncio.sleep((fault.retry_after or backoff) * random.uniform(1, 1.2))
            else:
                self._replies += 1
                return reply
        return Reply(Answer(reason=cause, failure=Failure.SERVER_ERROR), self._name.model, paid=False)
