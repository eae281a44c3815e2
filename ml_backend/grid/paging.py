"""Making a reviewer's next page. It runs in the coordinator, which has the pool."""

import threading
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from pydantic import BaseModel, Field

from aicl.errors import AiclError
from aicl.pool import row_chunks
from aicl.questions import Floats, Label
from ml_backend.config.lanes import Lane
from ml_backend.grid.entries import Entry, stored
from ml_backend.grid.views import (
    PAGE_SIZE,
    Choice,
    ClassId,
    View,
    alike_together,
    best_first,
    examples_for,
    fits,
    one_class,
)
from ml_backend.planning.picks import Plan
from ml_backend.planning.queue import is_pick
from ml_backend.planning.state import State
from ml_backend.project.pools import text_vectors, unembedded_texts
from ml_backend.project.states import States
from ml_backend.store import Store
from ml_backend.store.pages import HOLD_SECONDS
from ml_backend.store.rows import TaskRow
from ml_backend.store.schema import GridPage, PageStage

# A page is chosen and stored under its project's lock, so that no two have a task in common.
_CHOOSING: dict[int, threading.Lock] = defaultdict(threading.Lock)


class PageRequest(BaseModel):
    view: View = View()
    tab: str = Field(max_length=64)
    keep: list[str] = Field([], max_length=10)
    """The tab's open pages. Any other that it holds is given up."""


class Tile(BaseModel):
    task: int
    images: int
    question: str
    labels: dict[str, Label] = {}
    by_person: bool = False
    score: float | None = None


class Page(BaseModel):
    id: str = ""
    blind: bool = False
    of_class: ClassId | None = None
    tiles: list[Tile] = []
    examples: list[Tile] = []
    left: int | None = 0
    waiting_for: str | None = None
    """What has to happen before there is a page. Ask again."""


def next_page(states: States, project_id: int, reviewer: int, request: PageRequest) -> Page:
    store, state, view = states.services.store, states.latest(project_id), request.view
    if why := state.setup.config.why_left_to_annotators:
        raise AiclError(why)
    if state.snapshot is None:
        return Page(waiting_for="The first images are being read." if state.tasks else "The project has no images yet.")
    if view.words and not _has_vector(store, state, _caption(view.words)):
        return Page(waiting_for="Reading your words. The first search takes a few seconds.")
    with _CHOOSING[project_id]:
        store.pages.hold_only(project_id, request.tab, request.keep)
        # The state may be a pass behind, so all that says who gets a task is read afresh.
        tasks, queue = store.tasks.by_id(project_id), store.projects.get(project_id).queue
        held = set(_held(store, project_id, tasks))
        drawn = [tasks[i] for i in queue.for_target or () if i in tasks and tasks[i].only_confirmed]
        checks = [task for task in drawn if task.id not in held and task.id not in view.seen and view.is_plain]
        for_experts = {*Plan.model_validate(queue.plan or {}).tasks, *(queue.for_target or ())}
        for audit in store.audits.of_project(project_id):
            for_experts.update(task_id for _, task_id in ([] if audit.outcome else audit.sample))
        choice = Choice(checks[:PAGE_SIZE], None) if checks else _choose(store, state, view, tasks, held | for_experts)
        if not choice.tasks:
            return Page()
        entries, page_id = [Entry.of(task, state.setup.config) for task in choice.tasks], uuid.uuid4().hex
        about = {"id": page_id, "project_id": project_id, "tab": request.tab, "reviewer": reviewer}
        store.pages.add(GridPage(**about, blind=bool(checks), stage=PageStage.OPEN, entries=stored(entries)))
    return Page(
        id=page_id,
        blind=bool(checks),
        of_class=choice.of_class,
        tiles=[_tile(task, None if checks else entry) for task, entry in zip(choice.tasks, entries, strict=True)],
        examples=[_tile(task, Entry.of(task, state.setup.config)) for task in examples_for(state, choice)],
        left=choice.left,
    )


def _choose(store: Store, state: State, view: View, tasks: Mapping[int, TaskRow], taken: set[int]) -> Choice:
    assert state.snapshot is not None
    passes = fits(view, state, store.tasks.fields(state.setup.project.id) if view.field else {})

    def wanted(task_id: int) -> TaskRow | None:
        task = tasks.get(task_id)
        return task if task and passes(task) and task_id not in taken and task.item and not is_pick(task) else None

    if view.like is not None:
        if view.like not in state.row_of:
            raise AiclError(f"Task {view.like} has been deleted, or its image has not been read yet.")
        return best_first(
            state, state.snapshot.pool.similarity_to(state.row_of[view.like], state.vote.view_weights), wanted
        )
    if view.words:
        return best_first(state, _match(store, state, _caption(view.words)), wanted)
    if view.tasks is None:
        return one_class(view, state, filter(None, map(wanted, state.row_of)))
    listed = list(filter(None, (wanted(task_id) for task_id in dict.fromkeys(view.tasks) if task_id in state.row_of)))
    return Choice(alike_together(state, listed[:PAGE_SIZE]), max(len(listed) - PAGE_SIZE, 0))


def _held(store: Store, project_id: int, tasks: Mapping[int, TaskRow]) -> Iterator[int]:
    """The tasks on someone's screen, and those whose labels from the grid the mirror does not have yet."""
    for page in store.pages.recent(project_id, HOLD_SECONDS):
        if page.stage == PageStage.OPEN:
            yield from (entry["task"] for entry in page.entries)
        elif page.stage in (PageStage.CONFIRMED, PageStage.SAVED):
            answered = (entry for entry in page.entries if entry["answer"] and not entry["problem"])
            for entry in answered:
                if (task := tasks.get(entry["task"])) and task.annotation_count <= entry["annotation_count"]:
                    yield task.id


def _caption(words: str) -> str:
    return f"an image of {' '.join(words.split())}"


def _has_vector(store: Store, state: State, text: str) -> bool:
    """If not, the embed job is asked for it."""
    if state.setup.encoder.language_model is None:
        raise AiclError("This project's encoder cannot read words.")
    if missing := unembedded_texts(store, state.setup, {text}):
        if (job := store.jobs.find(state.setup.project.id, Lane.EMBED)) and job.error:
            raise AiclError(job.error)
        store.jobs.wake(state.setup.project.id, Lane.EMBED, request={"texts": missing})
    return not missing


def _match(store: Store, state: State, text: str) -> Floats:
    assert state.snapshot is not None
    images, [vector] = state.snapshot.captionable, text_vectors(store, state.setup, [text]).astype(np.float32)
    assert images is not None
    return np.concatenate([images[rows].astype(np.float32) @ vector for rows in row_chunks(len(images))])


def _tile(task: TaskRow, entry: Entry | None) -> Tile:
    """With no `entry`, it says nothing of the label."""
    tile = Tile(task=task.id, images=len(task.digests), question=task.text)
    if entry:
        tile.labels, tile.by_person, tile.score = entry.labels or entry.suggested, bool(entry.labels), entry.score
    return tile
