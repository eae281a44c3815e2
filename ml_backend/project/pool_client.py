"""What the web process can ask about a project's pool, which only the coordinator holds."""

from typing import NamedTuple, Protocol

from aicl.questions import Floats
from ml_backend.reports.insights import Neighbour


class ClassProbabilities(NamedTuple):
    tasks: list[int]
    by_control: dict[str, Floats]
    """Each is (tasks, classes), with the classes in the config's order."""


class Pools(Protocol):
    def nearest(self, project_id: int, task_id: int, count: int) -> list[Neighbour]: ...

    def probabilities(self, project_id: int) -> ClassProbabilities: ...
