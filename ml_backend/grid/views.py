"""Which tasks a reviewer has asked to see, and which of those go on the next page."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field
from scipy.cluster.hierarchy import leaves_list, linkage

from aicl.questions import Floats, Label, spelled
from ml_backend.grid.entries import shown_labels
from ml_backend.label_studio.annotations import Source
from ml_backend.planning.state import State
from ml_backend.store.rows import TaskRow

# Images on a page.
PAGE_SIZE = 48
# Examples beside it.
EXAMPLES = 6
# Task ids in one request.
MOST_LISTED = 1_000_000

SOURCES: dict[str, Callable[[TaskRow], bool]] = {
    "any": lambda task: True,
    "model": lambda task: task.is_preannotated,
    "expert": lambda task: task.source == Source.EXPERT,
    "reviewed": lambda task: task.source == Source.REVIEWED and not task.in_grid,
    "grid": lambda task: task.source == Source.REVIEWED and task.in_grid,
    "bulk": lambda task: task.source == Source.BULK,
    "none": lambda task: not task.outcome,
}

ClassId = tuple[str, str]
"""A control's name and one of its classes, or an empty name for "none of these"."""


class View(BaseModel):
    """With none of `like`, `words` and `tasks`, each page has one class."""

    like: int | None = None
    words: str = Field("", max_length=200)
    tasks: list[int] | None = Field(None, max_length=MOST_LISTED)

    label: ClassId | None = None
    source: Literal["any", "model", "expert", "reviewed", "grid", "bulk", "none"] = "model"
    min_score: float = Field(0, ge=0, le=1)
    max_score: float = Field(1, ge=0, le=1)
    field: str | None = None
    value: str = ""

    surest_first: bool = False
    last_class: ClassId | None = None
    """That of the page before. It is finished before another is begun."""
    seen: set[int] = Field(set(), max_length=MOST_LISTED)
    """Tasks that are not to be shown again."""

    @property
    def is_plain(self) -> bool:
        """Whether it has no filter and no search."""
        return not self.model_dump(exclude={"surest_first", "last_class", "seen"}, exclude_defaults=True)


class Choice(NamedTuple):
    tasks: list[TaskRow]
    left: int | None
    """How many more the view has; None for a ranking, which has no end."""
    of_class: ClassId | None = None


def fits(view: View, state: State, fields: Mapping[int, Mapping[str, str]]) -> Callable[[TaskRow], bool]:
    """The view's filters. `fields` are the tasks' own, if it filters by one."""
    config, has_source, value = state.setup.config, SOURCES[view.source], " ".join(view.value.casefold().split())
    any_score = (view.min_score, view.max_score) == (0, 1)

    def passes(task: TaskRow) -> bool:
        return (
            has_source(task)
            and task.id not in view.seen
            and (any_score or view.min_score <= (task.agreement if task.labels else task.confidence) <= view.max_score)
            and (view.field is None or fields.get(task.id, {}).get(view.field, "").casefold() == value)
            and (view.label is None or view.label in _classes(shown_labels(task, config), view.label[0]))
        )

    return passes


def one_class(view: View, state: State, tasks: Iterable[TaskRow]) -> Choice:
    """The largest class comes first, and within it the least certain images, since their labels teach the most."""
    config, members = state.setup.config, defaultdict[ClassId | None, list[TaskRow]](list)
    control, by_outcome = view.label[0] if view.label else config.controls[0].name, defaultdict(list)
    for task in tasks:
        by_outcome[tuple(task.outcome.items())].append(task)
    for alike in by_outcome.values():
        for one in _classes(shown_labels(alike[0], config), control) or [None]:
            members[one] += alike
    if not members:
        return Choice([], 0)
    wanted = view.label or view.last_class
    chosen = wanted if wanted and wanted in members else max(members, key=lambda one: len(members[one]))
    page = sorted(members[chosen], key=lambda task: task.confidence, reverse=view.surest_first)[:PAGE_SIZE]
    return Choice(alike_together(state, page), sum(map(len, by_outcome.values())) - len(page), chosen)


def best_first(state: State, scores: Floats, task_if_wanted: Callable[[int], TaskRow | None]) -> Choice:
    """`scores` are for the pool's rows."""
    ids, rows = (np.fromiter(part, int, len(state.row_of)) for part in (state.row_of, state.row_of.values()))
    ranked = map(int, ids[np.argsort(-scores[rows])])
    return Choice(list(islice(filter(None, map(task_if_wanted, ranked)), PAGE_SIZE)), None)


def alike_together(state: State, tasks: list[TaskRow]) -> list[TaskRow]:
    """By label, and within a label in the order of a clustering's leaves."""
    if len(tasks) > 2:
        order = leaves_list(linkage(_features(state, tasks), "average", optimal_ordering=True))
        tasks = [tasks[place] for place in order]
    return sorted(tasks, key=lambda task: spelled(task.outcome))


def examples_for(state: State, choice: Choice) -> list[TaskRow]:
    """The project's own examples of the page's class that are most like the page."""
    if choice.of_class is None:
        return []
    shown = {task.id for task in choice.tasks}
    members = [
        task
        for task in state.examples.values()
        if task.project_id == state.setup.project.id and not task.only_confirmed and task.id not in shown
        if choice.of_class in _classes(task.labels, choice.of_class[0])
    ]
    if not members:
        return []
    likeness = _features(state, members) @ _features(state, choice.tasks).mean(axis=0)
    return [members[place] for place in np.argsort(-likeness)[:EXAMPLES]]


def _features(state: State, tasks: list[TaskRow]) -> Floats:
    assert state.snapshot is not None
    return state.snapshot.pool.features(np.array([state.row_of[task.id] for task in tasks]), state.vote.view_weights)


def _classes(labels: Mapping[str, Label], control: str) -> list[ClassId | None]:
    return [(control, name) for name in labels[control] or [""]] if control in labels else []
