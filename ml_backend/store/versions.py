from sqlalchemy import select, update

from ml_backend.store.schema import EncoderVersion, Project
from ml_backend.store.table import Table


class Versions(Table):
    def of_project(self, project_id: int) -> dict[int, EncoderVersion]:
        query = select(EncoderVersion).filter_by(project_id=project_id).order_by(EncoderVersion.number)
        with self._transaction() as session:
            return {version.number: version for version in session.scalars(query)}

    def find(self, project_id: int, number: int | None) -> EncoderVersion | None:
        with self._transaction() as session:
            return session.get(EncoderVersion, (project_id, number)) if number else None

    def add(self, version: EncoderVersion, use: bool) -> None:
        with self._transaction() as session:
            session.add(version)
            if use:
                session.execute(update(Project).filter_by(id=version.project_id).values(encoder_version=version.number))
