"""The manager's console, in Chromium."""

import ast
import csv
import re
from base64 import b64encode
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

import ml_backend
from label_config import template
from tests.support.drawings import config_of, drawing, inline
from tests.support.fake_lmm import Fault
from tests.support.server import http_server
from tests.support.users import Project, choice, chosen, eventually

HOSTILE = '<img src=x onerror="document.title=1">'
CLASSES = [HOSTILE, "=disc"]
COMMAND_OR_VARIABLE = r"`aicl| --[a-z]|[A-Z]_[A-Z]"


def shapes(manager, count):
    project = Project(manager, template("single_choice", CLASSES).replace("$aicl_evidence", "-"), title="<b>Shapes</b>")
    images = [b64encode(drawing(seed, not seed % 2, seed % 2)).decode() for seed in range(count)]
    tasks = [{"image": f"data:image/png;base64,{image}", "site": HOSTILE} for image in images]
    return project, project.import_tasks(tasks, CLASSES * (count // 2))


def messages_with_commands():
    """Those in the source of the packages whose messages can reach the console."""
    packages = ("coordinator", "grid", "label_studio", "planning", "project", "reports", "sync", "work")
    texts = set()
    for file in (file for name in packages for file in (Path(ml_backend.__file__).parent / name).rglob("*.py")):
        parts = set()
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.JoinedStr):
                parts.update(node.values)
                texts.add(
                    "".join(
                        getattr(part, "value", "") if isinstance(part, ast.Constant) else "7" for part in node.values
                    )
                )
            elif isinstance(node, ast.Expr):
                parts.add(node.value)
            elif isinstance(node, ast.Constant) and node not in parts:
                texts.add(str(node.value))
    return sorted(text for text in texts if " " in text and re.search(COMMAND_OR_VARIABLE, text))


@pytest.fixture
def console(page):
    """Opens a project's page, and afterwards checks that it ran cleanly and loaded nothing from elsewhere."""
    faults = []

    def open_console(aicl, project):
        page.on("pageerror", faults.append)
        page.on("request", lambda request: aicl.url in request.url or faults.append(request.url))
        page.goto(f"{aicl.url}/console/?project={project.id}")
        page.get_by_label("Password").fill("a guess")
        page.get_by_role("button", name="Log in").click()
        expect(page.get_by_role("alert").filter(has_text="not the password")).to_be_visible()
        page.get_by_label("Password").fill(aicl("secret").strip())
        page.get_by_role("button", name="Log in").click()
        expect(page.locator("h1")).to_have_text("<b>Shapes</b>")
        page.get_by_role("heading", name="Advanced").click()
        return page

    yield open_console
    assert faults == []


def press(page, button, form, outcome):
    page.get_by_role("button", name=button, exact=True).click()
    expect(page.locator(f"#{form} output")).to_contain_text(outcome)


def test_setting_a_budget_retraining_certifying_and_exporting(aicl, manager, console):
    project, ids = shapes(manager, 130)
    for task in ids[:40]:
        project.submit(task, [choice(CLASSES[1])] if task == ids[0] else None)
    project.submit(ids[1], [choice(CLASSES[0])], user=manager.invite())
    project.submit(ids[1])
    [copy] = project.import_tasks([project.tasks()[ids[50]]["data"]], [CLASSES[0]])
    aicl("connect", project.id, "--budget", 45)
    page = console(aicl, project)

    expect(page.locator("#next-step")).to_contain_text("label 5 more picks")
    page.get_by_label("Labels, as a count").fill("lots")
    press(page, "Set budget", "budget", "must be a count")
    page.get_by_label("Labels, as a count").fill("")
    press(page, "Set budget", "budget", "Type a count")
    page.get_by_label("Labels, as a count").fill("50")
    press(page, "Set budget", "budget", "Not saved yet. Experts would be asked for 10 more labels.")
    page.get_by_label("Labels, as a count").fill("40")
    press(page, "Set budget", "budget", "Saved")
    expect(page.locator("#stages")).to_contain_text("91 of 91")
    page.get_by_role("textbox", name="=disc").fill("a blue circle")
    press(page, "Save descriptions", "descriptions", "Saved")
    assert aicl.json("set", project.id) | {"budget": 40, "descriptions": {"=disc": "a blue circle"}} == aicl.json(
        "set", project.id
    )

    expect(page.locator("#accuracy .figure")).to_have_text(re.compile(r"9\d%"))
    expect(page.locator("#classes")).to_contain_text(HOSTILE)
    page.get_by_label("Colour by").select_option("domain")
    expect(page.locator("#legend")).to_have_text(HOSTILE)
    suspect = page.locator("#findings figure").first
    expect(suspect).to_have_text(f"=disc, but looks like {HOSTILE}")
    expect(suspect.locator("a")).to_have_attribute("href", f"{manager.url}/projects/{project.id}/data?task={ids[0]}")
    suspect.scroll_into_view_if_needed()
    expect(suspect.locator("img")).to_have_js_property("naturalWidth", 96)
    report = aicl.json("report", project.id)
    assert [finding["tasks"] for finding in report["disputed"]] == [[ids[1]]]
    assert any({ids[50], copy} <= set(finding["tasks"]) for finding in report["duplicates"])

    press(page, "Retrain", "train", "Version 1 is no worse")
    press(page, "Use", "train", "Version 0 is in use")

    aicl.wait(project)
    project.agree_with_the_preannotations()
    page.get_by_label("At most wrong").fill("20")
    page.get_by_label("Confidence").fill("80")
    press(page, "Plan an audit", "certify", "Not started yet. The audit takes 20 extra expert labels")
    assert aicl.wait(project)["audits"] == []
    press(page, "Start audit", "certify", "Started.")
    aicl.wait(project)
    expect(page.locator("#next-step")).to_contain_text("label 20 more audit tasks")
    project.label_picks(20, pace=0)
    expect(page.locator("#remarks")).to_contain_text("are certified: at most 20% wrong, with 80% confidence")

    page.get_by_label("Certified only").check()
    page.get_by_label("Source").select_option("No label")
    press(page, "Download", "export", "No task matches, so nothing was downloaded.")
    page.get_by_label("Source").select_option("All")
    with page.expect_download() as download:
        press(page, "Download", "export", "Downloaded")
    with download.value.path().open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == aicl.wait(project)["audits"][0]["certified"]
    assert {(row["label"], row["certified"]) for row in rows} == {(HOSTILE, "true"), ("'=disc", "true")}
    assert page.title() == "<b>Shapes</b> · AICL"

    page.get_by_role("button", name="Open in the grid: Labels that look wrong").click()
    page.locator(f'[data-task="{ids[0]}"]').click()
    page.get_by_role("button", name=HOSTILE).click()
    page.get_by_role("button", name="Confirm 1 label").click()
    expect(page.locator("#saving")).to_have_text("Label Studio is up to date.")
    assert aicl.records(project)[ids[0]]["label"] == HOSTILE


def test_the_dry_run_and_an_lmm_servers_words_are_text(aicl_with_gemini, gemini, manager, console):
    project, ids = shapes(manager, 20)
    for task in ids[:6]:
        project.submit(task)
    gemini.respond = lambda seen: Fault("rejected", message=HOSTILE)
    aicl_with_gemini("connect", project.id, "--budget", 6, "--lmm-share", 0)
    aicl_with_gemini.wait(project)
    page = console(aicl_with_gemini, project)

    press(page, "Show the price", "lmm", "20 requests to gemini")
    expect(page.locator("#lmm pre")).to_contain_text("<img src=x onerror=")
    page.get_by_label("Share sent").fill("50")
    page.get_by_label("Spend cap").fill("2")
    press(page, "Show the price", "lmm", "6 checks and 7 tasks, at a share of 50%. The cap allows US$2.00 more.")
    press(page, "Save LMM limits", "lmm", "Not saved yet. It would take 13 requests")
    assert aicl_with_gemini.json("set", project.id)["lmm_share"] == 0
    press(page, "Save and send", "lmm", "Saved")
    expect(page.locator("#stages")).to_contain_text("US$0.00 of US$2.00")
    expect(page.locator("#remarks")).to_contain_text(HOSTILE)
    expect(page.locator("#remarks img")).to_have_count(0)

    # Someone else lowers the cap, and this page then changes only the share.
    aicl_with_gemini("set", project.id, "--spend-cap", 0.2)
    page.get_by_label("Share sent").fill("40")
    press(page, "Save LMM limits", "lmm", "Saved")
    assert aicl_with_gemini.json("set", project.id).items() >= {"spend_cap": 0.2, "lmm_share": 0.4}.items()
    expect(page.get_by_label("Spend cap")).to_have_value("0.2")

    gemini.seen.clear()
    page.get_by_role("textbox", name="=disc").fill("round")
    press(page, "Save descriptions", "descriptions", "Saved")
    expect(page.locator("#remarks")).to_contain_text(
        re.compile("waits for approval.* requests to gemini.* for about US")
    )
    assert gemini.seen == []
    page.get_by_role("button", name="Approve and send").click()
    expect(page.locator("#approve")).to_be_hidden()
    eventually(lambda: gemini.seen)


def test_naming_a_renamed_class_and_keeping_the_label_of_a_replaced_image(aicl, manager, console):
    project, ids = shapes(manager, 8)
    for task in ids[:4]:
        project.submit(task)
    aicl("connect", project.id, "--budget", 4)
    aicl.wait(project)
    project.configure(config_of(label=["square", "=disc"]))
    manager("PATCH", f"/api/tasks/{ids[1]}", {"data": {"image": inline(drawing(99, disc=True))}})
    page = console(aicl, project)
    page.get_by_label(f'"{HOSTILE}" (2 labelled) is now called').select_option("square")
    page.get_by_role("button", name="Rename").click()
    page.get_by_role("button", name="Keep the labels").click()
    expect(page.locator("#remarks p")).to_contain_text(["By the scores, the whole set is about"])
    expect(page.locator("#remarks p")).to_have_count(1)
    rows = aicl.records(project)
    assert [(rows[task]["label"], rows[task]["image_changed"]) for task in ids[:2]] == [
        ("square", False),
        ("=disc", False),
    ]


def test_reviewing_in_the_grid_by_keyboard_under_ones_own_name(aicl, manager, page):
    project, ids = shapes(manager, 26)
    for task in ids[:6]:
        project.submit(task)
    aicl("connect", project.id, "--budget", 6)
    aicl.wait(project)
    colleague, faults = manager.invite(), []
    page.on("pageerror", faults.append)
    page.goto(f"{aicl.url}/console/?project={project.id}")
    page.get_by_label("Label Studio token").fill(colleague.token)
    page.keyboard.press("Enter")
    expect(page.locator(".tile")).to_have_count(10)
    expect(page.get_by_role("link", name="Project", exact=True)).to_be_hidden()
    tasks = page.locator(".tile").evaluate_all("tiles => tiles.map((tile) => +tile.dataset.task)")
    name = page.text_content("#heading")
    other = 1 - CLASSES.index(name)

    def keys(*pressed):
        for key in pressed:
            page.keyboard.press(key)

    keys("ArrowRight", "e")
    expect(page.locator("#enlarged img")).to_have_js_property("naturalWidth", 96)
    keys("e", "Space", "Enter")
    expect(page.locator("#complaint")).to_contain_text("Give the 1 marked image a class first")
    keys(str(other + 1), "ArrowRight", "x", "Enter")
    expect(page.locator("#heading")).to_have_text(CLASSES[other])
    keys("u")
    expect(page.locator("#heading")).to_have_text(name)
    keys("ArrowRight", str(other + 1), "Enter")
    expect(page.locator("#heading")).to_have_text(CLASSES[other])
    expect(page.locator("#saving")).to_have_text("Label Studio is up to date.")

    saved, own_id = project.tasks(), colleague("GET", "/api/current-user/whoami")["id"]
    found = [[(one["completed_by"], chosen(one)) for one in saved[task]["annotations"]] for task in tasks]
    assert found == [[(own_id, CLASSES[other])], [], [(own_id, CLASSES[other])], *[[(own_id, name)]] * 7]
    assert faults == []


def test_a_project_from_a_folder_with_no_terminal(aicl, manager, page, tmp_path):
    (folder := tmp_path / "Drawings" / "first").mkdir(parents=True)
    for seed in range(12):
        (folder / f"{seed}.png").write_bytes(drawing(seed, not seed % 2, seed % 2))
    page.goto(f"{aicl.url}/console/")
    page.get_by_label("Password").fill(aicl("secret").strip())
    page.keyboard.press("Enter")
    form = page.locator("#new-project")
    form.get_by_label("Folder of images").set_input_files(folder.parent)
    form.get_by_label("Classes, with commas").fill("square, disc")
    form.get_by_role("button", name="Create project").click()
    expect(page.locator("h1")).to_have_text("Drawings")
    expect(page.locator("#next-step")).to_contain_text("keep labelling until")
    expect(page.locator("#remarks")).to_contain_text("at least 95% right")
    with page.expect_download() as download:
        press(page, "Labels", "results", "12 rows")
    assert "first/11.png" in download.value.path().read_text()

    other, _ = shapes(manager, 2)
    page.get_by_role("link", name="AICL").click()
    page.locator("#connect").get_by_label("Project").select_option(str(other.id))
    page.get_by_role("button", name="Connect", exact=True).click()
    expect(page.locator("h1")).to_have_text("<b>Shapes</b>")
    assert aicl.json("set", other.id)["target"] == 0.95

    reword = "async (texts) => texts.map((await import('./wording.js')).forManagers)"
    reworded = page.evaluate(reword, texts := messages_with_commands())
    assert len(texts) > 20
    assert [text for text in reworded if re.search(rf"{COMMAND_OR_VARIABLE}|not set up for this", text)] == []


def test_another_site_cannot_use_the_session(aicl, manager, console):
    project, _ = shapes(manager, 2)
    aicl("connect", project.id, "--budget", 1)
    page = console(aicl, project)
    target = f"{aicl.url}/console/api/projects/{project.id}"
    assert httpx.get(target).status_code == 401
    assert httpx.get(target, headers={"Cookie": "aicl_session=99999999999.00"}).status_code == 401

    # Another port of the same host is the hardest case: the browser counts it as the same site, and sends the cookie.
    form = f'<form method="post" action="{target}/training"><button>Go</button></form>'
    with http_server(lambda *_: (200, {"Content-Type": "text/html"}, form.encode())) as elsewhere:
        other = page.context.new_page()
        other.goto(elsewhere)
        with_header = "url => fetch(url, {method: 'POST', credentials: 'include', headers: {'X-Aicl-Console': '1'}})"
        assert (
            other.evaluate(f"url => ({with_header})(url).then(() => 'sent', () => 'blocked')", f"{target}/training")
            == "blocked"
        )
        with other.expect_response(f"{target}/training") as reply:
            other.get_by_role("button").click()
        assert "aicl_session" in reply.value.request.all_headers()["cookie"]
        assert reply.value.status == 403
    assert "train" not in aicl.wait(project)["jobs"]

    [cookie] = [f"{one['name']}={one['value']}" for one in page.context.cookies() if one["name"] == "aicl_session"]
    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_label("Password")).to_be_visible()
    assert httpx.get(target, headers={"Cookie": cookie}).status_code == 401
