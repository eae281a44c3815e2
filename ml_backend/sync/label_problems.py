"""Annotations that cannot be used as they are, each kind with the step that mends it."""

import shlex
from collections import Counter
from collections.abc import Iterator

from ml_backend.label_studio.config import LabellingConfig
from ml_backend.planning.setup import Setup
from ml_backend.reports.status import UnknownClass, named_tasks, task_count
from ml_backend.store.rows import TaskRow

# Missing classes that get a message each.
MOST_CLASSES_NAMED = 10


def unknown_classes(config: LabellingConfig, tasks: list[TaskRow]) -> list[UnknownClass]:
    counts = Counter(
        (control.name, name)
        for task in tasks
        if task.closed
        for control in config.controls
        for name in (task.labels or task.accepted).get(control.name, ())
        if control.stored and name not in control.stored
    )
    return [UnknownClass(control=control, name=name, tasks=count) for (control, name), count in counts.most_common()]


def label_problems(setup: Setup, tasks: list[TaskRow], unknown: list[UnknownClass]) -> Iterator[str]:
    project_id, closed = setup.project.id, [task for task in tasks if task.closed]
    for one in unknown[:MOST_CLASSES_NAMED]:
        argument = f"{'-- ' * one.name.startswith('-')}{shlex.quote(one.name)}"
        yield (
            f'The labelling config lacks the class "{one.name}", which is the label of {task_count(one.tasks)}. Those '
            "labels are exported as they were given, but similar images get no suggestion. Add the class to the "
            "config, or if it was renamed, give its new name in the console. "
            f"So does `aicl rename {project_id} {argument} NEW_NAME`."
        )
    if len(unknown) > MOST_CLASSES_NAMED:
        yield f"The labelling config lacks {len(unknown) - MOST_CLASSES_NAMED:,} more classes that people have used."

    for control in setup.config.controls:
        given = [(task, task.labels.get(control.name)) for task in closed if task.labels or not task.finished]
        if several := [task for task, label in given if label and len(label) > 1 and not control.takes_several]:
            yield (
                f"{control.name} takes one class, but has several in {_named(several)}. Those labels are exported as "
                "they were given, but are not used as examples. Choose one in each, and press Update."
            )
        if unanswered := [task for task, label in given if label is None and task.unasked]:
            yield (
                f"{control.name} is unanswered in {_named(unanswered)}, labelled without that control on screen. "
                "To answer it, reload Label Studio, open each and press Update; or load the answers from a table."
            )
    if changed := [task for task in closed if task.image_changed]:
        yield (
            f"The image or question was replaced after the label was given in {_named(changed)}. Those labels export "
            "as image_changed, and are not used as examples. Check each and press Update, or if all still hold, keep "
            f"them in the console. So does `aicl keep-labels {project_id}`."
        )
    empty = [task for task in closed if task.finished and not (task.labels or task.accepted)]
    if by_people := [task for task in empty if task.annotator is not None]:
        yield (
            f"No class was chosen in {_named(by_people)}. They export with no label. Choose one and press Update, or "
            "delete the annotation to have the task served again."
        )
    if in_bulk := [task for task in empty if task.annotator is None]:
        yield (
            f"Blank predictions were accepted in bulk in {_named(in_bulk)}. They export with no label. Delete those "
            "empty annotations to have the tasks served again."
        )


def _named(tasks: list[TaskRow]) -> str:
    return named_tasks([task.id for task in tasks])
