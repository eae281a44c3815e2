"""LMM answers, and the ledger of what they cost."""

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
    def rows(self, project_id: int, setup: str, after: int = 0) -> list[AnswerRow]:
        """Oldest first."""
        query = select(*(getattr(LmmAnswer, name) for name in AnswerRow._fields)).order_by(LmmAnswer.id)
        query = query.where(LmmAnswer.project_id == project_id, LmmAnswer.setup == setup, LmmAnswer.id > after)
        with self._transaction() as session:
            return [AnswerRow(*row) for row in session.execute(query)]

    def reserve(self, project_id: int, most: float | None, spend_cap: float, request_cap: int) -> bool:
        """Book a request at the most that it can cost, before it is sent, if the cap allows.

        A booking that a crash leaves unsettled stays on the ledger, since the provider may have charged for it.
        """
        within_cap = Project.requests < request_cap if most is None else Project.spend + most <= spend_cap
        booking = update(Project).where(Project.id == project_id, within_cap)
        with self._transaction() as session:
            booked = booking.values(spend=Project.spend + (most or 0), requests=Project.requests + 1)
            return session.scalar(booked.returning(Project.id)) is not None

    def refund(self, project_id: int, booked: float | None) -> None:
        refunded = update(Project).values(spend=Project.spend - (booked or 0), requests=Project.requests - 1)
        with self._transaction() as session:
            session.execute(refunded.filter_by(id=project_id))

    def add(self, answer: LmmAnswer, overbooked: float = 0) -> None:
        with self._transaction() as session:
            session.add(answer)
            session.execute(update(Project).filter_by(id=answer.project_id).values(spend=Project.spend - overbooked))

    def resume(self, project_id: int) -> None:
        """Lift a pause, and let the requests that failed at no cost be planned again."""
        with self._transaction() as session:
            session.execute(
                update(Project).filter_by(id=project_id).values(lmm_pause=None, lmm_resume_at=None, lmm_queue=None)
            )
            session.execute(delete(LmmAnswer).filter_by(project_id=project_id, paid=False))
