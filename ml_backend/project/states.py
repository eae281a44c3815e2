"""What a worker's jobs share, beyond the services of every process."""

import threading
import time

from cachetools import LRUCache

from ml_backend.config.environment import Environment
from ml_backend.planning.state import State
from ml_backend.project.services import Services
from ml_backend.store.table import Clock

REMEMBERED_PROJECTS = 4


class Workshop(Services):
    def __init__(self, environment: Environment, worker: str, clock: Clock = time.time) -> None:
        super().__init__(environment, clock)
        self.worker = worker
        self._states: LRUCache[int, State] = LRUCache(REMEMBERED_PROJECTS)
        self._lock = threading.Lock()

    def state(self, project_id: int, remember: bool = False) -> State:
        """The project as it is now, with the pool and the vote of the remembered state if they still hold."""
        with self._lock:
            previous = self._states.get(project_id)
        state = State(self.store, self.setup(project_id), previous)
        if remember:
            with self._lock:
                self._states[project_id] = state
        return state

    def forget(self, project_id: int) -> None:
        with self._lock:
            self._states.pop(project_id, None)
