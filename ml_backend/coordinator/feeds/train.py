"""The train job: one message, sent again if its process ends."""

from collections.abc import Sequence

from ml_backend.config.lanes import MAX_CRASHES, Lane
from ml_backend.project import NotYet
from ml_backend.project.services import Services
from ml_backend.project.states import States
from ml_backend.store.schema import Job, Message, Stage
from ml_backend.work.messages import TrainMessage


class TrainFeed:
    waiting = False

    def __init__(self, services: Services, states: States, project_id: int) -> None:
        self._store, self._states, self._project_id = services.store, states, project_id
        self._next: TrainMessage | None = None

    def refresh(self, job: Job) -> None:
        self._next = TrainMessage(depth=(job.request or {}).get("depth"), attempt=1)

    def next_message(self, under_way: Sequence[Message]) -> Message | None:
        if under_way or self._next is None:
            return None
        if self._states.current(self._project_id).arriving:
            raise NotYet
        return self._store.messages.add(self._project_id, Lane.TRAIN, [], self._next.model_dump())

    def take_back(self, message: Message) -> str | None:
        asked, self._next = TrainMessage.model_validate(message.body), None
        if message.stage != Stage.CRASHED:
            return None
        if asked.attempt >= MAX_CRASHES:
            return (
                f"Training stopped its process {MAX_CRASHES} times ({message.error}). It may need more memory, "
                "or a smaller depth. The encoder in use is unchanged."
            )
        self._next = asked.model_copy(update={"attempt": asked.attempt + 1})
        return None
