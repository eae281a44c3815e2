from typing import Any

from sqlalchemy import select, update

from ml_backend.store.schema import Audit, Json, TargetSample
from ml_backend.store.table import Table


class AuditRecords(Table):
    def of_project(self, project_id: int) -> list[Audit]:
        """Oldest first, without their candidates."""
        with self._transaction() as session:
            return list(session.scalars(select(Audit).filter_by(project_id=project_id).order_by(Audit.number)))

    def candidates(self, audit: Audit) -> list[Any]:
        with self._transaction() as session:
            return session.scalars(
                select(Audit.candidates).filter_by(project_id=audit.project_id, number=audit.number)
            ).one()

    def target_samples(self, project_id: int) -> list[TargetSample]:
        """Oldest first."""
        with self._transaction() as session:
            return list(
                session.scalars(select(TargetSample).filter_by(project_id=project_id).order_by(TargetSample.number))
            )

    def add(self, audit: Audit | TargetSample) -> None:
        with self._transaction() as session:
            session.add(audit)

    def conclude(self, audit: Audit, outcome: Json) -> None:
        """An outcome is final."""
        unconcluded = update(Audit).filter_by(project_id=audit.project_id, number=audit.number, outcome=None)
        with self._transaction() as session:
            session.execute(unconcluded.values(outcome=outcome))
