"""The store's format version, which is the number of its latest migration."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, Engine, inspect

from aicl.errors import AiclError

MIGRATIONS = Path(__file__).with_name("migrations")
LOCKS = {"sqlite": "BEGIN IMMEDIATE", "postgresql": "SELECT pg_advisory_xact_lock(1634296684)"}


def latest_format() -> int:
    return int(ScriptDirectory(MIGRATIONS).get_current_head() or 0)


def migrate(engine: Engine, target: int | None = None) -> None:
    """Bring the store to the latest format, or to that one, in one transaction."""
    with engine.begin() as connection:
        connection.exec_driver_sql(LOCKS[engine.dialect.name])
        if _format(connection) < latest_format():
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, str(target or "head"))


def require_latest(engine: Engine) -> None:
    """Workers never migrate, lest one that is upgraded first pull the store from under the backend."""
    with engine.connect() as connection:
        if _format(connection) < latest_format():
            raise AiclError("The store is not set up for this version. Start `aicl serve` of the same version first.")


def _format(connection: Connection) -> int:
    found = MigrationContext.configure(connection).get_current_revision()
    if not (found or "").isdigit():
        if inspect(connection).get_table_names():
            raise AiclError(
                "The store has tables but no format version of ours. Use an empty AICL_HOME, or an empty database."
            )
        return 0
    assert found is not None
    if int(found) > latest_format():
        raise AiclError(f"The store has format {found}, which a later version wrote. Upgrade, or restore a backup.")
    return int(found)
