from sqlalchemy import select

from ml_backend.config.lanes import Lane
from ml_backend.store.schema import Staffing
from ml_backend.store.table import Table


class StaffingRecords(Table):
    def save(self, lane: Lane, workers: int, problem: str | None) -> None:
        with self._transaction() as session:
            session.merge(Staffing(lane=lane, workers=workers, problem=problem))

    def by_lane(self) -> dict[str, Staffing]:
        with self._transaction() as session:
            return {staffing.lane: staffing for staffing in session.scalars(select(Staffing))}
