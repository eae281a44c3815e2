import uuid

import pytest

from tests.support.programs import postgres


@pytest.fixture(scope="module")
def postgres_server():
    with postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.server)])
def location(request, tmp_path):
    """Of an empty store."""
    if request.param == "sqlite":
        return tmp_path / "aicl.sqlite3"
    (port, psql), name = request.getfixturevalue("postgres_server"), f"store_{uuid.uuid4().hex}"
    psql(f"CREATE DATABASE {name}").check_returncode()
    return f"postgresql://postgres:for-tests@127.0.0.1:{port}/{name}"
