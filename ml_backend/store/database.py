"""Connecting to either database."""

from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DatabaseError, OperationalError

from aicl.errors import AiclError

SQLITE_SETTINGS = "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA foreign_keys=ON; PRAGMA secure_delete=ON"
# A machine that dies or freezes in a transaction must not hold its locks for long.
POSTGRES_SETTINGS = "SET idle_in_transaction_session_timeout = '20s'"


class StoreUnavailable(AiclError):
    """The disk is full, or the database is down. It may pass."""


def open_database(location: Path | str) -> Engine:
    if isinstance(location, Path):
        url = URL.create("sqlite", database=str(location))
        engine = create_engine(url, connect_args={"timeout": 60}, max_overflow=-1, hide_parameters=True)
        event.listen(engine, "connect", _configure_sqlite)
    else:
        engine = create_engine(
            make_url(location).set(drivername="postgresql+psycopg"),
            # PgBouncer may give each transaction another connection, which lacks the statements prepared before.
            connect_args={"connect_timeout": 10, "prepare_threshold": None},
            pool_pre_ping=True,
            hide_parameters=True,
        )
        event.listen(engine, "connect", _configure_postgres)
    event.listen(engine, "handle_error", _explain)
    return engine


def copy_sqlite(store: Path, target: Path) -> None:
    """A consistent copy, also while the store is in use. `target` must be empty."""
    try:
        with open_database(store).connect() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(target),))
    except DatabaseError as error:
        raise AiclError(f"{store} is not an SQLite store ({error.orig}).") from None


def _configure_sqlite(connection: Any, _record: object) -> None:
    connection.executescript(SQLITE_SETTINGS)


def _configure_postgres(connection: Any, _record: object) -> None:
    """Not as an option of the connection, which PgBouncer refuses."""
    connection.execute(POSTGRES_SETTINGS)
    connection.commit()


def _explain(context: ExceptionContext) -> None:
    if isinstance(context.sqlalchemy_exception, OperationalError) and not context.is_pre_ping:
        cause = str(context.original_exception).partition("\n")[0]
        check = (
            "the free space in AICL_HOME" if context.dialect.name == "sqlite" else "AICL_DATABASE_URL and its server"
        )
        raise StoreUnavailable(f"The store cannot be used ({cause}). Check {check}; work then carries on by itself.")
