"""LMM answers."""

import threading
import time

from cachetools import LRUCache
from sqlalchemy import ColumnElement, Engine, delete, select, update
from sqlalchemy.orm import Session

from ml_backend.store.rows import AnswerRow
from ml_backend.store.schema import LmmAnswer, LmmState
from ml_backend.store.table import Table

# Answers kept in memory, over all projects.
REMEMBERED_ANSWERS = 200_000


class Answers(Table):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._remembered: LRUCache[tuple[int, str, int | None], list[AnswerRow]]
        self._remembered = LRUCache(REMEMBERED_ANSWERS, lambda rows: min(len(rows) + 1, REMEMBERED_ANSWERS))
        self._lock = threading.Lock()

    def rows(self, project_id: int, setup: str) -> list[AnswerRow]:
        """Oldest first. Only those that are new since the last call are read, unless some have been deleted."""
        query = select(*(getattr(LmmAnswer, name) for name in AnswerRow._fields)).order_by(LmmAnswer.id)
        query = query.where(LmmAnswer.project_id == project_id, LmmAnswer.setup == setup)
        with self._transaction() as session:
            key = (
                project_id,
                setup,
                session.scalar(select(LmmState.answers_deleted_at).filter_by(project_id=project_id)),
            )
            with self._lock:
                known = self._remembered.get(key, [])
            new = session.execute(query.where(LmmAnswer.id > (known[-1].id if known else 0)))
            rows = [*known, *(AnswerRow(*row) for row in new)]
        with self._lock:
            self._remembered[key] = rows
        return rows

    def items(self, project_id: int, setup: str, after: int) -> set[str]:
        """What has been answered since the answer with that id."""
        query = select(LmmAnswer.item).filter_by(project_id=project_id, setup=setup).where(LmmAnswer.id > after)
        with self._transaction() as session:
            return set(session.scalars(query))

    def add(self, answer: LmmAnswer) -> None:
        with self._transaction() as session:
            # This locks the project's row first, so its answers are committed in the order of their ids.
            session.execute(update(LmmState).filter_by(project_id=answer.project_id).values(spend=LmmState.spend))
            session.add(answer)

    def resume(self, project_id: int) -> None:
        """Lift a pause, and let the requests that failed at no cost be planned again."""
        with self._transaction() as session:
            session.execute(update(LmmState).filter_by(project_id=project_id).values(pause=None, resume_at=None))
            delete_answers(session, LmmAnswer.project_id == project_id, ~LmmAnswer.paid)


def delete_answers(session: Session, *conditions: ColumnElement[bool]) -> None:
    affected = set(session.scalars(delete(LmmAnswer).where(*conditions).returning(LmmAnswer.project_id)))
    session.execute(update(LmmState).where(LmmState.project_id.in_(affected)).values(answers_deleted_at=time.time_ns()))
