import json

from tests.support.fake_lmm import Fault, answer
from tests.support.server import http_server, passed_on
from tests.support.users import SMALL_ENCODER, Aicl, Project


def failures(aicl, *arguments, **variables):
    doctor = Aicl(aicl.home, aicl.user, **(SMALL_ENCODER | variables))
    finished = doctor.run("doctor", *arguments, "--json")
    failed = {
        f["check"].rpartition(": ")[2]: f["detail"] for f in json.loads(finished.stdout) if f["outcome"] == "failed"
    }
    assert finished.returncode == bool(failed)
    return failed


def test_a_sound_project_and_then_a_fix_for_each_fault(aicl, manager, project, fake_lmm, digits):
    first, *_ = project.upload(digits[:12])
    aicl("connect", project.id)
    aicl.wait(project)
    lmm = {"AICL_LMM": "gemini", "AICL_LMM_URL": fake_lmm.url, "GEMINI_API_KEY": "test-key"}
    fake_lmm.respond = lambda seen: answer("red")
    webhooks = manager("GET", "/api/webhooks")
    assert failures(aicl, project.id, **lmm) == {}
    assert (manager("GET", "/api/webhooks"), len(fake_lmm.seen)) == (webhooks, 1)
    assert len(fake_lmm.seen[0].images) == 4

    fake_lmm.respond = lambda seen: Fault("bad key")
    manager("PATCH", f"/api/projects/{project.id}", {"sampling": "Uniform sampling"})
    manager("PATCH", f"/api/tasks/{first}", {"data": {"image": f"{fake_lmm.url}/a.png?signature=private"}})
    failed = failures(aicl, project.id, AICL_DEVICE="cuda:99", **lmm)
    assert failed.keys() >= {"task order", "sample image", "device", "LMM"}
    for check, fix in {
        "task order": f"aicl connect {project.id}",
        "sample image": "to AICL_IMAGE_HOSTS",
        "device": "Choose cpu",
        "LMM": "Correct GEMINI_API_KEY",
    }.items():
        assert fix in failed[check]
    assert "signature" not in failed["sample image"]


def test_faults_on_the_way_to_label_studio(aicl, manager, project):
    aicl("connect", project.id)
    aicl.wait(project)
    quick = {"AICL_ENCODERS": "no such thing"}

    def with_the_webhook_off(request, body):
        """Really switched off, it could be mended by the backend before the doctor looks."""
        status, headers, content = passed_on(request, body, manager.url + request.path)
        return status, headers, content.replace(b'"is_active":true', b'"is_active":false')

    with http_server(with_the_webhook_off) as url:
        assert "switched off" in failures(aicl, project.id, LABEL_STUDIO_URL=url, **quick)["webhook"]
    assert "no Image tag with Choices" in failures(aicl, Project(manager, "<View/>").id, **quick)["labelling config"]
    assert "Set LABEL_STUDIO_API_KEY" in failures(aicl, project.id, LABEL_STUDIO_API_KEY="wrong", **quick)["token"]
    nowhere = f"http://127.0.0.1:{Aicl(aicl.home, manager).port}"
    failed = failures(aicl, LABEL_STUDIO_URL=nowhere, AICL_URL=nowhere, **quick)
    assert ("correct LABEL_STUDIO_URL" in failed["server"], "`aicl serve`" in failed["backend"]) == (True, True)
