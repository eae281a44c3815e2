"""The database, SQLite or PostgreSQL. Nothing outside this package uses SQLAlchemy."""

import time
from collections.abc import Callable
from pathlib import Path

from sqlalchemy.orm import sessionmaker

from ml_backend.store.answers import Answers
from ml_backend.store.audits import AuditRecords
from ml_backend.store.counters import Counters
from ml_backend.store.deletions import Deletions
from ml_backend.store.embeddings import Embeddings
from ml_backend.store.engine import open_engine
from ml_backend.store.evidence import EvidenceRecords
from ml_backend.store.insights import InsightRecords
from ml_backend.store.jobs import Jobs
from ml_backend.store.ledger import Ledger
from ml_backend.store.projects import Projects
from ml_backend.store.table import Clock
from ml_backend.store.tasks import Tasks
from ml_backend.store.versions import Versions
from ml_backend.store.workers import Workers


class Store:
    def __init__(
        self, location: Path | str, on_wake: Callable[[], None] = lambda: None, clock: Clock = time.time
    ) -> None:
        """`location` is an SQLite file or a PostgreSQL URL. `on_wake` is called once a job has been woken."""
        self.engine, self.clock = open_engine(location), clock
        sessions = sessionmaker(self.engine, expire_on_commit=False)
        self.projects = Projects(sessions, clock)
        self.tasks = Tasks(sessions)
        self.embeddings = Embeddings(sessions)
        self.versions = Versions(sessions)
        self.answers = Answers(sessions)
        self.ledger = Ledger(sessions)
        self.audits = AuditRecords(sessions)
        self.evidence = EvidenceRecords(sessions)
        self.insights = InsightRecords(sessions)
        self.deletions = Deletions(sessions)
        self.jobs = Jobs(sessions, clock, on_wake)
        self.workers = Workers(sessions, clock)
        self.counters = Counters(sessions)
