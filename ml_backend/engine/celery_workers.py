"""The engine for several machines: a machine's Celery workers, one for each lane that it takes.

Each uses Celery's pool of threads, and hands its messages to an `Executor`. So the Celery process never loads a model
and always answers the coordinator, and crashes and time limits are handled as on one machine.
"""

import logging
import secrets
import socket
import threading
import time
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess

from celery import signals
from celery.exceptions import CPendingDeprecationWarning

from ml_backend.config.environment import Environment
from ml_backend.config.lanes import Lane
from ml_backend.config.logs import configure_logging
from ml_backend.engine.celery_app import create_app, queue_name
from ml_backend.engine.child_process import SPAWN, end_with_parent
from ml_backend.engine.executor import Executor
from ml_backend.store import open_store
from ml_backend.store.database import StoreUnavailable

log = logging.getLogger(__name__)

# How often a worker that has ended is looked for, and started again.
RESTART_SECONDS = 2
# How long a stopping worker has to finish what it is running. Docker waits 10 seconds.
STOP_SECONDS = 8
# How often a message is put back when the store is down. After that the coordinator sends it again.
MAX_RETRIES = 3


@contextmanager
def celery_workers(environment: Environment, lanes: Collection[Lane]) -> Iterator[None]:
    """Keep them running for the length of the block."""
    stopping = threading.Event()
    processes = {lane: _start(environment, lane) for lane in lanes}

    def restart_ended() -> None:
        while not stopping.wait(RESTART_SECONDS):
            for lane in [lane for lane, process in processes.items() if not process.is_alive()]:
                log.warning("The %s worker ended with exit code %s; starting another", lane, processes[lane].exitcode)
                processes[lane] = _start(environment, lane)

    (watcher := threading.Thread(target=restart_ended, daemon=True)).start()
    try:
        yield
    finally:
        stopping.set()
        watcher.join()
        deadline = time.monotonic() + STOP_SECONDS
        for process in processes.values():
            process.terminate()
        for process in processes.values():
            process.join(max(deadline - time.monotonic(), 0))
            process.kill()


def _start(environment: Environment, lane: Lane) -> BaseProcess:
    process = SPAWN.Process(target=_work, args=[environment, lane])
    process.start()
    return process


def _work(environment: Environment, lane: Lane) -> None:
    end_with_parent()
    configure_logging(environment)
    # With a receiver for this, Celery leaves the log as it is.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    warnings.simplefilter("ignore", CPendingDeprecationWarning)
    signals.heartbeat_sent.connect(lambda **_: environment.alive_file.touch(), weak=False)
    app, executor, name = (
        create_app(environment),
        Executor.for_lane(environment, open_store(environment), lane),
        queue_name(lane),
    )

    @app.task(name=name, autoretry_for=(StoreUnavailable,), max_retries=MAX_RETRIES, retry_backoff=True)
    def run(message_id: str) -> None:
        executor.run(message_id)

    options = {"pool_cls": "threads", "concurrency": executor.limits.at_once, "queues": [name], "quiet": True}
    hostname = f"{name}.{secrets.token_hex(3)}@{socket.gethostname()}"
    try:
        app.Worker(hostname=hostname, without_gossip=True, without_mingle=True, **options).start()
    finally:
        executor.stop()
