"""The job that makes Label Studio hold what it should. Webhooks only wake it."""

import html
import re
import threading

from ml_backend.connection import is_connected
from ml_backend.jobs.mirror import Mirror
from ml_backend.jobs.reconcile import Reconciliation
from ml_backend.jobs.state import ARRIVAL_SECONDS, State
from ml_backend.label_studio.client import NotFound
from ml_backend.services import Services
from ml_backend.store.jobs import Lane
from ml_backend.store.schema import Job

CACHED_PROJECTS = 4


class SyncJob:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._states: dict[int, State] = {}
        self._lock = threading.Lock()

    def __call__(self, job: Job) -> None:
        services, store, project_id = self._services, self._services.store, job.project_id
        try:
            remote, now = services.label_studio.project(project_id)
        except NotFound:
            services.label_studio.check_access()
            store.projects.update(project_id, backend_url=None)
            return
        if not is_connected(services, store.projects.get(project_id)):
            return
        store.projects.update(
            project_id, config=remote["label_config"], instructions=_plain(remote["expert_instruction"])
        )
        Mirror(services, services.setup(project_id)).refresh(remote, now)

        # Read before the state: a run that has ended by now has stored all that it made.
        training = store.jobs.is_busy(project_id, Lane.TRAIN)
        state = State(store, services.setup(project_id), self._states.get(project_id))
        self._remember(project_id, state)
        if state.embedding:
            store.jobs.wake(project_id, Lane.EMBED, request={"texts": state.texts_to_embed})
        elif state.arriving:
            store.jobs.wake(project_id, Lane.SYNC, delay=ARRIVAL_SECONDS / 2)
        if Reconciliation(services, state, remote).run() and not state.arriving and not training:
            store.projects.update(project_id, settled=job.requested)

    def _remember(self, project_id: int, state: State) -> None:
        with self._lock:
            others = [entry for entry in self._states.items() if entry[0] != project_id]
            self._states = dict([*others, (project_id, state)][-CACHED_PROJECTS:])


def _plain(markup: str | None) -> str:
    return " ".join(html.unescape(re.sub(r"</?[a-zA-Z][^<>]*>", " ", markup or "")).split())
