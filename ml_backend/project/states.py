"""Loading a project's state from the store."""

import threading
from collections import defaultdict

from cachetools import LRUCache

from aicl.voting.zero_shot import class_captions
from ml_backend.planning.audits import Audits
from ml_backend.planning.setup import Setup
from ml_backend.planning.state import State
from ml_backend.planning.target import TargetAudits
from ml_backend.project.audits import load_audits, load_target
from ml_backend.project.pools import current_snapshot, text_vectors, unembedded_texts
from ml_backend.project.services import Services
from ml_backend.store import Store
from ml_backend.store.rows import TaskRow

# An import often comes in parts, so it counts as arriving for this many seconds after the last.
ARRIVAL_SECONDS = 2
# Tasks whose pools stay in memory, over all projects. Each takes about 3 kB with the default encoder,
# for each of its Image tags.
REMEMBERED_TASKS = 300_000
# A small project counts as this many, for its pool's axes and its vote.
LEAST_SIZE = 3000


class States:
    """Keeps the latest projects' states, so that a pool and a vote are worked out again only when they must be."""

    def __init__(self, services: Services) -> None:
        self.services = services
        self._remembered: LRUCache[int, State] = LRUCache(REMEMBERED_TASKS, _size)
        self._lock = threading.Lock()
        self._loading: dict[int, threading.Lock] = defaultdict(threading.Lock)

    def current(self, project_id: int) -> State:
        with self._loading[project_id]:
            state = load_state(self.services.store, self.services.setup(project_id), self._last(project_id))
            with self._lock:
                self._remembered[project_id] = state
        return state

    def latest(self, project_id: int) -> State:
        """At once, as the last sync pass had it, if that is still in memory."""
        return self._last(project_id) or self.current(project_id)

    def forget(self, project_id: int) -> None:
        with self._lock:
            self._remembered.pop(project_id, None)

    def _last(self, project_id: int) -> State | None:
        with self._lock:
            return self._remembered.get(project_id)


def load_state(store: Store, setup: Setup, previous: State | None = None) -> State:
    """`previous` lends its pool if that still holds."""
    tasks, images_left = store.tasks.rows(setup.scope), False
    if setup.config.why_left_to_annotators:
        return State(setup, tasks, *_audits(store, setup, tasks), None)
    if not (previous and _has_the_same_images(previous, setup, tasks)):
        images_left = any(store.images.unembedded(setup.scope, key, limit=1) for key in setup.encoder_keys)
        # Read again: if nothing was left to embed just now, these rows are complete.
        tasks = store.tasks.rows(setup.scope)

    asked = {task.text for task in tasks} if setup.config.question_field else set()
    captions = [text for q in setup.config.questions for text in class_captions(q) if setup.encoder.language_model]
    texts_to_embed = unembedded_texts(store, setup, asked.union(captions))
    captioned = captions and set(captions).isdisjoint(texts_to_embed)
    vectors = dict(zip(captions, text_vectors(store, setup, captions), strict=True)) if captioned else {}

    embedding = images_left or bool(texts_to_embed)
    arriving = embedding or store.clock() - setup.project.mirror.last_arrival_at < ARRIVAL_SECONDS
    snapshot = current_snapshot(store, setup, tasks, previous.snapshot if previous else None, arriving)
    return State(setup, tasks, *_audits(store, setup, tasks), snapshot, vectors, texts_to_embed, embedding, arriving)


def _audits(store: Store, setup: Setup, in_scope: list[TaskRow]) -> tuple[Audits, TargetAudits]:
    own = [task for task in in_scope if task.project_id == setup.project.id] if setup.lenders else in_scope
    return load_audits(store, setup, own), load_target(store, setup, own)


def _has_the_same_images(previous: State, setup: Setup, tasks: list[TaskRow]) -> bool:
    """If so, and those were all embedded, the store need not be asked, which is slow in a large project."""
    ours, theirs = ([task.content for task in rows if not task.error] for rows in (tasks, previous.in_scope))
    unsure = not previous.active or previous.embedding or any(task.refetch for task in tasks)
    return not unsure and previous.setup.encoder_keys == setup.encoder_keys and ours == theirs and None not in ours


def _size(state: State) -> int:
    return min(max(len(state.in_scope), LEAST_SIZE) * len(state.setup.config.slots), REMEMBERED_TASKS)
