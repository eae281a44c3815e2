"""A project's retrained encoders."""

from sqlalchemy import select, update

from ml_backend.store.schema import EncoderVersion, Project, WeightsPart
from ml_backend.store.table import Table

# Neither database takes a value of more than a gigabyte.
PART_BYTES = 16 * 2**20


class VersionRecords(Table):
    def of_project(self, project_id: int) -> dict[int, EncoderVersion]:
        query = select(EncoderVersion).filter_by(project_id=project_id).order_by(EncoderVersion.number)
        with self._transaction() as session:
            return {version.number: version for version in session.scalars(query)}

    def find(self, project_id: int, number: int | None) -> EncoderVersion | None:
        with self._transaction() as session:
            return session.get(EncoderVersion, (project_id, number)) if number else None

    def add(self, version: EncoderVersion, weights: bytes | None) -> None:
        """One that comes with its weights is taken into use."""
        with self._transaction() as session:
            session.add(version)
            if weights is None:
                return
            session.execute(update(Project).filter_by(id=version.project_id).values(encoder_version=version.number))
            for start in range(0, len(weights), PART_BYTES):
                part = {"key": version.key, "start": start, "content": weights[start : start + PART_BYTES]}
                session.execute(self._insert(WeightsPart), part)

    def weights(self, key: str) -> bytes:
        query = select(WeightsPart.content).filter_by(key=key).order_by(WeightsPart.start)
        with self._transaction() as session:
            return b"".join(session.scalars(query))
