"""The imports that are under way. They are kept in memory, since one that is lost is simply started again."""

import threading
from collections import defaultdict
from functools import lru_cache

from cachetools import TTLCache

from ml_backend.project.services import Services
from ml_backend.transfer.importing.models import ImportPlan, Offer
from ml_backend.transfer.importing.run import ImportRun, cut_off

MOST_AT_ONCE = 32
# An import that sends nothing for this long is forgotten.
IDLE_SECONDS = 3600


class Imports:
    def __init__(self, services: Services) -> None:
        self._services, self._lock = services, threading.Lock()
        self._runs: TTLCache[int, ImportRun] = TTLCache(MOST_AT_ONCE, IDLE_SECONDS)
        self._beginning: dict[int, threading.Lock] = defaultdict(threading.Lock)

    def begin(self, project_id: int, offer: Offer) -> ImportPlan:
        """An earlier import into the project is ended first, so that its last batch is not added twice."""
        with self._beginning[project_id]:
            with self._lock:
                earlier = self._runs.pop(project_id, None)
            if earlier:
                earlier.end()
            run = ImportRun(self._services, project_id, offer)
            with self._lock:
                self._runs[project_id] = run
        return run.plan

    def get(self, project_id: int, key: str) -> ImportRun:
        with self._lock:
            run = self._runs.get(project_id)
            if run is None or run.plan.key != key:
                raise cut_off()
            self._runs[project_id] = run
        return run

    def forget(self, project_id: int, run: ImportRun) -> None:
        with self._lock:
            if self._runs.get(project_id) is run:
                del self._runs[project_id]


@lru_cache(maxsize=1)
def imports_of(services: Services) -> Imports:
    """The console's routes and the CLI's must know of each other's."""
    return Imports(services)
