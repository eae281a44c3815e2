"""What a project has spent on the LMM. A request is booked at the most that it can cost before it is sent."""

from enum import Enum, auto
from typing import NamedTuple

from sqlalchemy import Update, exists, select, update

from ml_backend.config.lanes import Lane
from ml_backend.store.projects import NotConnected
from ml_backend.store.schema import Claim, Project
from ml_backend.store.table import Table


class Caps(NamedTuple):
    name: str
    spend: float
    requests: int


class Booking(Enum):
    MADE = auto()
    WAIT = auto()
    """Requests in flight, of any worker, hold the room. Some will come free when they are settled."""
    CAP_REACHED = auto()


class Ledger(Table):
    def book(self, project_id: int, claim: str, most: float | None, caps: Caps) -> Booking:
        """The booking is open until it is closed or its claim is let go. `most` is None if the price is unknown.

        One that a crash leaves unsettled stays on the ledger, since the provider may have charged for it.
        """
        project = update(Project).filter_by(id=project_id)
        # Writing locks the row on either database, so no booking is made or settled between these steps.
        locking = project.values(spend=Project.spend).returning(Project.spend, Project.requests)
        with self._transaction() as session:
            if (spent := session.execute(locking).first()) is None:
                raise NotConnected(project_id)
            if spent.requests < caps.requests if most is None else spent.spend + most <= caps.spend:
                session.execute(project.values(spend=spent.spend + (most or 0), requests=spent.requests + 1))
                session.execute(_claim(project_id, claim).values(booked=True))
                return Booking.MADE
            if session.scalar(select(exists().where(Claim.project_id == project_id, Claim.booked))):
                return Booking.WAIT
            session.execute(project.values(lmm_cap_reached=caps.name))
            return Booking.CAP_REACHED

    def close(self, project_id: int, claim: str, booked: float | None, charged: bool) -> None:
        """For an attempt that brought no answer."""
        refund = {"spend": Project.spend - (booked or 0), "requests": Project.requests - 1}
        with self._transaction() as session:
            if not charged:
                session.execute(update(Project).filter_by(id=project_id).values(refund))
            session.execute(_claim(project_id, claim).values(booked=False))


def _claim(project_id: int, claim: str) -> Update:
    return update(Claim).filter_by(project_id=project_id, lane=Lane.ASK, item=claim)
