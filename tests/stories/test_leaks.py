"""Images, labels and control of a project stay where they belong."""

import shutil

import httpx
import pytest

from tests.support.drawings import SHAPES, import_shapes
from tests.support.fake_lmm import Gallery, answer
from tests.support.users import Project


@pytest.mark.parametrize("disconnected", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_lenders_images_go_to_the_lmm_only_while_it_allows_that(world, manager, fake_lmm, with_gemini, disconnected):
    lender, borrower = Project(manager, SHAPES), Project(manager, SHAPES)
    import_shapes(lender, range(8), labelled=True, dark=True)
    import_shapes(borrower, range(10, 14), labelled=True)
    import_shapes(borrower, range(14, 18))
    fake_lmm.respond = lambda seen: answer("square" if Gallery.is_reddish(seen.images[-1]) else "disc")

    def dark_images_sent():
        aicl.wait(borrower)
        return sum(Gallery.is_dark(image) for seen in fake_lmm.seen for image in seen.images)

    with world.aicl(**with_gemini).serving() as aicl:
        aicl("connect", lender.id, "--budget", 8, "--lmm-share", int(disconnected))
        aicl.wait(lender)
        aicl("connect", borrower.id, "--budget", 4, "--borrow-from", lender.id, "--lmm-share", 0, "--neighbours", 8)
        if disconnected:
            aicl("disconnect", lender.id)
        aicl("set", borrower.id, "--lmm-share", 1)
        assert (dark_images_sent(), len(fake_lmm.seen)) == (0, 8)
        assert aicl.wait(borrower)["labelling"]["borrowed"] == (0 if disconnected else 8)
        aicl("connect", lender.id, "--lmm-share", 1)
        import_shapes(borrower, range(18, 20))
        assert dark_images_sent()


def test_nothing_is_borrowed_from_another_servers_project(world, manager):
    Project(manager, SHAPES)
    old = Project(manager, SHAPES)
    import_shapes(old, range(6), labelled=True)
    with world.aicl().serving() as aicl:
        aicl("connect", old.id)
        aicl.wait(old)
    new = Project(world.new_label_studio(), SHAPES)
    with world.aicl(user=new.user).serving() as aicl:
        assert "is not connected" in aicl.fails("connect", new.id, "--borrow-from", old.id)
        aicl("connect", new.id)
        [entry] = new.user("GET", f"/api/ml?project={new.id}")
        new.user("PATCH", f"/api/ml/{entry['id']}", {"extra_params": f'{{"borrow_from": [{old.id}]}}'})
        assert aicl.wait(new)["labelling"]["borrowed"] == 0


def test_a_restored_backup_is_inert_until_it_is_connected_and_then_the_other_is(world, aicl, manager):
    project, copy = Project(manager, SHAPES), world.aicl("copy")
    import_shapes(project, range(12))
    aicl("connect", project.id, "--budget", 4)
    aicl.wait(project)
    copy.home.mkdir()
    aicl("backup", aicl.home / "backup")
    shutil.copy(aicl.home / "backup", copy.home / "aicl.sqlite3")

    def writes_during(backend):
        world.label_studio.requests.clear()
        manager.pause(20)
        assert "no longer connected" in backend.fails("wait", project.id)
        backend("disconnect", project.id)
        return [(r.method, r.url.path) for r in world.label_studio.requests if r.method != "GET"]

    with copy.serving():
        assert writes_during(copy) == []
        copy("connect", project.id)
        copy.wait(project)
        assert writes_during(aicl) == []
        assert [hook["url"] for hook in manager("GET", f"/api/webhooks?project={project.id}")] == [
            f"{copy.url}/webhook"
        ]


def test_logging_out_ends_the_session(aicl):
    with httpx.Client(base_url=f"{aicl.url}/console/", headers={"X-Aicl-Console": "1"}) as browser:
        cookie = browser.post("session", json={"password": aicl("secret")}).headers["Set-Cookie"].partition(";")[0]
        assert httpx.get(f"{aicl.url}/console/api/projects/", headers={"Cookie": cookie}).status_code == 200
        browser.delete("session")
    assert httpx.get(f"{aicl.url}/console/api/projects/", headers={"Cookie": cookie}).status_code == 401
