"""From all the rows about one task to its annotations."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from aicl.questions import Label
from ml_backend.label_studio.annotations import Statement, stated_result
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.controls import Control
from ml_backend.label_studio.replies import Json
from ml_backend.transfer.loading.sheet import Unusable
from ml_backend.transfer.loading.task_matching import could_be_one_image

DISAGREE = "rows for one image disagree"


class Entry(NamedTuple):
    """A row that has been matched to a task."""

    place: str
    image: str
    position: int
    """Of that image in the task."""
    person: str
    statement: Statement
    labels: dict[str, Label]
    """Empty in a row which says that the image does not have a class."""
    ground_truth: bool = False
    unreadable: bool = False


class Given(NamedTuple):
    """An annotation to add."""

    labels: dict[str, Label]
    statement: Statement
    ground_truth: bool = False


def merged(rows: Sequence[Entry], in_rows: Sequence[Control], are_annotations: bool) -> list[Given]:
    """For the controls `in_rows`, a row has one of the image's classes. Annotations that differ are all kept."""
    first_image = {row.position: row.image for row in reversed(rows)}
    if not all(could_be_one_image(first_image[row.position], row.image) for row in rows):
        raise Unusable("rows for different files lead to one task")
    if are_annotations:
        # Uploads of two files with one name differ only in their addresses.
        if len({row.image for row in rows}) > 1 and any(row.labels != rows[0].labels for row in rows):
            raise Unusable("rows for different files lead to one task")
        given = [Given(row.labels, row.statement, row.ground_truth) for row in rows]
        return given[:1] if all(one == given[0] for one in given) else given

    by_person = defaultdict(list)
    for row in rows:
        by_person[row.person, row.image].append(row.labels)
    labels = _agreed([_joined(said, in_rows) for said in by_person.values()])
    if not labels:
        raise Unusable("no label")
    return [Given(labels, rows[0].statement)]


def new_annotations(config: LabellingConfig, given: Sequence[Given], present: dict[str, Label]) -> list[Json]:
    """As Label Studio takes them, for the controls that have no answer in `present`."""
    for name, label in present.items():
        if (said := [one.labels[name] for one in given if name in one.labels]) and label not in said:
            raise Unusable("the task already has another label")
    return [
        {"result": stated_result(config, labels, one.statement), "ground_truth": one.ground_truth}
        for one in given
        if (labels := {name: label for name, label in one.labels.items() if name not in present})
    ]


def _joined(said: list[dict[str, Label]], in_rows: Sequence[Control]) -> dict[str, Label]:
    joined: dict[str, Label] = {}
    for control in in_rows:
        labels = [one[control.name] for one in said if control.name in one]
        if () in labels and any(labels):
            raise Unusable(DISAGREE)
        if labels or not any(said):
            joined[control.name] = control.ordered(name for label in labels for name in label)
    return _agreed([one | joined for one in said])


def _agreed(said: list[dict[str, Label]]) -> dict[str, Label]:
    labels: dict[str, Label] = {}
    if any(labels.setdefault(name, label) != label for one in said for name, label in one.items()):
        raise Unusable(DISAGREE)
    return labels
