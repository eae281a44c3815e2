import asyncio
import threading
import time
from itertools import pairwise

import pytest

from aicl.errors import AiclError
from ml_backend.coordination.local import Throttle
from ml_backend.coordination.shared import SharedDoorbell, SharedThrottle, check_redis
from ml_backend.demo.processes import free_port
from tests.support.programs import redis

pytestmark = pytest.mark.server


@pytest.fixture
def redis_url():
    with redis(port := free_port()):
        yield f"redis://127.0.0.1:{port}"


@pytest.mark.parametrize("shared", [False, True])
def test_workers_keep_to_one_concurrency_and_one_rate(redis_url, shared):
    starts, in_flight = [], [0]

    async def request(throttle):
        async with throttle.slot():
            await throttle.turn()
            starts.append(time.monotonic())
            in_flight.append(in_flight[-1] + 1)
            await asyncio.sleep(0.4)
            in_flight.append(in_flight[-1] - 1)

    async def run():
        throttles = [SharedThrottle(redis_url, 3, 1200) for _ in range(3)] if shared else [Throttle(3, 1200)] * 3
        await asyncio.gather(*(request(throttle) for throttle in throttles * 3))

    asyncio.run(run())
    assert (len(starts), max(in_flight)) == (9, 3)
    assert sum(later - earlier for earlier, later in pairwise(starts[:3])) > 0.07


def test_a_ring_is_heard_in_another_process_and_harmless_without_redis(redis_url):
    listener = SharedDoorbell(redis_url)
    listener.poll_seconds = 3600
    waiting = threading.Thread(target=listener.wait, daemon=True)
    waiting.start()
    for _ in range(100):
        SharedDoorbell(redis_url).ring()
        waiting.join(0.1)
    assert not waiting.is_alive()

    nowhere = f"redis://:a-long-password@127.0.0.1:{free_port()}"
    SharedDoorbell(nowhere).ring()
    with pytest.raises(AiclError, match="correct AICL_REDIS_URL") as refusal:
        check_redis(nowhere)
    assert "a-long-password" not in str(refusal.value)
