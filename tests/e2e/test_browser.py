"""What a manager and an annotator do and see in Chromium."""

import re
from contextlib import suppress

from playwright.sync_api import Error, expect

from aicl.io.thumbnails import THUMBNAIL_SIDE
from label_config import template
from ml_backend.web.panel_routes import LOADING_SECONDS
from tests.support.drawings import import_shapes
from tests.support.fake_lmm import Gallery, answer
from tests.support.users import EVIDENCE_CONFIG, SMALL_ENCODER, Aicl, Project, chosen, eventually

HOSTILE = '<img src=x onerror="document.title=1"> **bold** [link](/x) $image\n\n<script>document.title=1</script>'


def next_task(page, button):
    with page.expect_response(lambda response: "next_task" in response.url) as served:
        page.get_by_role("button", name=button).click()
    task = served.value.json()
    expect(page.locator(".lsf-current-task")).to_contain_text(str(task["id"]))
    return task


def panel_of(page):
    """Once it has asked the backend what to show. The editor replaces the frame whenever it draws the task again."""

    def settled():
        page.wait_for_timeout(50)
        with suppress(Error):
            frame = page.frame(url=re.compile("/evidence/"))
            return frame and frame.locator("main[aria-busy=false]").count() and frame.locator("main")

    return eventually(settled, 60)


def test_connecting_in_settings_then_a_blank_pick_then_a_preannotation(aicl, manager, page, digits):
    project = Project(manager, EVIDENCE_CONFIG)
    project.upload(digits[:60])

    page.goto(f"/projects/{project.id}/settings/ml")
    page.get_by_role("button", name="Add machine learning model").click()
    page.fill("[name=title]", "Our model")
    page.fill("[name=url]", aicl.url.replace("127.0.0.1", "localhost"))
    page.get_by_text("No Authentication").first.click()
    page.get_by_text("Basic Authentication").last.click()
    page.fill("[name=basic_auth_user]", "aicl")
    page.fill("[name=basic_auth_pass]", aicl("secret").strip())
    page.fill("[name=extra_params]", '{"budget": "a few"}')
    page.get_by_role("button", name="Save machine learning form").click()
    dialog = page.locator(".lsf-modal-ls_visible").last
    expect(dialog).to_contain_text("budget: must be a count such as 70")
    expect(page.locator(".lsf-modal-ls_visible")).to_have_count(2)
    dialog.get_by_role("button", name="Close").click()
    page.fill("[name=extra_params]", '{"budget": 8}')
    page.get_by_role("button", name="Save machine learning form").click()
    expect(page.get_by_text("Connected", exact=True)).to_be_visible()
    eventually(lambda: len(project.predictions()) >= 6)
    aicl.wait(project)

    page.goto(f"/projects/{project.id}/data")
    task = next_task(page, "Label all tasks")
    for _ in range(8):
        assert task["predictions"][0]["score"] < 0.01
        expect(page.get_by_role("radio")).to_have_count(10)
        expect(page.get_by_role("radio", checked=True)).to_have_count(0)
        expect(panel_of(page)).to_be_hidden()
        page.locator(f'input[name="{project.truth[task["id"]]}"]').click()
        page.wait_for_timeout(500)
        task = next_task(page, "Submit current annotation")

    # The backend changes this prediction while the browser holds it.
    shown = chosen(task["predictions"][0])
    expect(page.locator(f'input[name="{shown}"]')).to_be_checked()
    aicl.wait(project)
    next_task(page, "Submit current annotation")
    assert (
        aicl.exported(project)[task["id"]] | {"label": shown, "source": "reviewed"}
        == aicl.exported(project)[task["id"]]
    )
    assert aicl.wait(project)["labelling"]["labelled"] == 8


