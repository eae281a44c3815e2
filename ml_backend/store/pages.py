"""The grid's pages, from when one is shown until its labels are in Label Studio."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import delete, select, update

from ml_backend.store.schema import GridPage, PageStage
from ml_backend.store.table import Table

# How long a page is kept after its last change, in seconds. After that it can be neither confirmed nor undone.
KEPT_SECONDS = 24 * 3600
# An open page keeps its tasks from other reviewers for this many seconds after its reviewer was last active.
HOLD_SECONDS = 600
UNSAVED = (PageStage.CONFIRMED, PageStage.UNDOING)


class Pages(Table):
    def add(self, page: GridPage) -> None:
        page.opened_at = page.changed_at = self._clock()
        with self._transaction() as session:
            session.add(page)

    def find(self, project_id: int, page_id: str) -> GridPage | None:
        with self._transaction() as session:
            return session.scalar(select(GridPage).filter_by(project_id=project_id, id=page_id))

    def unsaved(self, project_id: int) -> list[GridPage]:
        """In the order in which they were confirmed or undone."""
        return self._where(project_id, GridPage.stage.in_(UNSAVED))

    def recent(self, project_id: int, seconds: float) -> list[GridPage]:
        """Those changed within that time, and all that are unsaved."""
        return self._where(project_id, GridPage.stage.in_(UNSAVED) | (GridPage.changed_at > self._clock() - seconds))

    def advance(self, page_id: str, before: Collection[PageStage], after: PageStage, **values: Any) -> bool:
        """False if the page is at another stage by now."""
        changed = update(GridPage).where(GridPage.id == page_id, GridPage.stage.in_(before))
        with self._transaction() as session:
            moved = changed.values(stage=after, changed_at=self._clock(), **values)
            return session.scalar(moved.returning(GridPage.id)) is not None

    def note_trouble(self, page_id: str, trouble: str) -> None:
        with self._transaction() as session:
            session.execute(update(GridPage).filter_by(id=page_id).values(trouble=trouble))

    def hold_only(self, project_id: int, tab: str, page_ids: Collection[str]) -> None:
        """Renew a browser tab's hold on those open pages, and end it on its others, which can still be confirmed."""
        own, now = update(GridPage).filter_by(project_id=project_id, tab=tab, stage=PageStage.OPEN), self._clock()
        with self._transaction() as session:
            session.execute(own.where(GridPage.changed_at > now - HOLD_SECONDS).values(changed_at=now - HOLD_SECONDS))
            session.execute(own.where(GridPage.id.in_(page_ids)).values(changed_at=now))

    def drop_old(self) -> None:
        old = GridPage.changed_at < self._clock() - KEPT_SECONDS
        with self._transaction() as session:
            session.execute(delete(GridPage).where(old, GridPage.stage.not_in(UNSAVED)))

    def _where(self, project_id: int, condition: Any) -> list[GridPage]:
        query = select(GridPage).filter_by(project_id=project_id).where(condition).order_by(GridPage.changed_at)
        with self._transaction() as session:
            return list(session.scalars(query))
