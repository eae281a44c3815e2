"""The database. Nothing outside this package uses SQLAlchemy."""

from pathlib import Path
from typing import Any

from sqlalchemy import URL, create_engine, event
from sqlalchemy.orm import sessionmaker

from ml_backend.store.answers import Answers
from ml_backend.store.audits import AuditRecords
from ml_backend.store.embeddings import Embeddings
from ml_backend.store.insights import InsightRecords
from ml_backend.store.jobs import Jobs
from ml_backend.store.projects import Projects
from ml_backend.store.schema import Base
from ml_backend.store.tasks import Tasks
from ml_backend.store.versions import Versions


class Store:
    def __init__(self, folder: Path) -> None:
        url = URL.create("sqlite", database=str(folder / "aicl.sqlite3"))
        engine = create_engine(url, connect_args={"timeout": 60}, max_overflow=-1, hide_parameters=True)
        event.listen(engine, "connect", _configure_sqlite)
        Base.metadata.create_all(engine)
        sessions = sessionmaker(engine, expire_on_commit=False)
        self.projects = Projects(sessions)
        self.tasks = Tasks(sessions)
        self.embeddings = Embeddings(sessions)
        self.versions = Versions(sessions)
        self.answers = Answers(sessions)
        self.audits = AuditRecords(sessions)
        self.insights = InsightRecords(sessions)
        self.jobs = Jobs(sessions)


def _configure_sqlite(connection: Any, _record: object) -> None:
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA foreign_keys=ON")
