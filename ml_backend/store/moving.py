"""Copying an SQLite store into PostgreSQL."""

from pathlib import Path

from sqlalchemy import exists, func, select

from aicl.errors import AiclError
from ml_backend.store.database import open_database
from ml_backend.store.formats import migrate
from ml_backend.store.schema import Base, LmmAnswer, Project, WeightsPart

# Rows held in memory at a time. A row of weights is 16 MB, so those go singly.
ROWS_AT_ONCE = 500


def copy_to_postgres(file: Path, url: str) -> dict[str, int]:
    """In one transaction, after migrating `file` to the latest format. Returns the number of rows in each table."""
    source, target = open_database(file), open_database(url)
    migrate(source)
    migrate(target)
    counts = {}
    with source.connect() as old, target.begin() as new:
        if new.scalar(select(exists(Project))):
            raise AiclError("The database at AICL_DATABASE_URL holds projects already. Use an empty one.")
        for table in Base.metadata.sorted_tables:
            # A backend that has run with no project leaves a few rows.
            new.execute(table.delete())
            size = 1 if table is WeightsPart.__table__ else ROWS_AT_ONCE
            for rows in old.execute(table.select()).mappings().partitions(size):
                new.execute(table.insert(), [dict(row) for row in rows])
            counts[table.name] = new.scalars(select(func.count()).select_from(table)).one()
        # Or the next answer would get the id 1 again.
        sequence = func.pg_get_serial_sequence(LmmAnswer.__tablename__, "id")
        new.execute(select(func.setval(sequence, func.coalesce(func.max(LmmAnswer.id), 1))))
    source.dispose()
    return counts
