"""LMM answers."""

from typing import NamedTuple

from sqlalchemy import delete, select, update

from aicl.questions import Label
from ml_backend.store.schema import Json, LmmAnswer, Project
from ml_backend.store.table import Table


class AnswerRow(NamedTuple):
    id: int
    item: str
    shown: Json
    labels: dict[str, Label]
    confidence: float | None
    reason: str
    failure: str | None


class Answers(Table):
    def rows(self, project_id: int, setup: str) -> list[AnswerRow]:
        """Oldest first."""
        query = select(*(getattr(LmmAnswer, name) for name in AnswerRow._fields)).order_by(LmmAnswer.id)
        query = query.where(LmmAnswer.project_id == project_id, LmmAnswer.setup == setup)
        with self._transaction() as session:
            return [AnswerRow(*row) for row in session.execute(query)]

    def items(self, project_id: int, setup: str, after: int) -> set[str]:
        """What has been answered since the answer with that id."""
        query = select(LmmAnswer.item).filter_by(project_id=project_id, setup=setup).where(LmmAnswer.id > after)
        with self._transaction() as session:
            return set(session.scalars(query))

    def add(self, answer: LmmAnswer, overbooked: float = 0) -> None:
        """Its booking is settled with it."""
        settled = update(Project).filter_by(id=answer.project_id).values(spend=Project.spend - overbooked)
        with self._transaction() as session:
            # This locks the project's row first, so its answers are committed in the order of their ids.
            session.execute(settled)
            session.add(answer)

    def resume(self, project_id: int) -> None:
        """Lift a pause, and let the requests that failed at no cost be planned again."""
        with self._transaction() as session:
            session.execute(
                update(Project).filter_by(id=project_id).values(lmm_pause=None, lmm_resume_at=None, lmm_queue=None)
            )
            session.execute(delete(LmmAnswer).filter_by(project_id=project_id, paid=False))
