"""The object in a lane's child process, which does its messages."""

import logging
from collections.abc import Callable
from pkgutil import resolve_name

from threadpoolctl import threadpool_limits

from aicl.errors import AiclError
from ml_backend.config.environment import Environment
from ml_backend.config.lanes import Lane
from ml_backend.config.logs import describe_failure
from ml_backend.project.services import Services
from ml_backend.store.messages import Superseded
from ml_backend.store.schema import Message

log = logging.getLogger(__name__)

# Named, not imported, so that a process loads torch or an LMM's SDK only if its lane needs it.
FUNCTIONS = {
    Lane.EMBED: "ml_backend.work.embed:Embed",
    Lane.ASK: "ml_backend.work.ask:Ask",
    Lane.TRAIN: "ml_backend.work.train:Train",
}


class Worker:
    def __init__(self, services: Services, function: Callable[[Message], None]) -> None:
        self._services, self._function = services, function

    def perform(self, message_id: str) -> str | None:
        """Returns the error, if there was one."""
        if (message := self._services.store.messages.find(message_id)) is None:
            return None
        try:
            self._function(message)
        except Superseded:
            log.info("A piece of %s work was cancelled, or has gone to another worker", message.lane)
        except Exception as error:
            if not isinstance(error, AiclError):
                log.exception("A piece of %s work failed", message.lane, extra={"project": message.project_id})
            return describe_failure(self._services.environment, message.lane, error)
        return None


def start_worker(environment: Environment, lane: Lane) -> Worker:
    services = Services(environment)
    function = resolve_name(FUNCTIONS[lane])(services)
    # NumPy's matrices here are small, and BLAS threads that spin would starve the encoder.
    threadpool_limits(1, user_api="blas")
    return Worker(services, function)
