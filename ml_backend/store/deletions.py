"""Removing all that is kept about a task or a project."""

from collections.abc import Collection

from sqlalchemy import delete, exists, func, select, text, update
from sqlalchemy.orm import Session, undefer

from ml_backend.config.lanes import Lane
from ml_backend.fingerprint import fingerprint
from ml_backend.store.answers import delete_answers
from ml_backend.store.embeddings import DIGEST_LENGTH
from ml_backend.store.projects import next_revision
from ml_backend.store.schema import (
    Audit,
    Embedding,
    EncoderLayout,
    Evidence,
    Job,
    LmmAnswer,
    Project,
    ProjectInsights,
    TargetSample,
    Task,
    TaskImage,
    Thumbnail,
)
from ml_backend.store.table import Table, chunks


class Deletions(Table):
    def project(self, project_id: int) -> None:
        with self._transaction() as session:
            session.execute(delete(Project).filter_by(id=project_id))
        self.unused()

    def tasks(self, project_id: int, task_ids: Collection[int]) -> None:
        with self._transaction() as session:
            next_revision(session, project_id)
            texts: set[str] = set()
            for ids in chunks(list(task_ids)):
                texts.update(session.scalars(delete(Task).where(Task.id.in_(ids)).returning(Task.text)))
            _forget_questions(session, project_id, texts)
            _blank_audit_candidates(session, project_id, set(task_ids))
            session.execute(delete(Evidence).filter_by(project_id=project_id))
            session.execute(delete(ProjectInsights).filter_by(project_id=project_id))
            session.execute(update(Job).filter_by(project_id=project_id, lane=Lane.ASK).values(request=None))
            session.execute(update(Job).filter_by(project_id=project_id, lane=Lane.DRY_RUN).values(result=None))
        self.unused()

    def unused(self) -> None:
        """The vectors, thumbnails and answers for images that no task has any more."""
        of_an_image = func.length(Embedding.digest) == DIGEST_LENGTH
        first_image = func.substr(LmmAnswer.item, 1, DIGEST_LENGTH)
        asked_about = exists().where(
            TaskImage.digest == first_image, Task.id == TaskImage.task_id, Task.project_id == LmmAnswer.project_id
        )
        # A task whose address has changed may turn out to have the same image, whose answers were paid for.
        unfetched = select(Task.project_id).join(TaskImage).where(TaskImage.digest.is_(None), TaskImage.error.is_(None))
        with self._transaction() as session:
            session.execute(delete(Embedding).where(of_an_image, ~exists().where(TaskImage.digest == Embedding.digest)))
            session.execute(delete(Thumbnail).where(~exists().where(TaskImage.digest == Thumbnail.digest)))
            delete_answers(session, LmmAnswer.project_id.not_in(unfetched), ~asked_about)
        if self._on_sqlite:
            with self._transaction() as session:
                session.execute(text("PRAGMA wal_checkpoint(TRUNCATE)"))


def _forget_questions(session: Session, project_id: int, texts: set[str]) -> None:
    texts -= set(session.scalars(select(Task.text).filter_by(project_id=project_id).distinct()))
    own = Embedding.encoder.in_(select(EncoderLayout.encoder).filter_by(project_id=project_id))
    for names in chunks([fingerprint(one) for one in texts]):
        session.execute(delete(Embedding).where(own, Embedding.digest.in_(names)))


def _blank_audit_candidates(session: Session, project_id: int, gone: set[int]) -> None:
    """Their places stay, since an audit's verdict goes by rank."""
    for audit in session.scalars(select(Audit).filter_by(project_id=project_id).options(undefer(Audit.candidates))):
        audit.candidates = [[entry[0], None, {}, 0] if entry[0] in gone else entry for entry in audit.candidates]
    for sample in session.scalars(select(TargetSample).filter_by(project_id=project_id)):
        sample.entries = [[entry[0], None, {}, 0, entry[4]] if entry[0] in gone else entry for entry in sample.entries]
