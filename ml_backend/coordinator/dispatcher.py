"""Turning the jobs of one heavy lane into messages, fairly among projects, and taking their outcomes back."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Protocol

from aicl.errors import AiclError
from ml_backend.config.lanes import RECURRING_LANES, Lane
from ml_backend.coordinator.outcomes import record_outcome
from ml_backend.engine.runner import Runner
from ml_backend.project.services import Services
from ml_backend.store.projects import NotConnected
from ml_backend.store.schema import Job, Message, Stage


class Feed(Protocol):
    """One project's run of a heavy job."""

    def refresh(self, job: Job) -> None:
        """Called first, and again whenever a recurring job is woken during its run."""

    def next_message(self, under_way: Sequence[Message]) -> Message | None:
        """Add one to the store, if there is one to send now. `under_way` are the project's."""

    def take_back(self, message: Message) -> str | None:
        """Deal with one that has ended, in the transaction that removes it. Returns an error that ends the run."""

    @property
    def waiting(self) -> bool:
        """Whether it will have more to send, even though nothing is under way."""


@dataclass
class Run:
    job: Job
    feed: Feed
    error: Exception | None = None


class Dispatcher:
    def __init__(
        self,
        services: Services,
        runner: Runner,
        lane: Lane,
        new_feed: Callable[[int], Feed],
        slots: Callable[[], int],
        reserve: int = 0,
    ) -> None:
        """`slots` gives how many messages the workers can run at once. `reserve` of those are only for projects
        that have none under way, so that one project's stuck work never holds up another's.
        """
        self._services, self._store, self._runner, self._lane = services, services.store, runner, lane
        self._new_feed, self._slots, self._reserve = new_feed, slots, reserve
        self._runs: dict[int, Run] = {}
        self.wakeup = threading.Event()

    @property
    def busy(self) -> bool:
        return bool(self._runs)

    def step(self) -> bool:
        """Returns whether anything happened."""
        messages = self._store.messages.under_way([self._lane])
        begun = self._begin_runs({message.project_id for message in messages})
        under_way: dict[int, list[Message]] = defaultdict(list)
        for message in messages:
            if message.ended:
                self._take_back(message.id)
            else:
                under_way[message.project_id].append(message)
        exhausted = self._send(under_way)
        ended = [project_id for project_id in exhausted if not under_way[project_id]]
        for run in map(self._runs.pop, ended):
            with suppress(NotConnected):
                record_outcome(self._services, run.job, run.error)
        return bool(begun or ended or any(message.ended for message in messages))

    def _begin_runs(self, with_messages: set[int]) -> bool:
        """Messages outlast a restart, so a project that has some gets a run even if its job is not due."""
        due = [job.project_id for job in self._store.jobs.due([self._lane])]
        wanted = [project_id for project_id in dict.fromkeys([*due, *with_messages]) if project_id not in self._runs]
        if self._lane in RECURRING_LANES:
            wanted += [
                project_id for project_id in due if project_id in self._runs and not self._runs[project_id].error
            ]
        for project_id in wanted:
            with suppress(NotConnected):
                job, earlier = self._store.jobs.begin(project_id, self._lane), self._runs.get(project_id)
                run = self._runs[project_id] = Run(job, earlier.feed if earlier else self._new_feed(project_id))
                with _failing(run):
                    run.feed.refresh(job)
        return bool(wanted)

    def _take_back(self, message_id: str) -> None:
        with suppress(NotConnected), self._store.atomically():
            if (message := self._store.messages.find(message_id)) and (run := self._runs.get(message.project_id)):
                self._store.messages.remove(message_id)
                error = run.feed.take_back(message) or (message.error if message.stage == Stage.FAILED else None)
                run.error = run.error or (AiclError(error) if error else None)

    def _send(self, under_way: dict[int, list[Message]]) -> list[int]:
        """Each free slot goes to the project with the fewest under way. Returns those that have nothing more."""
        free = self._slots() - sum(map(len, under_way.values()))
        open_runs = [project_id for project_id, run in self._runs.items() if not run.error]
        exhausted = [project_id for project_id, run in self._runs.items() if run.error]
        while open_runs:
            project_id = min(open_runs, key=lambda one: len(under_way[one]))
            if free <= (self._reserve if under_way[project_id] else 0):
                break
            run, message = self._runs[project_id], None
            with _failing(run):
                message = run.feed.next_message(under_way[project_id])
            if message:
                self._runner.send(self._lane, message.id, self.wakeup.set)
                under_way[project_id].append(message)
                free -= 1
                # To the back, so that projects take turns when there are more of them than slots.
                self._runs[project_id] = self._runs.pop(project_id)
            else:
                open_runs.remove(project_id)
                exhausted += [project_id] if run.error or not run.feed.waiting else []
        return exhausted


@contextmanager
def _failing(run: Run) -> Iterator[None]:
    """An error in the block ends this run alone, once its messages are back."""
    try:
        yield
    except Exception as error:
        run.error = error
