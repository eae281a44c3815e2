"""Faults of single images and servers, on one machine's real processes."""

import threading

import httpx
import pytest

from tests.support import stand_ins
from tests.support.drawings import SHAPES, drawing, import_shapes, inline
from tests.support.server import http_server
from tests.support.users import Aicl, Project, eventually


@pytest.fixture(scope="module")
def aicl(manager, tmp_path_factory):
    folder = tmp_path_factory.mktemp("aicl")
    variables = {"AICL_ENCODERS": "standin:0", "AICL_IMAGE_HOSTS": "127.0.0.1", **stand_ins.installed(folder)}
    with Aicl(folder, manager, **variables).serving() as backend:
        yield backend


def test_a_file_that_crashes_the_decoder_stops_neither_the_picks_nor_the_web_server(aicl, manager):
    project = Project(manager, SHAPES)
    [poison] = project.import_tasks([{"image": inline(drawing(0) + stand_ins.CRASHES)}])
    first, *_ = import_shapes(project, range(1, 30))
    aicl("connect", project.id, "--budget", 4)
    [failure] = aicl.wait(project)["embedding"]["failures"]
    assert (failure["task"], "stopped the decoder 3 times" in failure["cause"]) == (poison, True)
    assert (aicl.home / "crashes").read_text().count("crash") == 3
    project.label_picks(4)
    assert aicl.wait(project)["preannotation"]["done"] == 25

    with httpx.Client(
        base_url=f"{aicl.url}/api/projects/{project.id}", auth=("aicl", aicl("secret").strip()), timeout=60
    ) as api:
        assert "stopped the decoder" in api.get(f"/thumbnails/{poison}").json()["detail"]
        assert api.get(f"/thumbnails/{first}").headers["Content-Type"] == "image/jpeg"
        assert {project.truth[one["task"]] for one in api.get(f"/nearest/{first}?count=3").json()} == {
            project.truth[first]
        }
        assert "has no task" in api.get(f"/nearest/{poison}").json()["detail"]
    assert "coordinator ended" not in aicl.log


def test_a_server_that_never_answers_is_named_and_holds_up_no_other_project(aicl, manager):
    stuck, other, over = Project(manager, SHAPES), Project(manager, SHAPES), threading.Event()
    with http_server(lambda *_: over.wait() and (404, {}, b"")) as url:
        try:
            stuck.import_tasks([{"image": f"{url}/{number}.png"} for number in range(200)])
            aicl("connect", stuck.id)
            eventually(lambda: f"waiting for images from {url.removeprefix('http://')}" in aicl("status", stuck.id))
            import_shapes(other, range(100, 103))
            aicl("connect", other.id)
            assert aicl.wait(other)["embedding"]["done"] == 3
            assert aicl.json("status", stuck.id)["embedding"]["failed"] == 0
        finally:
            over.set()
        assert aicl.wait(stuck)["embedding"]["failed"] == 200