def test_the_evidence_shows_examples_and_the_lmms_words_as_text(manager, page, fake_lmm, digits, tmp_path):
    project, gallery = Project(manager, EVIDENCE_CONFIG), Gallery([file for file, _ in digits[:50]])
    for task in project.upload(digits[:50])[:20]:
        project.submit(task)
    fake_lmm.respond = lambda seen: answer(digits[gallery.index(seen.images[-1])][1], reasoning=HOSTILE)
    lmm = {"AICL_LMM": "anthropic:claude-haiku-5-5", "AICL_LMM_URL": fake_lmm.url, "ANTHROPIC_API_KEY": "test-key"}
    with Aicl(tmp_path, manager, **SMALL_ENCODER, **lmm).serving() as aicl:
        aicl("connect", project.id, "--budget", 20)
        aicl.wait(project)
        page.wait_for_timeout(1000 * LOADING_SECONDS)

        page.goto(f"/projects/{project.id}/data")
        task = next_task(page, "Label all tasks")
        [prediction] = task["predictions"]
        panel = panel_of(page)
        expect(panel.get_by_text(f"Suggested: {chosen(prediction)}, {prediction['score']:.0%} likely.")).to_be_visible()
        expect(panel.get_by_text(" ".join(HOSTILE.split()))).to_be_visible()
        thumbnails = panel.get_by_alt_text("Task ")
        expect(thumbnails).to_have_count(3)
        for thumbnail in thumbnails.all():
            expect(thumbnail).to_have_js_property("naturalWidth", THUMBNAIL_SIDE)
            caption = thumbnail.locator("xpath=ancestor::figure").inner_text().strip()
            assert caption == project.truth[int(thumbnail.get_attribute("alt")[5:])]
        assert page.title() != "1"
        next_task(page, "Submit current annotation")
        [annotation] = manager("GET", f"/api/tasks/{task['id']}/annotations")
        assert [item["value"] for item in annotation["result"]] == [{"choices": [chosen(prediction)]}]
        assert {name for task in project.tasks().values() for name in task["data"]} == {"image"}

    # With the backend down, annotators see no panel, and no error in its place.
    next_task(page, "Submit current annotation")
    expect(page.locator("object.aicl-evidence")).to_have_js_property("contentWindow", None)


def test_the_source_follows_what_the_editor_showed(aicl, manager, page):
    """This also holds the `Editor` of the other tests to the real one."""
    project = Project(manager, template("multi_label", ["square", "disc"]))
    import_shapes(project, range(6), labelled=True)
    import_shapes(project, range(6, 16))
    aicl("connect", project.id, "--budget", 7)
    aicl.wait(project)
    page.goto(f"/projects/{project.id}/data")
    pick = next_task(page, "Label all tasks")
    aicl("set", project.id, "--budget", 6)
    aicl.wait(project)
    assert project.predictions()[pick["id"]]["result"]
    expect(page.get_by_role("checkbox", checked=True)).to_have_count(0)
    page.wait_for_timeout(1000 * LOADING_SECONDS)

    def submit(*clicks):
        for name in clicks:
            page.locator(f'input[name="{name}"]').click()
            page.wait_for_timeout(400)
        return next_task(page, "Submit current annotation")

    def other_than(task):
        return "disc" if chosen(task["predictions"][0]) == "square" else "square"

    kept = submit(project.truth[pick["id"]])
    expect(panel_of(page)).to_contain_text(f"Suggested: {chosen(kept['predictions'][0])}")
    added = submit()
    swapped = submit(other_than(added))
    emptied = submit(chosen(swapped["predictions"][0]), other_than(swapped))
    submit(chosen(emptied["predictions"][0]))

    tasks, rows = project.tasks(), aicl.exported(project)
    ids = [task["id"] for task in (pick, kept, added, swapped, emptied)]
    assert [
        [(i["origin"], i["id"] == "aicl-label") for i in tasks[task]["annotations"][0]["result"]] for task in ids
    ] == [
        [("manual", False)],
        [("prediction", True)],
        [("prediction-changed", True)],
        [("manual", False)],
        [],
    ]
    assert [rows[task]["source"] for task in ids] == ["expert", *["reviewed"] * 4]
    assert [rows[task]["label"] for task in ids[2:]] == ["square|disc", other_than(swapped), ""]

    aicl.wait(project)
    page.goto(f"/projects/{project.id}/data?task={kept['id']}")
    expect(panel_of(page)).to_be_hidden()
    assert {project.predictions()[task]["score"] for task in ids} == {None}
