import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session, sessionmaker

T = TypeVar("T")
MAX_PARAMETERS = 5000

Clock = Callable[[], float]
"""Gives the time as `time.time` does."""


class Table:
    """The queries on one kind of row. Each method is one transaction."""

    def __init__(self, sessions: sessionmaker[Session], clock: Clock = time.time) -> None:
        self._transaction, self._clock = sessions.begin, clock
        self._on_sqlite = sessions.kw["bind"].dialect.name == "sqlite"
        # Both dialects' inserts have the same ON CONFLICT clauses.
        self._insert: Any = sqlite.insert if self._on_sqlite else postgresql.insert


def chunks(values: Sequence[T], size: int = MAX_PARAMETERS) -> Iterator[Sequence[T]]:
    return (values[start : start + size] for start in range(0, len(values), size))
