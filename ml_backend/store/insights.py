from sqlalchemy import select

from ml_backend.store.schema import Json, ProjectInsights
from ml_backend.store.table import Table


class InsightRecords(Table):
    def save(self, project_id: int, report: Json, points: str) -> None:
        with self._transaction() as session:
            session.merge(ProjectInsights(project_id=project_id, report=report, points=points))

    def report(self, project_id: int) -> Json | None:
        with self._transaction() as session:
            return session.scalar(select(ProjectInsights.report).filter_by(project_id=project_id))

    def points(self, project_id: int) -> str | None:
        with self._transaction() as session:
            return session.scalar(select(ProjectInsights.points).filter_by(project_id=project_id))
