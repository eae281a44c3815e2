"""Each fault gives one message with its cause and its fix."""

import threading
from base64 import b64encode
from contextlib import closing
from http.client import HTTPConnection

import httpx
import pytest

from ml_backend.demo.processes import free_port
from tests.support.programs import new_label_studio
from tests.support.server import http_server
from tests.support.users import Aicl, Project, User


def test_a_wrong_or_missing_token(manager, tmp_path):
    message = Aicl(tmp_path, manager, LABEL_STUDIO_API_KEY="wrong-token").fails("serve", "--port", 0)
    assert "rejects the backend's token. Set LABEL_STUDIO_API_KEY" in message
    assert "wrong-token" not in message
    malformed = Aicl(tmp_path, manager, LABEL_STUDIO_API_KEY="a.b.c")
    assert "rejects the backend's token" in malformed.fails("serve", "--port", 0)
    assert "Set LABEL_STUDIO_API_KEY" in Aicl(tmp_path, manager, LABEL_STUDIO_API_KEY="").fails("serve", "--port", 0)


def test_unreachable_or_wrong_servers(manager, tmp_path):
    aicl = Aicl(tmp_path, manager, LABEL_STUDIO_URL=f"http://127.0.0.1:{free_port()}")
    aicl.env["AICL_URL"] = aicl.url
    assert "Start it with `aicl serve`" in aicl.fails("connect", 1)
    with aicl.serving():
        assert "Cannot reach Label Studio" in aicl.fails("connect", 1)
        assert "Another `aicl serve`" in aicl.fails("serve", "--port", 0)
    with http_server(lambda *_: (200, {}, b"<html>")) as url:
        assert "does not answer as Label Studio" in Aicl(tmp_path, manager, LABEL_STUDIO_URL=url).fails(
            "serve", "--port", 0
        )


def test_a_backend_that_label_studio_cannot_reach(manager, project, tmp_path):
    with Aicl(tmp_path, manager, AICL_URL=f"http://127.0.0.1:{free_port()}").serving() as aicl:
        del aicl.env["AICL_URL"]
        assert "Set AICL_URL" in aicl.fails("connect", project.id)


def test_the_block_on_local_addresses(tmp_path):
    guarded = new_label_studio(tmp_path / "guarded")
    with guarded.started(SSRF_PROTECTION_ENABLED="true"):
        manager = User(guarded.url, guarded.token)
        with Aicl(tmp_path / "aicl", manager).serving() as aicl:
            message = aicl.fails("connect", Project(manager).id)
            diagnosis = Aicl(aicl.home, manager, AICL_ENCODERS="none").run("doctor").stdout
    assert "ML_BLOCK_LOCAL_IP=false and SSRF_PROTECTION_ENABLED=false" in message
    assert "failed  address guard  Label Studio blocks backends" in diagnosis


def test_bad_projects_and_settings(aicl, manager, project):
    text_config = '<View><Text name="t" value="$t"/><Choices name="c" toName="t"><Choice value="a"/></Choices></View>'
    assert "no Image tag with Choices" in aicl.fails("connect", Project(manager, text_config).id)
    assert "has no project 99999" in aicl.fails("connect", 99999)
    assert f"aicl connect {project.id}" in aicl.fails("status", project.id)
    assert "a count such as 70" in aicl.fails("connect", project.id, "--budget", "lots")
    aicl("connect", project.id, "--budget", 25)
    assert "offers no encoder 'x'" in aicl.fails("set", project.id, "--encoder", "x")
    assert "no class 'ten'" in aicl.fails("set", project.id, "--describe", "ten=a one and a zero")
    aicl("connect", project.id)
    assert aicl.json("set", project.id)["budget"] == 25
    assert len(manager("GET", f"/api/ml?project={project.id}")) == 1

    manager("PATCH", f"/api/projects/{project.id}", {"label_config": text_config})
    assert "no Image tag with Choices" in aicl.fails("wait", project.id)


