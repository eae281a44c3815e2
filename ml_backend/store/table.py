import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from sqlalchemy import Engine
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

# Values in one statement. SQLite takes 32,766.
MAX_PARAMETERS = 5000

Clock = Callable[[], float]
"""Gives the time as `time.time` does."""

_OPEN_SESSION: ContextVar[Session | None] = ContextVar("session", default=None)


@contextmanager
def transaction(engine: Engine) -> Iterator[Session]:
    """Inside another one, it is part of that."""
    if (outer := _OPEN_SESSION.get()) and outer.bind is engine:
        yield outer
        return
    with Session(engine, expire_on_commit=False) as session, session.begin():
        token = _OPEN_SESSION.set(session)
        try:
            yield session
        finally:
            _OPEN_SESSION.reset(token)


class Table:
    """The queries on one kind of row. Each method is one transaction."""

    def __init__(self, engine: Engine, clock: Clock = time.time) -> None:
        self._engine, self._transaction, self._clock = engine, partial(transaction, engine), clock
        self._on_sqlite = engine.dialect.name == "sqlite"
        # Both dialects' inserts have the same ON CONFLICT clauses.
        self._insert: Any = sqlite.insert if self._on_sqlite else postgresql.insert


def chunks[T](values: Sequence[T], size: int = MAX_PARAMETERS) -> Iterator[Sequence[T]]:
    return (values[start : start + size] for start in range(0, len(values), size))
