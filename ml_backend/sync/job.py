"""The job that makes Label Studio hold what it should. Webhooks only wake it."""

import html
import re
from dataclasses import replace
from functools import partial

from aicl.errors import AiclError
from ml_backend.config.lanes import Lane
from ml_backend.fingerprint import fingerprint
from ml_backend.grid.saving import PageSaver
from ml_backend.label_studio.client import NotFound
from ml_backend.label_studio.panel_tag import without_panel
from ml_backend.label_studio.replies import RemoteProject
from ml_backend.label_studio.to_names import with_all_names
from ml_backend.planning.picks import Plan
from ml_backend.planning.state import State
from ml_backend.project.connection import is_connected, mark_disconnected
from ml_backend.project.finished_notice import without_notice
from ml_backend.project.services import Services
from ml_backend.project.states import ARRIVAL_SECONDS, States
from ml_backend.reports.status import FIRST_POOL_SIZE
from ml_backend.store.schema import Job, Project
from ml_backend.sync.mirror import Mirror
from ml_backend.sync.reconcile import Reconciliation

# Texts that one pass hands to the embed job.
MOST_TEXTS_ORDERED = 4096
# A page of the grid that Label Studio failed to save is tried again after this many seconds.
SAVE_RETRY_SECONDS = 5


class SyncJob:
    def __init__(self, services: Services, states: States) -> None:
        self._services, self._store, self._states = services, services.store, states
        self._settled: dict[int, tuple[str, float]] = {}
        """For each project that has caught up: a fingerprint of all that its last pass rested on, and the time."""

    def __call__(self, job: Job) -> None:
        services, store, project_id = self._services, self._store, job.project_id
        if (remote := self._read(store.projects.get(project_id), asked=job.requested > job.finished)) is None:
            self._states.forget(project_id)
            return
        inputs, now = self._inputs(job, remote), store.clock()
        last_inputs, last_time = self._settled.pop(project_id, (None, 0))
        plan = Plan.model_validate(store.projects.get(project_id).queue.plan or {})
        if inputs == last_inputs and not plan.changes_with_time(last_time, now):
            self._settled[project_id] = (inputs, last_time)
            return

        # Read before the state: a run that has ended by now has stored all that it made.
        training = store.jobs.is_busy(project_id, Lane.TRAIN)
        state = self._state_after_verdict(project_id)
        self._order_embedding(state)
        if Reconciliation(services, state, remote).run() and not state.arriving and not training:
            self._settled[project_id] = (inputs, now)
            with store.reports.edit(project_id) as report:
                report.settled = job.requested

    def _read(self, project: Project, asked: bool) -> RemoteProject | None:
        """Bring the mirror up to date. None if the project is gone, or is no longer this backend's.

        A disconnected project is read only when a command has `asked`, as an export does.
        """
        services = self._services
        try:
            remote = services.label_studio.project(project.id)
        except NotFound:
            remote = None
        if remote is None or remote.created != project.created:
            # A project also seems to be gone when the address or the token is another's, and then nothing is removed.
            if project.organization in (None, services.label_studio.organization()):
                self._store.deletions.project(project.id)
            else:
                mark_disconnected(services, project.id)
            return None
        # A manager who disconnects the project expects the pages that were confirmed before to be saved.
        if project.leaving:
            self._save_pages(project.id)
        connected = is_connected(services, project, remote)
        if not connected and (project.leaving or not asked):
            return None
        with self._store.mirrors.edit(project.id) as mirror:
            mirror.config = with_all_names(without_panel(remote.label_config or ""))
            mirror.instructions = _plain(without_notice(remote.expert_instruction))
        try:
            setup = services.setup(project.id)
        except AiclError:
            if connected:
                raise
            return None
        if connected and project.mirror.read_until is None and not remote.annotation_count:
            Mirror(services, setup, partial(self._offer_first_picks, remote)).refresh(remote)
            remote = services.label_studio.project(project.id)
        else:
            Mirror(services, setup).refresh(remote)
        # After that, so that a task whose image has been replaced is known.
        if self._save_pages(project.id):
            remote = services.label_studio.project(project.id)
            Mirror(services, services.setup(project.id)).refresh(remote)
        return remote if connected else None

    def _offer_first_picks(self, remote: RemoteProject) -> None:
        """Experts can start on a large project while its other tasks are still being read."""
        setup, images = self._services.setup(remote.id), self._store.images
        if setup.project.queue.order_set or images.count_embedded_tasks(remote.id, setup.encoder.key) < FIRST_POOL_SIZE:
            return
        state = replace(self._states.current(remote.id), arriving=True)
        if state.snapshot:
            self._order_embedding(state)
            Reconciliation(self._services, state, remote).run()

    def _save_pages(self, project_id: int) -> bool:
        """Returns whether the grid had any to save."""
        if not self._store.pages.unsaved(project_id):
            return False
        if not PageSaver(self._services, self._services.setup(project_id)).save_all():
            self._store.jobs.wake(project_id, Lane.SYNC, delay=SAVE_RETRY_SECONDS)
        return True

    def _inputs(self, job: Job, remote: RemoteProject) -> str:
        """Every command and every finished job takes a new ticket, so that stands for whatever they have changed."""
        setup = self._services.setup(job.project_id)
        projects = [setup.project, *map(self._store.projects.get, setup.lenders)]
        return fingerprint(job.requested, remote.model_dump(), [(one.revision, one.settings) for one in projects])

    def _state_after_verdict(self, project_id: int) -> State:
        """An audit whose labels are all in is judged first, once and for all."""
        state = self._states.current(project_id)
        if state.audits.running and (verdict := state.audits.verdict()):
            self._store.audits.conclude(state.audits.running, verdict.model_dump())
            return self._states.current(project_id)
        return state

    def _order_embedding(self, state: State) -> None:
        jobs, project_id = self._store.jobs, state.setup.project.id
        # A project that waits for its first images has the encoder loaded now, so that its picks follow them at once.
        awaiting_images = state.active and not state.tasks and jobs.find(project_id, Lane.EMBED) is None
        if state.embedding or awaiting_images:
            jobs.wake(project_id, Lane.EMBED, request={"texts": state.texts_to_embed[:MOST_TEXTS_ORDERED]})
        elif state.arriving:
            jobs.wake(project_id, Lane.SYNC, delay=ARRIVAL_SECONDS / 2)


def _plain(markup: str | None) -> str:
    return " ".join(html.unescape(re.sub(r"</?[a-zA-Z][^<>]*>", " ", markup or "")).split())
