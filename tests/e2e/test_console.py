"""The manager's console, in Chromium."""

import csv
import re
from base64 import b64encode

import httpx
import pytest
from playwright.sync_api import expect

from label_config import template
from tests.support.drawings import config_of, drawing, inline
from tests.support.fake_lmm import Fault
from tests.support.server import http_server
from tests.support.users import Project, choice, eventually

HOSTILE = '<img src=x onerror="document.title=1">'
CLASSES = [HOSTILE, "=disc"]


def shapes(manager, count):
    project = Project(manager, template("single_choice", CLASSES).replace("$aicl_evidence", "-"), title="<b>Shapes</b>")
    images = [b64encode(drawing(seed, not seed % 2, seed % 2)).decode() for seed in range(count)]
    tasks = [{"image": f"data:image/png;base64,{image}", "site": HOSTILE} for image in images]
    return project, project.import_tasks(tasks, CLASSES * (count // 2))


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

    expect(page.locator("#next-step")).to_contain_text("label 5 more picks", timeout=90_000)
    page.get_by_label("Labels, as a count").fill("lots")
    press(page, "Set budget", "budget", "must be a count")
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
    press(page, "Start audit", "certify", "The audit takes 20 extra expert labels")
    aicl.wait(project)
    expect(page.locator("#next-step")).to_contain_text("label 20 more audit tasks")
    project.label_picks(20, pace=0)
    expect(page.locator("#remarks")).to_contain_text("are certified: at most 20% wrong, with 80% confidence")

    page.get_by_label("Certified only").check()
    with page.expect_download() as download:
        press(page, "Download", "export", "Downloaded")
    with download.value.path().open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == aicl.wait(project)["audits"][0]["certified"]
    assert {(row["label"], row["certified"]) for row in rows} == {(HOSTILE, "true"), ("'=disc", "true")}
    assert page.title() == "<b>Shapes</b> · AICL"


def test_the_dry_run_and_an_lmm_servers_words_are_text(aicl_with_gemini, gemini, manager, console):
    project, ids = shapes(manager, 20)
    for task in ids[:6]:
        project.submit(task)
    gemini.respond = lambda seen: Fault("rejected", message=HOSTILE)
    aicl_with_gemini("connect", project.id, "--budget", 6, "--lmm-share", 0)
    aicl_with_gemini.wait(project)
    page = console(aicl_with_gemini, project)

    press(page, "Dry run", "lmm", "20 requests to gemini")
    expect(page.locator("#lmm pre")).to_contain_text("<img src=x onerror=")
    page.get_by_label("Share sent").fill("50")
    page.get_by_label("Spend cap").fill("2")
    press(page, "Dry run", "lmm", "6 checks and 7 tasks, at a share of 50%. The cap allows US$2.00 more.")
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
