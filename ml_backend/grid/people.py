"""How each person works: their pace, how often they change a suggestion, and their agreement with others."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import permutations
from statistics import median

from pydantic import BaseModel

from ml_backend.label_studio.annotations import Source
from ml_backend.project.states import States
from ml_backend.store.rows import TaskRow


class Pace(BaseModel):
    labels: int = 0
    seconds: float | None = None
    """The median for one label."""


class Person(BaseModel):
    id: int
    name: str = ""
    in_editor: Pace = Pace()
    in_grid: Pace = Pace()
    suggestions: int = 0
    """Those that they reviewed, and whose score is known."""
    changed: int = 0
    expected: float = 0
    """How many of those the scores expected to be wrong."""
    compared: int = 0
    """Times that someone else labelled a task of theirs."""
    agreed: int = 0

    def add_review(self, score: float | None, changed: bool) -> None:
        if score:
            self.suggestions += 1
            self.changed += changed
            self.expected += 1 - score


def people_of(states: States, project_id: int) -> list[Person]:
    store = states.services.store
    return tally(store.tasks.by_id(store.projects.get(project_id).id).values())


def tally(tasks: Iterable[TaskRow]) -> list[Person]:
    people: dict[int, Person] = {}
    times: dict[tuple[int, bool], list[float | None]] = defaultdict(list)
    for task in tasks:
        known = [work for work in task.work or () if work["annotator"] is not None]
        for work in known:
            if (person := people.get(work["annotator"])) is None:
                person = people[work["annotator"]] = Person(id=work["annotator"])
            times[person.id, "grid" in work].append(work["seconds"])
            if "grid" in work:
                person.add_review(work["grid"]["score"], not work["grid"]["passive"])
        if task.source == Source.REVIEWED and not task.in_grid and task.annotator in people:
            people[task.annotator].add_review(task.confidence, task.corrected)
        for own, other in permutations(known, 2):
            shared = own["labels"].keys() & other["labels"].keys()
            if shared and own["annotator"] != other["annotator"]:
                people[own["annotator"]].compared += 1
                people[own["annotator"]].agreed += all(own["labels"][name] == other["labels"][name] for name in shared)
    for person in people.values():
        person.in_editor, person.in_grid = (_pace(times[person.id, in_grid]) for in_grid in (False, True))
    return sorted(people.values(), key=lambda person: -person.in_editor.labels - person.in_grid.labels)


def _pace(times: list[float | None]) -> Pace:
    known = [seconds for seconds in times if seconds]
    return Pace(labels=len(times), seconds=median(known) if known else None)
