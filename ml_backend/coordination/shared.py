"""For any number of machines, through Redis."""

import asyncio
import math
import threading
import time
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import cached_property
from typing import Any

import redis
import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import ConstantBackoff

from aicl.errors import AiclError
from ml_backend.coordination.local import Doorbell, Throttle

CHANNEL, SLOTS, TURN = "aicl:jobs", "aicl:lmm:slots", "aicl:lmm:turn"
# Label Studio may be waiting for the request that rings.
TIMEOUTS: dict[str, Any] = {"socket_timeout": 0.5, "socket_connect_timeout": 0.5}
RESTART_PATIENCE = Retry(ConstantBackoff(0.5), retries=40)
SLOT_SECONDS, RENEW_SECONDS, SLOT_POLL_SECONDS = 10, 1, 0.02

# Slots lapse by Redis's own clock, so those of a worker that has died come free.
HOLD_SLOT = """
local name, seconds, limit = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local now = tonumber(redis.call('TIME')[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
if limit and redis.call('ZCARD', KEYS[1]) >= limit and not redis.call('ZSCORE', KEYS[1], name) then return 0 end
redis.call('ZADD', KEYS[1], now + seconds, name)
return 1
"""


class SharedDoorbell(Doorbell):
    """While Redis is down, jobs are found by polling."""

    poll_seconds = 0.5

    def __init__(self, url: str) -> None:
        super().__init__()
        self._redis = redis.Redis.from_url(url, retry=None, **TIMEOUTS)

    def ring(self) -> None:
        super().ring()
        with suppress(redis.RedisError):
            self._redis.publish(CHANNEL, "")

    def wait(self) -> None:
        assert self._listener.is_alive()
        super().wait()

    @cached_property
    def _listener(self) -> threading.Thread:
        listener = threading.Thread(target=self._listen, daemon=True)
        listener.start()
        return listener

    def _listen(self) -> None:
        while True:
            with suppress(redis.RedisError), self._redis.pubsub() as subscription:
                subscription.subscribe(CHANNEL)
                while True:
                    if subscription.get_message(timeout=60):
                        super().ring()
            time.sleep(self.poll_seconds)


class SharedThrottle(Throttle):
    """While Redis is down, no request starts."""

    def __init__(self, url: str, concurrency: int, per_minute: float | None) -> None:
        super().__init__(concurrency, per_minute)
        self._concurrency = concurrency
        self._redis = redis.asyncio.Redis.from_url(url, retry=RESTART_PATIENCE, **TIMEOUTS)
        self._hold = self._redis.register_script(HOLD_SLOT)
        self._asking_for_slot = asyncio.Lock()

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        name = uuid.uuid4().hex
        async with self._asking_for_slot:
            with _explained_errors():
                while not await self._hold([SLOTS], [name, SLOT_SECONDS, self._concurrency]):
                    await asyncio.sleep(SLOT_POLL_SECONDS)
        renewal = asyncio.create_task(self._renew(name))
        try:
            yield
        finally:
            renewal.cancel()
            with suppress(redis.RedisError):
                await self._redis.zrem(SLOTS, name)

    async def _renew(self, name: str) -> None:
        """This also puts the slot back after a restart."""
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            with suppress(redis.RedisError):
                await self._hold([SLOTS], [name, SLOT_SECONDS])

    async def _take_turn(self) -> float:
        with _explained_errors():
            if await self._redis.set(TURN, "", nx=True, px=math.ceil(1000 * self._interval)):
                return 0
            return max(await self._redis.pttl(TURN), 1) / 1000


def check_redis(url: str) -> None:
    with _explained_errors():
        redis.Redis.from_url(url, retry=None, **TIMEOUTS).ping()


@contextmanager
def _explained_errors() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise AiclError(f"Cannot use Redis ({error}). Start it, or correct AICL_REDIS_URL.") from None
