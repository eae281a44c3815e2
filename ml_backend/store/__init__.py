"""The database, SQLite or PostgreSQL. Nothing outside this package uses SQLAlchemy."""

import time
from contextlib import AbstractContextManager
from pathlib import Path

from ml_backend.config.environment import Environment
from ml_backend.store.answers import Answers
from ml_backend.store.audits import AuditRecords
from ml_backend.store.counters import Counters
from ml_backend.store.database import open_database
from ml_backend.store.deletions import Deletions
from ml_backend.store.embeddings import Embeddings
from ml_backend.store.evidence import EvidenceRecords
from ml_backend.store.images import Images
from ml_backend.store.insights import InsightRecords
from ml_backend.store.jobs import Jobs
from ml_backend.store.ledger import Ledger
from ml_backend.store.messages import Messages
from ml_backend.store.pages import Pages
from ml_backend.store.projects import ProjectParts, Projects
from ml_backend.store.schema import LmmState, MirrorState, QueueState, Report
from ml_backend.store.staffing import StaffingRecords
from ml_backend.store.table import Clock, transaction
from ml_backend.store.tasks import Tasks
from ml_backend.store.thumbnails import Thumbnails
from ml_backend.store.versions import VersionRecords


class Store:
    def __init__(self, location: Path | str, clock: Clock = time.time) -> None:
        """`location` is an SQLite file or a PostgreSQL URL."""
        self.engine = engine = open_database(location)
        self.clock = clock
        self.projects = Projects(engine, clock)
        self.mirrors = ProjectParts(engine, MirrorState)
        self.queues = ProjectParts(engine, QueueState)
        self.lmm = ProjectParts(engine, LmmState)
        self.reports = ProjectParts(engine, Report)
        self.tasks = Tasks(engine)
        self.images = Images(engine)
        self.embeddings = Embeddings(engine)
        self.versions = VersionRecords(engine)
        self.answers = Answers(engine)
        self.ledger = Ledger(engine)
        self.audits = AuditRecords(engine)
        self.evidence = EvidenceRecords(engine)
        self.insights = InsightRecords(engine)
        self.thumbnails = Thumbnails(engine, clock)
        self.pages = Pages(engine, clock)
        self.deletions = Deletions(engine)
        self.jobs = Jobs(engine, clock)
        self.messages = Messages(engine, clock)
        self.staffing = StaffingRecords(engine)
        self.counters = Counters(engine)

    def atomically(self) -> AbstractContextManager[object]:
        """The writes in this block happen together or not at all."""
        return transaction(self.engine)


def open_store(environment: Environment, clock: Clock = time.time) -> Store:
    if environment.database_url:
        return Store(environment.database_url.get_secret_value(), clock)
    environment.store_file.touch(0o600)
    return Store(environment.store_file, clock)
