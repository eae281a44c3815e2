from collections.abc import Sequence

from sqlalchemy import delete, insert

from ml_backend.store.schema import Evidence, Json
from ml_backend.store.table import Table


class EvidenceRecords(Table):
    def replace(self, project_id: int, rows: Sequence[Json]) -> None:
        with self._transaction() as session:
            session.execute(delete(Evidence).filter_by(project_id=project_id))
            if rows:
                session.connection().execute(insert(Evidence), [row | {"project_id": project_id} for row in rows])

    def find(self, project_id: int, task_id: int) -> Evidence | None:
        with self._transaction() as session:
            return session.get(Evidence, (project_id, task_id))
