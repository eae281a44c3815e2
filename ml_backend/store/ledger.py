"""What a project has spent on the LMM. A request is booked at the most that it can cost before it is sent."""

from sqlalchemy import update

from aicl.lmm.caps import Caps
from ml_backend.store.projects import NotConnected
from ml_backend.store.schema import LmmState
from ml_backend.store.table import Table


class Ledger(Table):
    def book(self, project_id: int, most: float | None, caps: Caps) -> bool:
        """False if the caps have no room. `most` is None if the price is unknown."""
        ours = update(LmmState).filter_by(project_id=project_id)
        # Writing locks the row on either database, so no booking is made or settled between these steps.
        locking = ours.values(spend=LmmState.spend).returning(LmmState.spend, LmmState.requests)
        with self._transaction() as session:
            if (spent := session.execute(locking).first()) is None:
                raise NotConnected(project_id)
            if fits := caps.allow(spent.spend, spent.requests, most):
                session.execute(ours.values(spend=spent.spend + (most or 0), requests=spent.requests + 1))
            return fits

    def settle(self, project_id: int, booked: float | None, charged: bool, cost: float | None = None) -> None:
        """A request that may have been charged, at an unknown cost, stays on the ledger as it was booked."""
        kept = (cost or booked or 0) if charged else 0
        refund = {"spend": LmmState.spend - ((booked or kept) - kept), "requests": LmmState.requests - int(not charged)}
        with self._transaction() as session:
            session.execute(update(LmmState).filter_by(project_id=project_id).values(refund))
