"""From a target set in the console to the report, in a real Label Studio and Chromium."""

import threading
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from ml_backend.client import Backend
from ml_backend.config.environment import Environment
from tests.support.users import EVIDENCE_CONFIG, Project


def test_two_experts_label_at_once_until_the_set_is_finished(aicl, manager, page, digits):
    project = Project(manager, EVIDENCE_CONFIG, expert_instruction="<p>Read the digit.</p>")
    project.upload([digit for digit in digits if digit[1] in "01467"])
    aicl("connect", project.id)
    console = page.context.new_page()
    console.goto(f"{aicl.url}/console/?project={project.id}")
    console.get_by_label("Password").fill(aicl("secret").strip())
    console.get_by_role("button", name="Log in").click()
    console.get_by_label("At least right").fill("90")
    console.get_by_role("button", name="Set target").click()
    expect(console.locator("#remarks")).to_contain_text("The target: at least 90% right")
    aicl.wait(project)

    backend, failed = Backend(Environment(AICL_HOME=aicl.home)), threading.Event()

    def label(user):
        while not (failed.is_set() or backend.status(project.id).done):
            screen = project.open(user)
            screen.tick(project.truth[screen.task]).submit(seconds=0.4)

    with ThreadPoolExecutor(2) as experts:
        working = [experts.submit(label, user) for user in (manager, manager.invite())]
        try:
            expect(console.locator("#outlook")).to_contain_text("Your target probably takes")
            expect(console.locator("#next-step")).to_contain_text("is finished. Export")
        finally:
            failed.set()
        for work in working:
            work.result()
    assert aicl.wait(project)["done"]
    rows = aicl.records(project).values()
    assert all(row["certified"] for row in rows)
    assert sum(row["source"] == "model" for row in rows) > len(rows) / 4

    page.goto(f"/projects/{project.id}/data?labeling=1")
    expect(page.get_by_text("This data set is finished.").first).to_be_visible()
    with console.expect_download() as download:
        console.get_by_role("button", name="Report").click()
    download.value.save_as(report := aicl.home / "report.html")
    console.goto(report.as_uri())
    expect(console.locator(".verdict")).to_contain_text(f"Certified. At least 90% of the {len(rows)} tasks")
    assert "The target is met" in aicl("verify", report)
    aicl("disconnect", project.id)
    assert manager("GET", f"/api/projects/{project.id}")["expert_instruction"] == "<p>Read the digit.</p>"
