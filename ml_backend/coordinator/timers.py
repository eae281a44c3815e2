"""What a worker does by the clock."""

import logging
import threading
import time
from contextlib import suppress

from aicl.errors import AiclError
from ml_backend.config.lanes import Lane
from ml_backend.project.states import Workshop
from ml_backend.store.engine import StoreUnavailable
from ml_backend.store.schema import Project

log = logging.getLogger(__name__)

BEAT_SECONDS, SILENCE_SECONDS = 1, 20
# Events get lost. A project is looked at again after as long as it has been quiet, within these bounds.
SOONEST_LOOK, LATEST_LOOK = 5, 120
RETRY_SECONDS, TIDY_SECONDS = 120, 3600


class Upkeep:
    def __init__(self, workshop: Workshop, coordinates: bool) -> None:
        self._store, self._name, self._coordinates = workshop.store, workshop.worker, coordinates
        self._alive_file = workshop.environment.data_folder / "alive"
        self._done_at: dict[str, float] = {}
        self._heard: dict[str, tuple[int, float]] = {}

    def run(self) -> None:
        if not self._is_time("beat", BEAT_SECONDS):
            return
        if not self._store.workers.beat(self._name):
            raise AiclError("This worker was silent for so long that its work has gone to others.")
        self._alive_file.touch()
        self._retire_the_silent()
        if self._coordinates:
            tidying, retrying = self._is_time("tidy", TIDY_SECONDS), self._is_time("retry", RETRY_SECONDS)
            for project in self._store.projects.all():
                if retrying:
                    self._retry(project)
                if tidying or self._needs_a_look(project):
                    self._store.jobs.wake(project.id, Lane.SYNC)
            if tidying:
                # Apart, since in a large store it could make this worker seem silent.
                threading.Thread(target=self._tidy, daemon=True).start()

    def _retire_the_silent(self) -> None:
        """Silence is counted in this worker's own beats, so a pause of the database condemns nobody."""
        heard = {}
        for worker in self._store.workers.all():
            beats, silence = self._heard.get(worker.name, (-1, 0))
            heard[worker.name] = (worker.beats, silence + BEAT_SECONDS if worker.beats == beats else 0)
            if silence >= SILENCE_SECONDS and worker.beats == beats:
                log.warning("The worker %s has gone silent; others take over its work", worker.name)
                self._store.workers.retire(worker.name)
        self._heard = heard

    def _tidy(self) -> None:
        with suppress(StoreUnavailable):
            self._store.deletions.unused()

    def _retry(self, project: Project) -> None:
        if project.lmm_resume_at and project.lmm_resume_at <= self._store.clock():
            self._store.answers.resume(project.id)
        self._store.tasks.retry_failed(project.id, only_passing=True)

    def _needs_a_look(self, project: Project) -> bool:
        if project.backend_url is None:
            return False
        looked_at = max(project.looked_at, project.last_change_at)
        patience = min(max(looked_at - project.last_change_at, SOONEST_LOOK), LATEST_LOOK)
        return self._store.clock() - looked_at > patience and not self._store.jobs.is_busy(project.id, Lane.SYNC)

    def _is_time(self, chore: str, every: float) -> bool:
        now = time.monotonic()
        if due := chore not in self._done_at or now - self._done_at[chore] >= every:
            self._done_at[chore] = now
        return due
