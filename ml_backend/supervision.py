"""Keeping a worker alive, in a process of its own: no import, model or crash can then delay a reply to Label Studio."""

import gc
import logging
import multiprocessing
import os
import secrets
import signal
import socket
import threading
import time
from collections.abc import Collection
from contextlib import suppress

from aicl.errors import AiclError
from ml_backend.config.environment import Environment
from ml_backend.config.lanes import WORK_OF_LANE, Lane, Work
from ml_backend.config.logs import configure_logging
from ml_backend.project.services import Services
from ml_backend.store.formats import require_latest

log = logging.getLogger(__name__)

RESTART_SECONDS = 2
NICENESS = 5
OBJECTS_PER_COLLECTION = 100_000


def work(environment: Environment, only: Collection[Work]) -> None:
    """`aicl worker`. When it is stopped, its work goes to the others at once."""
    configure_logging(environment)
    if not (environment.database_url and environment.redis_url):
        raise AiclError("Set AICL_DATABASE_URL and AICL_REDIS_URL, as for `aicl serve`. Alone, that needs no worker.")
    if Work.LMM in only and not environment.lmm:
        raise AiclError("Set AICL_LMM, as for `aicl serve`: a worker sends images only where that is set.")
    services, kinds = Services(environment), only or [Work.GPU, *([Work.LMM] if environment.lmm else [])]
    require_latest(services.store.engine)
    services.check_servers()
    name = f"{socket.gethostname()}-{secrets.token_hex(3)}"
    log.info("The worker %s takes %s work", name, " and ".join(kinds))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        keep_worker_alive(environment, name, [lane for lane, kind in WORK_OF_LANE.items() if kind in kinds])
    services.store.workers.retire(name)


def keep_worker_alive(environment: Environment, name: str, lanes: Collection[Lane]) -> None:
    while threading.main_thread().is_alive():
        worker = multiprocessing.get_context("spawn").Process(target=_run, args=[environment, name, lanes], daemon=True)
        worker.start()
        try:
            worker.join()
        finally:
            worker.kill()
            worker.join()
        time.sleep(RESTART_SECONDS)
        log.warning("The worker ended with exit code %s; starting another", worker.exitcode)


def _run(environment: Environment, name: str, lanes: Collection[Lane]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    configure_logging(environment)
    # Annotators' requests to a Label Studio on the same machine come first.
    os.nice(NICENESS)
    # By default torch's threads spin for milliseconds on each other, in training, on cores that Label Studio needs.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    # A pass over a large project makes many objects and no cycles, and would set off a full collection each time.
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    try:
        from threadpoolctl import threadpool_limits

        from ml_backend.coordinator.scheduler import Worker
        from ml_backend.project.states import Workshop

        worker = Worker(Workshop(environment, name), lanes)
        # The vote's matrices are small, and BLAS threads that spin would starve the encoder.
        threadpool_limits(1, user_api="blas")
        worker.run()
    except Exception as error:
        log.error("The worker failed: %s", error, exc_info=not isinstance(error, AiclError))
    finally:
        os._exit(1)


def _end_with_parent() -> None:
    """At once, since every job can be cut off and repeated."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(0)
