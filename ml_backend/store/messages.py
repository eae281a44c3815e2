"""The heavy work that is under way. A message runs at most once; another attempt is another message."""

import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import delete, select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import defer

from ml_backend.config.lanes import Lane
from ml_backend.store.projects import NotConnected
from ml_backend.store.schema import Json, Message, Stage
from ml_backend.store.table import Table

UNENDED = (Stage.SENT, Stage.RUNNING)


class Superseded(Exception):
    """The message has been cancelled or given up for lost, so its function may write nothing more."""


class Messages(Table):
    def add(self, project_id: int, lane: Lane, subjects: list[str], body: Json, booked: float | None = None) -> Message:
        message = Message(id=str(uuid.uuid4()), project_id=project_id, lane=lane, subjects=subjects, body=body)
        message.stage, message.sent_at, message.booked = Stage.SENT, self._clock(), booked
        try:
            with self._transaction() as session:
                session.add(message)
                session.flush()
        except IntegrityError:
            raise NotConnected(project_id) from None
        return message

    def under_way(self, lanes: Collection[Lane], project_id: int | None = None) -> list[Message]:
        """Oldest first, without their bodies. Those that have ended count until they are removed."""
        query = select(Message).where(Message.lane.in_(lanes)).options(defer(Message.body)).order_by(Message.sent_at)
        with self._transaction() as session:
            return list(session.scalars(query if project_id is None else query.filter_by(project_id=project_id)))

    def find(self, message_id: str) -> Message | None:
        with self._transaction() as session:
            return session.get(Message, message_id)

    def start(self, message_id: str) -> bool:
        """False for a second delivery."""
        return self._advance(message_id, [Stage.SENT], stage=Stage.RUNNING)

    def note(self, message_id: str, outcome: Json) -> None:
        if not self._advance(message_id, [Stage.RUNNING], outcome=outcome):
            raise Superseded

    @contextmanager
    def noting(self, message_id: str, outcome: Json) -> Iterator[None]:
        """The block's writes are made together with the note, and so never for a message that is superseded."""
        with self._transaction():
            self.note(message_id, outcome)
            yield

    def end(self, message_id: str, stage: Stage, error: str | None = None) -> bool:
        """False if it has ended already."""
        return self._advance(message_id, UNENDED, stage=stage, error=error)

    def withdraw(self, message_id: str) -> None:
        """End it with nothing done, unless it has started."""
        self._advance(message_id, [Stage.SENT], stage=Stage.DONE)

    def mark_sent_again(self, message_id: str) -> bool:
        """False if it has started after all."""
        return self._advance(message_id, [Stage.SENT], sent_at=self._clock())

    def remove(self, message_id: str) -> None:
        with self._transaction() as session:
            session.execute(delete(Message).filter_by(id=message_id))

    def _advance(self, message_id: str, stages: Collection[Stage], **values: Any) -> bool:
        changed = update(Message).where(Message.id == message_id, Message.stage.in_(stages)).values(**values)
        with self._transaction() as session:
            return session.scalar(changed.returning(Message.id)) is not None
