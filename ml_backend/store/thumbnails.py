"""A cache of thumbnails, by the digest of the image's file."""

from collections.abc import Mapping

from sqlalchemy import delete, func, select, update

from ml_backend.store.schema import Thumbnail
from ml_backend.store.table import Table

# A thumbnail's time of use is written no more often than this, in seconds.
USE_PRECISION = 3600


class Thumbnails(Table):
    def find(self, digest: str) -> bytes | None:
        with self._transaction() as session:
            found = session.execute(select(Thumbnail.jpeg, Thumbnail.used_at).filter_by(digest=digest)).first()
        if found and self._clock() - found.used_at > USE_PRECISION:
            with self._transaction() as session:
                session.execute(update(Thumbnail).filter_by(digest=digest).values(used_at=self._clock()))
        return found.jpeg if found else None

    def add(self, jpegs: Mapping[str, bytes], room: float) -> None:
        """Those unused the longest are dropped, until all take no more than `room` bytes."""
        now = self._clock()
        # In order, or two workers with some images in common could deadlock.
        rows = [{"digest": one, "jpeg": jpegs[one], "size": len(jpegs[one]), "used_at": now} for one in sorted(jpegs)]
        if rows and room:
            with self._transaction() as session:
                session.execute(self._insert(Thumbnail).on_conflict_do_nothing(), rows)
        if rows:
            self.trim(room)

    def trim(self, room: float) -> None:
        with self._transaction() as session:
            excess = (session.scalar(select(func.sum(Thumbnail.size))) or 0) - int(room)
            if excess <= 0:
                return
            newest_dropped = 0.0
            with session.execute(select(Thumbnail.used_at, Thumbnail.size).order_by(Thumbnail.used_at)) as oldest:
                for used_at, size in oldest:
                    newest_dropped = used_at
                    if (excess := excess - size) <= 0:
                        break
        with self._transaction() as session:
            session.execute(delete(Thumbnail).where(Thumbnail.used_at <= newest_dropped))
