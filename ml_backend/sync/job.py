"""The job that makes Label Studio hold what it should. Webhooks only wake it."""

import html
import re

from ml_backend.config.lanes import Lane
from ml_backend.label_studio.client import NotFound, creation_time
from ml_backend.label_studio.panel_tag import without_panel
from ml_backend.planning.state import ARRIVAL_SECONDS
from ml_backend.project.connection import is_connected
from ml_backend.project.states import Workshop
from ml_backend.store.schema import Job, Project
from ml_backend.sync.mirror import Mirror
from ml_backend.sync.reconcile import Reconciliation

MOST_TEXTS_ORDERED = 4096


class SyncJob:
    def __init__(self, workshop: Workshop) -> None:
        self._workshop, self._store = workshop, workshop.store

    def __call__(self, job: Job) -> None:
        workshop, store, project = self._workshop, self._store, self._store.projects.get(job.project_id)
        try:
            remote = workshop.label_studio.project(project.id)
        except NotFound:
            remote = {}
        if not remote or creation_time(remote) != project.created:
            self._part_with(project)
            return
        if not is_connected(workshop, project, remote):
            workshop.forget(project.id)
            return
        config, instructions = without_panel(remote["label_config"]), _plain(remote["expert_instruction"])
        store.projects.update(project.id, config=config, instructions=instructions)
        Mirror(workshop, workshop.setup(project.id)).refresh(remote)

        # Read before the state: a run that has ended by now has stored all that it made.
        training = store.jobs.is_busy(project.id, Lane.TRAIN)
        state = workshop.state(project.id, remember=True)
        # A project that waits for its first images has the encoder loaded now, so that its picks follow them at once.
        awaiting_images = state.active and not state.tasks and store.jobs.find(project.id, Lane.EMBED) is None
        if state.embedding or awaiting_images:
            order = {"texts": state.texts_to_embed[:MOST_TEXTS_ORDERED], **state.setup.encoder_order}
            store.jobs.wake(project.id, Lane.EMBED, request=order)
        elif state.arriving:
            store.jobs.wake(project.id, Lane.SYNC, delay=ARRIVAL_SECONDS / 2)
        if Reconciliation(workshop, state, remote).run() and not state.arriving and not training:
            store.projects.update(project.id, settled=job.requested)

    def _part_with(self, project: Project) -> None:
        """A project also seems to be gone when the address or the token is another's, and then nothing is removed."""
        self._workshop.forget(project.id)
        if project.organization in (None, self._workshop.label_studio.organization()):
            self._store.deletions.project(project.id)
        else:
            self._store.projects.update(project.id, backend_url=None, leaving=False)


def _plain(markup: str | None) -> str:
    return " ".join(html.unescape(re.sub(r"</?[a-zA-Z][^<>]*>", " ", markup or "")).split())
