"""The workers that are alive, and the images and requests that each has claimed."""

from collections.abc import Collection, Sequence

from sqlalchemy import delete, func, select, update

from ml_backend.config.lanes import Lane
from ml_backend.store.schema import Claim, Job, Worker
from ml_backend.store.table import Table


class Workers(Table):
    def enlist(self, name: str, lanes: Collection[Lane]) -> None:
        """What an earlier process of this name left unfinished is freed."""
        self.retire(name)
        with self._transaction() as session:
            session.add(Worker(name=name, lanes=list(lanes)))

    def beat(self, name: str) -> bool:
        """Show that the worker lives. False if it has been given up for dead."""
        beaten = update(Worker).filter_by(name=name).values(beats=Worker.beats + 1)
        with self._transaction() as session:
            return session.scalar(beaten.returning(Worker.name)) is not None

    def all(self) -> list[Worker]:
        with self._transaction() as session:
            return list(session.scalars(select(Worker)))

    def retire(self, name: str) -> None:
        with self._transaction() as session:
            session.execute(delete(Worker).filter_by(name=name))
            session.execute(update(Job).filter_by(worker=name).values(worker=None, due=self._clock()))

    def claim(self, name: str, project_id: int, lane: Lane, items: Sequence[str]) -> set[str]:
        """Those of the items that no other worker holds. Another may have finished one just before."""
        rows = [{"project_id": project_id, "lane": lane, "item": item, "worker": name} for item in sorted(items)]
        with self._transaction() as session:
            return set(session.scalars(self._insert(Claim).values(rows).on_conflict_do_nothing().returning(Claim.item)))

    def release(self, name: str, lane: Lane, items: Collection[str] | None = None) -> None:
        released = delete(Claim).filter_by(worker=name, lane=lane)
        with self._transaction() as session:
            session.execute(released if items is None else released.where(Claim.item.in_(items)))

    def count_claims(self, project_id: int, lane: Lane) -> int:
        query = select(func.count(Claim.item)).filter_by(project_id=project_id, lane=lane)
        with self._transaction() as session:
            return session.scalars(query).one()
