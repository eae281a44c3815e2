import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from ml_backend.demo.local_label_studio import USER
from tests.support.fake_lmm import FakeLmm
from tests.support.users import SMALL_CLIP, Aicl, User

# On a busy machine, a process that loads a model can take a minute to start.
expect.set_options(timeout=120_000)


@pytest.fixture(scope="session")
def manager(label_studio):
    return User(label_studio.url, label_studio.token)


@pytest.fixture(scope="session")
def aicl(manager, tmp_path_factory):
    """The key is there to show that a key alone is not consent."""
    with Aicl(tmp_path_factory.mktemp("aicl"), manager, **SMALL_CLIP, GEMINI_API_KEY="unused").serving() as backend:
        yield backend


@pytest.fixture(scope="session")
def gemini():
    with FakeLmm().serving() as server:
        yield server


@pytest.fixture(scope="module")
def aicl_with_gemini(gemini, manager, tmp_path_factory):
    """It ends with each file, to free its 2 GB."""
    lmm = {"AICL_LMM": "gemini", "AICL_LMM_URL": gemini.url, "GEMINI_API_KEY": "test-key"}
    with Aicl(tmp_path_factory.mktemp("aicl"), manager, **SMALL_CLIP, **lmm).serving() as backend:
        yield backend


@pytest.fixture
def browser():
    """A Chromium that can reach nothing but this machine."""
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[only_loopback])
        yield browser
        browser.close()


@pytest.fixture
def page(browser, label_studio):
    """A tab that is logged in to Label Studio."""
    context = browser.new_context(base_url=label_studio.url, viewport={"width": 1400, "height": 900})
    context.request.get("/user/login/")
    [token] = (cookie["value"] for cookie in context.cookies() if cookie["name"] == "csrftoken")
    login = {"email": USER, "password": label_studio.password, "csrfmiddlewaretoken": token}
    assert context.request.post("/user/login/", form=login, max_redirects=0).status == 302
    return context.new_page()
