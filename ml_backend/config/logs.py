"""The log, as lines of text or of JSON, with no secret in it."""

import json
import logging
import socket
from datetime import UTC, datetime

from aicl.errors import AiclError
from ml_backend.config.environment import Environment


class LogFormatter(logging.Formatter):
    def __init__(self, environment: Environment) -> None:
        super().__init__()
        self._environment = environment

    def format(self, record: logging.LogRecord) -> str:
        at, redact = datetime.fromtimestamp(record.created, UTC), self._environment.redact
        message = redact(record.getMessage())
        trace = redact(self.formatException(record.exc_info)) if record.exc_info else None
        project = getattr(record, "project", None)
        if self._environment.log_format == "json":
            entry = {"time": at.isoformat(), "level": record.levelname, "logger": record.name, "pid": record.process}
            details = {"project": project, "message": message, "exception": trace}
            return json.dumps(entry | {name: value for name, value in details.items() if value is not None})
        about = f"Project {project}: " if project else ""
        line = f"{at.astimezone():%Y-%m-%d %H:%M:%S} {record.levelname} {about}{' '.join(message.splitlines())}"
        return f"{line}\n{trace}" if trace else line


def configure_logging(environment: Environment) -> None:
    """Our own messages, and only warnings from libraries, whose other messages may hold addresses with secrets."""
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter(environment))
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("ml_backend").setLevel(logging.INFO)


def describe_failure(environment: Environment, lane: str, error: BaseException) -> str:
    """For the status. The trace of an error that is not the user's is left to the log."""
    unexpected = f"The {lane} job failed: {error!r}. See the log on {socket.gethostname()}."
    return environment.redact(str(error) if isinstance(error, AiclError) else unexpected)
