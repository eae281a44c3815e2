"""Seeing a request through a provider's passing faults."""

import asyncio
from collections.abc import Awaitable, Callable

from aicl.lmm.backoff import MAX_ATTEMPTS, OUTAGE_DELAY, is_outage, retry_delay
from aicl.lmm.client import Reply
from aicl.lmm.faults import LmmBusy, LmmHalted
from aicl.lmm.models import ModelName
from aicl.lmm.replies import Answer, Failure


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
                if is_outage(number, self._replies > replies_before):
                    raise LmmHalted(f"{self._name} is not answering ({cause}).", OUTAGE_DELAY) from None
                await asyncio.sleep(retry_delay(number, fault.retry_after))
            else:
                self._replies += 1
                return reply
        return Reply(Answer(reason=cause, failure=Failure.SERVER_ERROR), self._name.model, paid=False)
