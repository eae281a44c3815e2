"""A private Label Studio and backend to measure, and a simulated expert."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from label_config import template
from ml_backend.bench import Figures
from ml_backend.client import Backend
from ml_backend.config.environment import Environment
from ml_backend.demo.local_label_studio import LocalLabelStudio
from ml_backend.demo.processes import free_port, running
from ml_backend.label_studio.client import LabelStudio
from ml_backend.label_studio.replies import Json
from ml_backend.planning.picks import FEWEST_SHOWN_PICKS, Plan
from ml_backend.planning.queue import PICK_CEILING
from ml_backend.reports.status import Status
from ml_backend.store import open_store

# How often the status and the memory are read.
POLL_SECONDS = 0.1


class Wait(NamedTuple):
    """Seconds from a submit's reply."""

    next_picks: float
    whole_pass: float
    """The pass goes on to rewrite the spares."""


class Rig:
    def __init__(self, server: LocalLabelStudio, server_pid: int, environment: Environment, backend_pid: int) -> None:
        self.environment, self.backend = environment, Backend(environment)
        self.store = open_store(environment)
        self.label_studio = LabelStudio(server.url, server.token)
        self.server_process, self._backend_process = psutil.Process(server_pid), psutil.Process(backend_pid)

    def call(self, method: str, path: str, body: object = None) -> Any:
        """To Label Studio."""
        return self.label_studio.http.request(method, path, json=body).raise_for_status().json()

    def new_project(self, classes: Sequence[str]) -> int:
        return self.label_studio.create_project("Benchmark", template("single_choice", list(classes)))

    def until(self, project_id: int, reached: Callable[[Status], object]) -> None:
        next(status for status in self.backend.watch(project_id, pause=POLL_SECONDS) if reached(status))

    def label_next(self, project_id: int, label_for: Callable[[Json], str]) -> int:
        """Returns the task's id."""
        task = self.call("GET", f"/api/projects/{project_id}/next")
        result = {"from_name": "label", "to_name": "image", "type": "choices", "value": {"choices": [label_for(task)]}}
        shown = next((prediction["id"] for prediction in task["predictions"]), None)
        self.call("POST", f"/api/tasks/{task['id']}/annotations/", {"result": [result], "parent_prediction": shown})
        return task["id"]

    def time_a_label(self, project_id: int, label_for: Callable[[Json], str]) -> Wait:
        before = self.backend.status(project_id).labelling
        task_id = self.label_next(project_id, label_for)
        started, given = time.perf_counter(), before.labelled + before.reviewed
        self.until(project_id, lambda _: self._picks_follow(project_id, task_id))
        next_picks = time.perf_counter() - started
        self.until(project_id, lambda status: status.labelling.labelled + status.labelling.reviewed > given)
        return Wait(next_picks, time.perf_counter() - started)

    def _picks_follow(self, project_id: int, labelled_task: int) -> bool:
        """Whether the plan has taken that label in, and its first picks are in Label Studio."""
        planned = Plan.model_validate(self.store.projects.get(project_id).queue.plan).tasks
        tasks = self.store.tasks.among([labelled_task, *planned[:FEWEST_SHOWN_PICKS]])
        taken_in = bool(tasks.pop(labelled_task).labels) and labelled_task not in planned
        return taken_in and all(task.score is not None and task.score < PICK_CEILING for task in tasks.values())

    @contextmanager
    def stage(self, name: str, figures: Figures) -> Iterator[None]:
        """Adds the block's seconds, and the peak memory of all the backend's processes together."""
        ended, peaks, started = threading.Event(), [0], time.perf_counter()

        def sample() -> None:
            while True:
                with suppress(psutil.Error):
                    processes = [self._backend_process, *self._backend_process.children(recursive=True)]
                    peaks.append(sum(process.memory_info().rss for process in processes))
                if ended.wait(POLL_SECONDS):
                    return

        threading.Thread(target=sample, daemon=True).start()
        yield
        ended.set()
        figures |= {
            f"{name}_seconds": round(time.perf_counter() - started, 1),
            f"{name}_gb": round(max(peaks) / 1e9, 2),
        }


@contextmanager
def started_rig(folder: Path, device: str | None) -> Iterator[Rig]:
    """The backend has a personal access token, so a long run outlives several of its access tokens."""
    server, port = LocalLabelStudio(folder / "label-studio", free_port()), free_port()
    with server.started() as server_process:
        token = LabelStudio(server.url, server.token).http.post("/api/token/").json()["token"]
        own = {"LABEL_STUDIO_URL": server.url, "LABEL_STUDIO_API_KEY": token, "AICL_DEVICE": device or ""}
        for name in [name for name in os.environ if name.startswith("AICL_")]:
            del os.environ[name]
        os.environ.update(own, AICL_HOME=str(folder / "backend"))
        command = [sys.executable, "-m", "ml_backend", "serve", "--port", str(port)]
        with running(command, os.environ, port, folder / "backend.log") as backend_process:
            yield Rig(server, server_process.pid, Environment.read(), backend_process.pid)
