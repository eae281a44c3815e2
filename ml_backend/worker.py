"""`aicl worker`: this machine takes heavy work from a backend's queues."""

import logging
import signal
import socket
from contextlib import AbstractContextManager, suppress

from aicl.errors import AiclError
from ml_backend.config.environment import Environment
from ml_backend.config.lanes import WORK_OF_LANE, Lane, Work
from ml_backend.config.logs import configure_logging
from ml_backend.project.lmm import resume
from ml_backend.project.services import Services
from ml_backend.store.formats import require_latest

log = logging.getLogger(__name__)


def work(environment: Environment, only: Work | None) -> None:
    configure_logging(environment)
    if not (environment.database_url and environment.redis_url):
        raise AiclError("Set AICL_DATABASE_URL and AICL_REDIS_URL, as for `aicl serve`. Alone, that needs no worker.")
    if only is Work.LMM and not environment.lmm:
        raise AiclError("Set AICL_LMM, as for `aicl serve`: a worker sends images only where that is set.")
    services, lanes = (
        Services(environment),
        [lane for lane in lanes_taken(environment) if only in (None, WORK_OF_LANE[lane])],
    )
    require_latest(services.store.engine)
    services.check_label_studio()
    # This worker may have brought a better key.
    for project in services.store.projects.all() if Lane.ASK in lanes else ():
        if project.lmm.pause:
            resume(services.store, project.id)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), taking_work(environment, lanes):
        log.info("The worker on %s takes %s work", socket.gethostname(), ", ".join(lanes))
        while True:
            signal.pause()


def lanes_taken(environment: Environment) -> list[Lane]:
    """Unless an option leaves some out."""
    return [lane for lane, kind in WORK_OF_LANE.items() if environment.lmm or kind is not Work.LMM]


def taking_work(environment: Environment, lanes: list[Lane]) -> AbstractContextManager[None]:
    """Checks Redis first. Celery is imported only here, since one machine does without it."""
    from ml_backend.engine.celery_app import queue_lengths
    from ml_backend.engine.celery_workers import celery_workers

    queue_lengths(environment)
    return celery_workers(environment, lanes)
