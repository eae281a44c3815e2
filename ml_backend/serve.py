"""`aicl serve`: the web server, with the coordinator in a child process, where no slow pass can delay a reply."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack
from functools import partial
from typing import Any

import uvicorn

from aicl.errors import AiclError
from ml_backend.config.environment import Environment
from ml_backend.config.lanes import WORK_OF_LANE, Work
from ml_backend.config.logs import configure_logging
from ml_backend.engine.child_process import ChildProcess, ProcessEnded
from ml_backend.engine.processes import keep_returning_memory, prepare_background_process
from ml_backend.project.services import Services
from ml_backend.store.formats import migrate
from ml_backend.web.app import create_app
from ml_backend.web.refusals import ReasonPhraseProtocol
from ml_backend.worker import lanes_taken, taking_work

log = logging.getLogger(__name__)

COORDINATOR = "ml_backend.coordinator.coordinator:start_coordinator"
# How long to wait before a coordinator that has ended is started again.
RESTART_SECONDS = 2
ANY_HOST = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def serve(environment: Environment, host: str, port: int, leave: Collection[Work] = ()) -> None:
    configure_logging(environment)
    keep_returning_memory()
    if leave and not environment.redis_url:
        raise AiclError("--leave hands work to `aicl worker`, which needs AICL_DATABASE_URL and AICL_REDIS_URL.")
    with environment.sole_use("Stop it, or set another AICL_HOME."), ExitStack() as running:
        listener = _listen(environment, host, port)
        services = Services(environment)
        services.check_label_studio()
        lanes = [lane for lane in lanes_taken(environment) if WORK_OF_LANE[lane] not in leave]
        migrate(services.store.engine)
        if environment.redis_url:
            running.enter_context(taking_work(environment, lanes))
        prepare = partial(prepare_background_process, environment)
        coordinator = ChildProcess(COORDINATOR, environment, lanes, prepare=prepare)
        running.callback(coordinator.stop)
        app = create_app(services, CoordinatorPools(coordinator))
        threading.Thread(target=_keep_running, args=[coordinator], daemon=True).start()
        log.info("Serving %s for Label Studio at %s", environment.url, environment.label_studio_url)
        log.info("The manager's console is at %s/console/; `aicl secret` prints its password", environment.url)
        log.info(f"Images go to {services.lmm}" if services.lmm else "No LMM is set, so no image is sent out")
        config = uvicorn.Config(
            app, http=ReasonPhraseProtocol, log_config=None, access_log=False, timeout_graceful_shutdown=5
        )
        uvicorn.Server(config).run([listener])


def _keep_running(coordinator: ChildProcess) -> None:
    while threading.main_thread().is_alive():
        try:
            coordinator.call("run")
        except (ProcessEnded, AiclError) as error:
            time.sleep(RESTART_SECONDS)
            log.warning("The coordinator ended (%s); starting another", error)


class CoordinatorPools:
    def __init__(self, coordinator: ChildProcess) -> None:
        self._coordinator = coordinator

    def ask(self, question: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._coordinator.call("ask", partial(question, **kwargs), *args)
        except ProcessEnded:
            raise AiclError("The backend is restarting. Try again in a moment.") from None


def _listen(environment: Environment, host: str, port: int) -> socket.socket:
    """This also tells the environment, and the other commands, the backend's address."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise AiclError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port.") from None
    # Or each reply on a kept-alive connection waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    local_host = ANY_HOST.get(host, host)
    local_url = f"http://{f'[{local_host}]' if ':' in local_host else local_host}:{listener.getsockname()[1]}"
    environment.address_file.write_text(local_url)
    environment.url = environment.url or local_url
    return listener
