import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import MetaData, inspect
from typer.testing import CliRunner

from aicl.errors import AiclError
from aicl.views import RETRAINED_VIEW
from ml_backend.cli.main import app
from ml_backend.config.environment import Environment
from ml_backend.planning.lmm_planner import LmmPlanner
from ml_backend.planning.picks import Plan
from ml_backend.planning.sweep import Sweep
from ml_backend.project.lmm_facts import load_lmm_facts
from ml_backend.project.services import Services
from ml_backend.project.states import States
from ml_backend.project.status import current_status
from ml_backend.project.training import versions
from ml_backend.reports.insights import Insights
from ml_backend.store import Store, formats
from ml_backend.store.database import open_database
from ml_backend.store.formats import latest_format, migrate, require_latest
from ml_backend.store.schema import Base, LmmAnswer
from tests.support.store_sample import SAMPLES, VARIABLES


def copy_rows(sample, location, number):
    """Into PostgreSQL, as that format has it there."""
    source, target, theirs, ours = open_database(sample), open_database(location), MetaData(), MetaData()
    migrate(target, number)
    theirs.reflect(source)
    ours.reflect(target)
    with source.connect() as old, target.begin() as new:
        for table in (table for table in ours.sorted_tables if table.name != "alembic_version"):
            for row in old.execute(theirs.tables[table.name].select()).mappings():
                new.execute(table.insert().values({name: value for name, value in row.items() if value is not None}))


@pytest.mark.parametrize("number", range(1, latest_format() + 1))
@pytest.mark.torch
def test_a_store_of_each_format_opens_whole(number, location, tmp_path, monkeypatch):
    from aicl.cci.networks import Head

    facts, sample = json.loads((SAMPLES / f"format_{number}.json").read_text()), tmp_path / "aicl.sqlite3"
    sample.write_bytes(gzip.decompress((SAMPLES / f"format_{number}.sqlite3.gz").read_bytes()))
    if not isinstance(location, Path):
        copy_rows(sample, location, number)
        monkeypatch.setenv("AICL_DATABASE_URL", location)
    for name, value in {"AICL_HOME": str(tmp_path), "LABEL_STUDIO_API_KEY": "unused", **VARIABLES}.items():
        monkeypatch.setenv(name, value)
    services = Services(Environment.read())
    store = services.store
    migrate(store.engine)

    state = States(services).current(1)
    assert not state.embedding
    truth = {int(task): {"label": (label,)} for task, label in facts["truth"].items()}
    assert {task.id: task.labels or task.predicted for task in state.tasks} == truth
    assert {task: state.vote.predictions.labels(row) for task, row in state.row_of.items()} == truth
    assert (
        len(LmmPlanner(state, load_lmm_facts(services, state, services.lmm, state.setup.settings)).answers)
        == facts["answers"]
        > 0
    )
    assert len(state.audits.certified) == facts["certified"] > 0
    assert current_status(store, 1).lmm.spend == pytest.approx(facts["spend"])
    assert (Plan(**state.setup.project.queue.plan).tasks, Sweep(**state.setup.project.queue.sweep).next_task) == (
        [],
        None,
    )
    assert len(Insights(**store.insights.report(1)).classes) == 2

    digests, (base, retrained) = [task.content for task in state.tasks], state.setup.encoder_keys
    again = Head.load(store.versions.weights(retrained)).embed(store.embeddings.views(base, digests))
    assert np.allclose(again[RETRAINED_VIEW], store.embeddings.views(retrained, digests)[RETRAINED_VIEW], atol=0.02)
    assert versions(services, 1).in_use == 1


def test_only_tiff_and_dicom_files_of_format_1_are_embedded_again(tmp_path, monkeypatch):
    (sample := tmp_path / "aicl.sqlite3").write_bytes(gzip.decompress((SAMPLES / "format_1.sqlite3.gz").read_bytes()))
    with open_database(sample).begin() as old:
        tiff = old.exec_driver_sql("SELECT min(id) FROM tasks").scalar()
        old.exec_driver_sql("UPDATE tasks SET showable = false WHERE id = ?", (tiff,))
    for name, value in {"AICL_HOME": str(tmp_path), "LABEL_STUDIO_API_KEY": "unused", **VARIABLES}.items():
        monkeypatch.setenv(name, value)
    services = Services(Environment.read())
    migrate(services.store.engine)
    setup = services.setup(1)
    for key in setup.encoder_keys:
        assert [image.id for image in services.store.images.unembedded(setup.scope, key, 100)] == [(tiff, 0)]


def test_the_migrations_give_the_schema(location):
    engine = open_database(location)
    with pytest.raises(AiclError, match="Start `aicl serve`"):
        require_latest(engine)
    for _ in range(2):
        migrate(engine)
    require_latest(engine)
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_a_migration_that_is_cut_off_leaves_nothing_behind(location, monkeypatch):
    upgrade, engine = formats.command.upgrade, open_database(location)
    monkeypatch.setattr(formats.command, "upgrade", lambda *arguments: upgrade(*arguments) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        migrate(engine)
    assert inspect(engine).get_table_names() == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("UPDATE alembic_version SET version_num = '999'", "a later version wrote"),
        ("DROP TABLE alembic_version", "no format"),
    ],
)
def test_a_later_or_foreign_store_is_refused(location, change, cause):
    migrate(engine := open_database(location))
    with engine.begin() as connection:
        connection.exec_driver_sql(change)
    with pytest.raises(AiclError, match=cause):
        migrate(engine)


@pytest.mark.server
@pytest.mark.parametrize("location", ["postgresql"], indirect=True)
@pytest.mark.parametrize("number", range(1, latest_format() + 1))
def test_a_store_moves_into_postgresql_whole_and_only_into_an_empty_database(number, location, tmp_path):
    def move():
        return CliRunner().invoke(app, ["move-store"], env={"AICL_HOME": str(tmp_path), "AICL_DATABASE_URL": location})

    def contents(engine):
        with engine.connect() as connection:
            rows = {table.name: table.select().order_by(*table.primary_key) for table in Base.metadata.sorted_tables}
            return {name: connection.execute(query).all() for name, query in rows.items()}

    assert "There is no store" in str(move().exception)
    (sample := tmp_path / "aicl.sqlite3").write_bytes(
        gzip.decompress((SAMPLES / f"format_{number}.sqlite3.gz").read_bytes())
    )
    with Environment(AICL_HOME=tmp_path).sole_use(""):
        assert "Stop it first" in str(move().exception)
    assert "projects: 1; tasks: 100" in move().output
    assert "holds projects already" in str(move().exception)

    original, moved = open_database(sample), Store(location)
    with original.connect() as connection:
        assert MigrationContext.configure(connection).get_current_revision() == str(number)
    migrate(original)
    assert contents(moved.engine) == contents(original)
    assert all(contents(original)[table] for table in ("lmm_answers", "weights", "audits", "embeddings"))
    moved.answers.add(LmmAnswer(project_id=1, setup="new", item="", shown={}, reason="", model="", paid=True))
    assert moved.answers.rows(1, "new")[0].id > max(row.id for row in contents(original)["lmm_answers"])
