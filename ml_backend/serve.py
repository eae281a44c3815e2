"""`aicl serve`: the web server, with a worker beside it."""

import logging
import socket
import threading
from collections.abc import Collection

import uvicorn
from filelock import FileLock, Timeout

from aicl.errors import AiclError
from ml_backend.config.environment import Environment
from ml_backend.config.lanes import WORK_OF_LANE, Lane, Work
from ml_backend.config.logs import configure_logging
from ml_backend.fingerprint import fingerprint
from ml_backend.project.services import Services
from ml_backend.store.formats import migrate
from ml_backend.supervision import keep_worker_alive
from ml_backend.web.app import create_app
from ml_backend.web.refusals import ReasonPhraseProtocol

log = logging.getLogger(__name__)

ANY_HOST = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def serve(environment: Environment, host: str, port: int, leave: Collection[Work] = ()) -> None:
    configure_logging(environment)
    if leave and not environment.redis_url:
        raise AiclError("--leave hands work to `aicl worker`, which needs AICL_DATABASE_URL and AICL_REDIS_URL.")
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
    # Or each reply on a kept-alive connection waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    local_host = ANY_HOST.get(host, host)
    local_url = f"http://{f'[{local_host}]' if ':' in local_host else local_host}:{listener.getsockname()[1]}"
    environment.address_file.write_text(local_url)
    environment.url = environment.url or local_url

    services = Services(environment)
    services.check_servers()
    migrate(services.store.engine)
    app = create_app(services)
    # The lock makes this name unique, so a restart can take over the last run's jobs without waiting.
    name = f"{socket.gethostname()}-{fingerprint(environment.data_folder.resolve())[:6]}"
    lanes = [lane for lane in Lane if WORK_OF_LANE.get(lane) not in leave]
    threading.Thread(target=keep_worker_alive, args=[environment, name, lanes], daemon=True).start()
    log.info("Serving %s for Label Studio at %s", environment.url, environment.label_studio_url)
    log.info("The manager's console is at %s/console/; `aicl secret` prints its password", environment.url)
    log.info(f"Images go to {services.lmm}" if services.lmm else "No LMM is set, so no image is sent out")
    config = uvicorn.Config(
        app, http=ReasonPhraseProtocol, log_config=None, access_log=False, timeout_graceful_shutdown=5
    )
    uvicorn.Server(config).run([listener])
