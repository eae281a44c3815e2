import json
import logging

import pytest

from aicl.errors import AiclError
from ml_backend.config.environment import Environment
from ml_backend.config.logs import LogFormatter
from ml_backend.project.services import open_store
from ml_backend.store.formats import migrate


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("AICL_HOME", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("log_format", ["text", "JSON"])
def test_no_secret_reaches_the_log(monkeypatch, log_format):
    secrets = {"LABEL_STUDIO_API_KEY": "the-token-123", "GEMINI_API_KEY": "the-key-456"}
    urls = {"AICL_DATABASE_URL": "postgresql://u:data%2Fbase-789@h/d", "AICL_REDIS_URL": "redis://:redis-000@h"}
    for name, value in (secrets | urls | {"AICL_LOG_FORMAT": log_format}).items():
        monkeypatch.setenv(name, value)
    environment = Environment.read()
    words = " ".join([*secrets.values(), *urls.values(), "data/base-789", environment.secret])
    record = logging.makeLogRecord(
        {"msg": f"{words}\nforged", "exc_info": (OSError, OSError(words), None), "project": 3}
    )

    line = LogFormatter(environment).format(record)

    assert line.count("[secret]") == 12
    assert "\nforged" not in line
    assert json.loads(line)["project"] == 3 if log_format == "JSON" else "Project 3: " in line


@pytest.mark.parametrize(
    ("name", "value", "fix"),
    [
        ("AICL_REDIS_URL", "redis://:hunter2@h", "without AICL_DATABASE_URL"),
        ("AICL_DATABASE_URL", "mysql://u:hunter2@h/d", "must start with postgresql://"),
        ("LABEL_STUDIO_URL", "http://u:hunter2@h", "must not hold a user name or password"),
    ],
)
def test_a_wrong_variable_is_named_without_its_value(monkeypatch, name, value, fix):
    monkeypatch.setenv(name, value)
    with pytest.raises(AiclError, match=fix) as refusal:
        Environment.read()
    assert name in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_a_data_folder_that_was_there_becomes_private(home):
    home.chmod(0o755)
    environment = Environment.read()
    migrate(open_store(environment).engine)
    assert environment.secret
    assert [path.name for path in (home, *home.iterdir()) if path.stat().st_mode & 0o077] == []
