"""LMM answers, and the ledger of what they cost."""

from typing import NamedTuple

from sqlalchemy import Update, delete, select, update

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
        with self._transaction() as session:
            session.execute(_settle(project_id, booked or 0).values(requests=Project.requests - 1))

    def add(self, answer: LmmAnswer, overbooked: float = 0) -> None:
        with self._transaction() as session:
            # This locks the project's row first, so its answers are committed in the order of their ids.
            session.execute(_settle(answer.project_id, overbooked))
            session.add(answer)

    def resume(self, project_id: int) -> None:
        """Lift a pause, and let the requests that failed at no cost be planned again."""
        with self._transaction() as session:
            session.execute(
                update(Project).filter_by(id=project_id).values(lmm_pause=None, lmm_resume_at=None, lmm_queue=None)
            )
            session.execute(delete(LmmAnswer).filter_by(project_id=project_id, paid=False))


def _settle(project_id: int, overbooked: float) -> Update:
    """The room that this frees may be enough for a request that another worker has just been refused."""
    return update(Project).filter_by(id=project_id).values(spend=Project.spend - overbooked, lmm_cap_reached=None)
