"""Disconnecting, deleting, backing up, and servers that ignore the task order."""

import sqlite3
from contextlib import closing

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.drawings import SHAPES, import_shapes
from tests.support.server import http_server, passed_on
from tests.support.users import SMALL_ENCODER, Aicl, Project, User, choice, eventually


def settings_of(project):
    paths = (f"/api/{kind}?project={project.id}" for kind in ("ml", "webhooks"))
    found = project.user("GET", f"/api/projects/{project.id}")
    return [
        {name: value for name, value in found.items() if "number" not in name},
        *(project.user("GET", p) for p in paths),
    ]


def count_rows(aicl):
    with closing(sqlite3.connect(aicl.home / "aicl.sqlite3")) as store:
        tables = [name for (name,) in store.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {
            table: rows for table in tables if (rows := store.execute(f"SELECT count(*) FROM {table}").fetchone()[0])
        }


@pytest.mark.parametrize(
    "earlier", [{}, {"sampling": "Uniform sampling", "model_version": "theirs"}, {"show_collab_predictions": False}]
)
def test_disconnecting_puts_the_settings_back(aicl, manager, earlier):
    project = Project(manager, SHAPES)
    first, *_ = import_shapes(project, range(12))
    manager("POST", "/api/predictions", {"task": first, "result": [choice("disc")], "model_version": "theirs"})
    manager("PATCH", f"/api/projects/{project.id}", earlier)
    before = settings_of(project)
    aicl("connect", project.id, "--lmm-share", 0)
    aicl.wait(project)
    held = project.next()
    assert settings_of(project) != before

    aicl("disconnect", project.id)
    assert settings_of(project) == before
    project.submit(held["id"], parent=held["predictions"][0]["id"])
    aicl("connect", project.id)
    assert aicl.wait(project)["labelling"]["labelled"] == 1
    assert aicl.json("set", project.id)["lmm_share"] == 0
    aicl("disconnect", project.id, "--forget")
    assert "is not connected" in aicl.fails("status", project.id)


def test_only_a_real_deletion_removes_what_is_stored_and_a_backup_restores_it(manager, tmp_path):
    def as_another_server(request, body):
        if "/api/projects/" in request.path:
            return 404, {}, b""
        status, headers, content = passed_on(request, body, manager.url + request.path)
        return status, headers, content.replace(b'"created_at":"20', b'"created_at":"19')

    aicl, project = Aicl(tmp_path / "aicl", manager, **SMALL_ENCODER), Project(manager, SHAPES)
    import_shapes(project, range(7000, 7040), labelled=True)
    *_, last = import_shapes(project, range(7040, 7050))
    inline = project.tasks()[last]["data"]["image"][-400:-200].encode()
    with aicl.serving():
        aicl("connect", project.id, "--budget", 40)
        aicl("train", project.id)
        aicl("backup", tmp_path / "backup.sqlite3")
        whole = count_rows(aicl)
        assert inline in (tmp_path / "backup.sqlite3").read_bytes()
    with http_server(as_another_server) as url, Aicl(aicl.home, User(url, manager.token)).serving() as mistaken:
        eventually(lambda: not mistaken.status(project)["connected"])
    assert count_rows(aicl) == whole

    restored = Aicl(tmp_path / "restored", manager, **SMALL_ENCODER)
    restored.home.mkdir()
    (tmp_path / "backup.sqlite3").rename(restored.home / "aicl.sqlite3")
    with restored.serving():
        restored("connect", project.id)
        assert restored.wait(project)["encoder_version"] == 1
        assert "Loaded the encoder" not in restored.log

        manager("DELETE", f"/api/tasks/{last}")
        restored.wait(project)
        assert count_rows(restored)["embeddings"] == whole["embeddings"] - 2
        assert not any(inline in file.read_bytes() for file in restored.home.iterdir())

        manager("DELETE", f"/api/projects/{project.id}")
        assert "is not connected" in restored.fails("wait", project.id)
        eventually(
            lambda: count_rows(restored).keys() == {"alembic_version", "counters", "encoder_layouts", "staffing"}
        )


def test_where_the_order_is_ignored_a_ranked_tab_serves_the_picks(aicl, manager, page):
    project = Project(manager, SHAPES)
    import_shapes(project, range(60))
    aicl("connect", project.id, "--budget", 60)
    assert aicl.wait(project)["ordering_problem"] is None
    spares = [prediction for prediction in project.predictions().values() if prediction["score"] > 0.01]
    for spare in spares[:3]:
        project.submit(spare["task"], parent=spare["id"])
    assert "may ignore our task order" in aicl.wait(project)["ordering_problem"]

    manager("PATCH", f"/api/projects/{project.id}", {"sampling": "Sequential sampling"})
    assert "picks are not served first" in aicl.wait(project)["ordering_problem"]
    assert 'in the tab "Picks first"' in " ".join(aicl("status", project.id).split())
    page.goto(f"/projects/{project.id}/data")
    expect(page.get_by_text("Default", exact=True)).to_be_visible()
    page.get_by_text("Picks first").click()
    page.get_by_role("button", name="Toggle open").click()
    with page.expect_response(lambda reply: "next_task" in reply.url) as served:
        page.get_by_text("Label Tasks As Displayed").click()
    assert served.value.json()["id"] == min(project.open_picks(), key=lambda task: project.predictions()[task]["score"])

    aicl("disconnect", project.id)
    assert [tab["data"]["title"] for tab in manager("GET", f"/api/dm/views?project={project.id}")] == ["Default"]


def test_metrics_need_the_secret_and_show_the_queues(aicl, manager):
    project = Project(manager, SHAPES)
    import_shapes(project, range(12))
    aicl("connect", project.id, "--budget", 5)
    aicl.wait(project)
    assert httpx.get(f"{aicl.url}/metrics").status_code == 401
    assert aicl.metrics()["aicl_queue_depth", str(project.id), "labelling"] == 5
    assert aicl.metrics()["aicl_stage_items_total", "embedding"] >= 12
