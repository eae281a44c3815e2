"""The running backend, as the CLI and other programs reach it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from time import sleep
from typing import Any

import httpx

from aicl.errors import AiclError
from ml_backend.config.environment import DEFAULT_PORT, USER_NAME, Environment
from ml_backend.config.lanes import RECURRING_LANES, Lane
from ml_backend.reports.status import Status

# How often the status is asked for while a command waits.
POLL_SECONDS = 0.2


class Backend:
    def __init__(self, environment: Environment | None = None) -> None:
        environment = environment or Environment.read()
        left = environment.address_file
        self.url = environment.url or (left.read_text() if left.exists() else f"http://127.0.0.1:{DEFAULT_PORT}")
        self._http = httpx.Client(auth=(USER_NAME, environment.secret), timeout=httpx.Timeout(None, connect=5))

    def call(self, method: str, path: str, **options: Any) -> Any:
        with self.stream(method, path, **options) as reply:
            reply.read()
            return reply.json()

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, f"{self.url}/api/projects{path}", **options) as reply:
                if not reply.is_success:
                    raise self._refusal(reply)
                yield reply
        except httpx.TransportError as error:
            raise AiclError(
                f"Cannot reach the backend at {self.url} ({error or type(error).__name__}). "
                "Start it with `aicl serve`, or correct AICL_URL."
            ) from None

    def status(self, project_id: int) -> Status:
        return Status.model_validate(self.call("GET", f"/{project_id}"))

    def watch(
        self, project_id: int, lanes: Collection[str] = RECURRING_LANES, pause: float = POLL_SECONDS
    ) -> Iterator[Status]:
        """The status, again and again, for as long as the jobs of those lanes can make progress."""
        while True:
            status = self.status(project_id)
            if not status.connected:
                raise AiclError(status.next_step)
            if error := next((job.error for lane, job in status.jobs.items() if lane in lanes and job.error), None):
                raise AiclError(error)
            yield status
            sleep(pause)

    def catch_up(self, project_id: int) -> None:
        """Wait until the backend has read what Label Studio holds now."""
        ticket = self.call("POST", f"/{project_id}/sync")
        next(status for status in self.watch(project_id, [Lane.SYNC]) if status.jobs[Lane.SYNC].finished >= ticket)

    def read_labels(self, project_id: int) -> None:
        """As `catch_up`, but the project need not be connected any more."""
        self._await_sync(project_id, self.call("POST", f"/{project_id}/sync"))

    def settle(self, project_id: int) -> Iterator[Status]:
        """The status until the backend has done all that follows from what Label Studio holds now."""
        ticket = self.call("POST", f"/{project_id}/sync")
        for status in self.watch(project_id):
            yield status
            if status.settled >= ticket:
                return

    def disconnect(self, project_id: int) -> None:
        self._await_sync(project_id, self.call("POST", f"/{project_id}/disconnect"))

    def _await_sync(self, project_id: int, ticket: int) -> None:
        while (job := self.status(project_id).jobs[Lane.SYNC]).finished < ticket:
            if job.error:
                raise AiclError(job.error)
            sleep(POLL_SECONDS)

    def follow(self, project_id: int, lane: Lane, ticket: int) -> Iterator[dict[str, Any]]:
        """A one-off job's progress reports; the last is its result."""
        # Loading needs no other job, so another's error says nothing of its outcome.
        for status in self.watch(project_id, () if lane is Lane.LOAD else RECURRING_LANES):
            job = status.jobs[lane]
            ended = job.finished >= ticket or not job.busy
            if ended and (job.error or not job.result):
                raise AiclError(job.error or "The job was cancelled.")
            yield job.result or {}
            if ended:
                return

    def _refusal(self, reply: httpx.Response) -> AiclError:
        reply.read()
        if reply.status_code == 401:
            return AiclError(
                f"The backend at {self.url} has another secret. Use the AICL_HOME that `aicl serve` uses, "
                "or set AICL_SECRET to what `aicl secret` prints there."
            )
        if "x-reason" in reply.headers:
            return AiclError(reply.json()["detail"])
        return AiclError(
            f"The server at {self.url} answered {reply.status_code}. Check AICL_URL and the backend's log."
        )
