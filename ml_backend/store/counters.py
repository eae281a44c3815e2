"""Running totals for the metrics. They are kept here so that one address reports for all workers."""

from enum import StrEnum

from sqlalchemy import select

from ml_backend.store.schema import Counter
from ml_backend.store.table import Table


class Total(StrEnum):
    STAGE_ITEMS = "stage_items"
    LMM_REQUESTS = "lmm_requests"
    JOB_FAILURES = "job_failures"


class Counters(Table):
    def add(self, total: Total, label: str, amount: int = 1) -> None:
        new = self._insert(Counter).values(name=total, label=label, value=amount)
        added = new.on_conflict_do_update(index_elements=["name", "label"], set_={"value": Counter.value + amount})
        with self._transaction() as session:
            session.execute(added)

    def read(self, total: Total) -> dict[str, int]:
        with self._transaction() as session:
            return dict(session.execute(select(Counter.label, Counter.value).filter_by(name=total)).all())
