"""What the coordinator does by the clock."""

from contextlib import suppress

from ml_backend.config.lanes import Lane
from ml_backend.project.lmm import resume
from ml_backend.store import Store
from ml_backend.store.projects import NotConnected
from ml_backend.store.schema import Project

# Events get lost, so a project is looked at again after as long as it has been quiet, but no sooner than this.
SOONEST_LOOK_SECONDS = 5
# And no later than this.
LATEST_LOOK_SECONDS = 120
# How often images whose server failed are tried again.
RETRY_SECONDS = 120
# How often unused rows are deleted, and disconnected projects are checked for having been deleted.
TIDY_SECONDS = 3600


class Timers:
    def __init__(self, store: Store, thumbnail_bytes: float) -> None:
        self._store, self._thumbnail_bytes = store, thumbnail_bytes
        self._done_at: dict[str, float] = {}

    def step(self) -> None:
        store = self._store
        tidying, retrying = self._is_time("tidy", TIDY_SECONDS), self._is_time("retry", RETRY_SECONDS)
        for project in store.projects.all():
            with suppress(NotConnected):
                if project.lmm.resume_at and project.lmm.resume_at <= store.clock():
                    resume(store, project.id)
                if retrying:
                    store.images.retry_failed(project.id, only_passing=True)
                if tidying or self._needs_a_look(project):
                    store.jobs.check_for_changes(project.id)
        if tidying:
            store.pages.drop_old()
            store.thumbnails.trim(self._thumbnail_bytes)
            store.deletions.unused()

    def _needs_a_look(self, project: Project) -> bool:
        if project.backend_url is None:
            return False
        looked_at = max(project.mirror.looked_at, project.mirror.last_change_at)
        patience = min(max(looked_at - project.mirror.last_change_at, SOONEST_LOOK_SECONDS), LATEST_LOOK_SECONDS)
        return self._store.clock() - looked_at > patience and not self._store.jobs.is_busy(project.id, Lane.SYNC)

    def _is_time(self, chore: str, every: float) -> bool:
        now = self._store.clock()
        if due := chore not in self._done_at or now - self._done_at[chore] >= every:
            self._done_at[chore] = now
        return due
