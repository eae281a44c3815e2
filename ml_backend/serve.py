"""`aicl serve`: the web server, with a worker process that it keeps alive.

The worker has a process to itself so that no import, model or crash can delay a reply to Label Studio.
"""

import logging
import multiprocessing
import socket
import threading
import time

import uvicorn
from filelock import FileLock, Timeout

from aicl.errors import AiclError
from ml_backend.environment import Environment
from ml_backend.jobs.worker import run_worker
from ml_backend.label_studio.client import LabelStudioUnreachable
from ml_backend.logs import configure_logging
from ml_backend.services import Services
from ml_backend.web.app import create_app
from ml_backend.web.refusals import ReasonPhraseProtocol

log = logging.getLogger(__name__)

RESTART_SECONDS = 2
ANY_HOST = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def serve(environment: Environment, host: str, port: int) -> None:
    configure_logging()
    lock = FileLock(environment.data_folder / "serve.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise AiclError(
            f"Another `aicl serve` is using {environment.home}. Stop it, or set another AICL_HOME."
        ) from None
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise AiclError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port.") from None
    local_host = ANY_HOST.get(host, host)
    local_url = f"http://{f'[{local_host}]' if ':' in local_host else local_host}:{listener.getsockname()[1]}"
    environment.address_file.write_text(local_url)
    environment.url = environment.url or local_url

    services = Services(environment)
    try:
        services.label_studio.check_access()
    except LabelStudioUnreachable as error:
        log.warning("%s", error)
    app = create_app(services)
    threading.Thread(target=_keep_worker_alive, args=[environment], daemon=True).start()
    log.info("Serving %s for Label Studio at %s", environment.url, environment.label_studio_url)
    log.info("The manager's console is at %s/console/; `aicl secret` prints its password", environment.url)
    log.info(f"Images go to {services.lmm}" if services.lmm else "No LMM is set, so no image leaves this machine")
    config = uvicorn.Config(app, http=ReasonPhraseProtocol, log_level="warning", timeout_graceful_shutdown=5)
    uvicorn.Server(config).run([listener])


def _keep_worker_alive(environment: Environment) -> None:
    while threading.main_thread().is_alive():
        worker = multiprocessing.get_context("spawn").Process(target=run_worker, args=[environment], daemon=True)
        worker.start()
        worker.join()
        time.sleep(RESTART_SECONDS)
        log.warning("The worker ended with exit code %s; starting another", worker.exitcode)