def test_unreadable_images_take_no_slot_and_stop_nothing(aicl, manager, project, digits):
    aicl("connect", project.id, "--budget", 10)
    good = project.upload(digits[:14])
    bad = project.upload([(b"not an image", None), (digits[0][0][:300], None)])
    bad += project.import_tasks([{"image": "/data/upload/0/gone.png"}, {"image": "file:///picture.png"}])
    embedding = aicl.wait(project)["embedding"]
    assert (embedding["done"], [failure["task"] for failure in embedding["failures"]]) == (14, sorted(bad))
    manager("PATCH", f"/api/projects/{project.id}", {"title": "Größe"})
    shown = Aicl(aicl.home, manager, PYTHONIOENCODING="ascii")("wait", project.id)
    for cause in ("not an image in a supported format", "damaged", "answered 500", "file: are not supported"):
        assert cause in shown

    labelled = project.label_picks(10)
    aicl.wait(project)
    assert project.preannotations(labelled).keys() == set(good) - labelled.keys()
    assert {aicl.exported(project)[bad[0]]["source"]} == {"none"}

    manager("PATCH", f"/api/tasks/{bad[2]}", {"data": project.tasks()[good[0]]["data"]})
    assert aicl.wait(project)["embedding"]["failed"] == 3
    assert bad[2] in project.preannotations()


def test_an_encoder_that_cannot_load(manager, project, digits, tmp_path):
    with Aicl(tmp_path, manager, AICL_ENCODERS=f"mine=timm:local-dir:{tmp_path}/none").serving() as aicl:
        aicl("connect", project.id)
        project.upload(digits[:3])
        assert "Cannot load the model timm:local-dir" in aicl.fails("wait", project.id)


@pytest.mark.parametrize("route", ["/setup", "/predict", "/webhook", "/versions", "/api/projects", "/anything"])
def test_routes_need_the_secret(aicl, route):
    for method in ("GET", "POST"):
        assert httpx.request(method, aicl.url + route).status_code == 401
        assert httpx.request(method, aicl.url + route, auth=("aicl", "guess")).status_code == 401


def test_an_oversized_request_is_refused_before_it_is_read(aicl):
    with closing(HTTPConnection("127.0.0.1", aicl.port, timeout=30)) as connection:
        login = b64encode(f"aicl:{aicl('secret').strip()}".encode()).decode()
        connection.request("POST", "/predict", headers={"Authorization": f"Basic {login}", "Content-Length": 2**32})
        reply = connection.getresponse()
    assert (reply.status, "larger than" in reply.reason) == (413, True)


def test_the_webhooks_token_opens_only_the_webhook(aicl, manager, project):
    aicl("connect", project.id)
    [webhook] = manager("GET", f"/api/webhooks?project={project.id}")
    headers = webhook["headers"]
    assert aicl("secret").strip() not in str(webhook)
    assert httpx.post(webhook["url"], headers=headers, json={"action": "TASKS_CREATED"}).status_code == 200
    assert httpx.get(f"{aicl.url}/api/projects", headers=headers).status_code == 401
    forged = {"Authorization": headers["Authorization"].replace(f" {project.id}.", " 1000.")}
    assert httpx.post(webhook["url"], headers=forged, json={}).status_code == 401
    assert (aicl.home / "secret").stat().st_mode & 0o077 == 0


@pytest.mark.reported("label-studio-ml-backend#223")
def test_label_studio_gets_its_answers_while_the_encoder_is_stuck_loading(
    manager, project, digits, tmp_path, stalled_hub
):
    hub_url, asked = stalled_hub
    with Aicl(tmp_path, manager, HF_ENDPOINT=hub_url, HF_HOME=str(tmp_path / "hub")).serving() as aicl:
        aicl("connect", project.id)
        project.upload(digits[:5])
        assert asked.wait(120)
        # Label Studio calls /health and /setup for this, under its own time limits.
        assert manager("GET", f"/api/ml?project={project.id}")[0]["state"] == "CO"
        [webhook] = manager("GET", f"/api/webhooks?project={project.id}")
        assert httpx.post(webhook["url"], headers=webhook["headers"], json={}).is_success
        assert aicl.json("status", project.id)["tasks"] == 5


@pytest.fixture
def stalled_hub():
    """A model hub that does not answer, and an event for when it has been asked."""
    asked, done = threading.Event(), threading.Event()

    def stall(*_):
        asked.set()
        done.wait()
        return 404, {}, b""

    with http_server(stall) as url:
        yield url, asked
        done.set()
