"""For one machine."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Doorbell:
    """Tells a worker to look for jobs. Another process's ring is not heard, so the worker looks often anyway."""

    poll_seconds = 0.05

    def __init__(self) -> None:
        self._rung = threading.Event()

    def ring(self) -> None:
        self._rung.set()

    def wait(self) -> None:
        self._rung.wait(self.poll_seconds)
        self._rung.clear()


class Throttle:
    """Use it within one event loop."""

    def __init__(self, concurrency: int, per_minute: float | None) -> None:
        self._slots = asyncio.Semaphore(concurrency)
        self._interval = 60 / per_minute if per_minute else 0
        self._in_line = asyncio.Lock()
        self._next_start = 0.0

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """Held for a request and its retries."""
        async with self._slots:
            yield

    async def turn(self) -> None:
        """Wait until the rate allows one more attempt."""
        if self._interval:
            async with self._in_line:
                while (seconds := await self._take_turn()) > 0:
                    await asyncio.sleep(seconds)

    async def _take_turn(self) -> float:
        """Returns 0, or how long it is until the next."""
        if (now := time.monotonic()) < self._next_start:
            return self._next_start - now
        self._next_start = now + self._interval
        return 0
