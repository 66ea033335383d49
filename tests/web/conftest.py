import os
import shutil

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import sync_playwright

from tests.support.running import Serve
from toolglass.api.connect import migrated
from toolglass.api.store import Store
from toolglass.config.settings import Settings
from toolglass.web.app import dashboard_app
from toolglass.web.background import BackgroundWork
from toolglass.web.site import Site


@pytest.fixture
def site(db):
    settings = Settings(db=str(db))
    with (
        migrated(settings) as database,
        TestClient(dashboard_app(Site(Store(settings, database), None, BackgroundWork(60)))) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, request):
    """Fails the test if the console shows an error, a dialog opens, or anything is asked of another host."""
    context, problems = browser.new_context(permissions=["clipboard-read", "clipboard-write"]), []
    opened = context.new_page()
    expected = request.node.get_closest_marker("failing_requests") and "Failed to load resource"
    opened.on(
        "console",
        lambda one: one.type != "error" or (expected and expected in one.text) or problems.append(one.text),
    )
    opened.on("pageerror", lambda error: problems.append(error))
    opened.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    opened.on(
        "request", lambda one: one.url.startswith(("http://127.0.0.1:", "file:")) or problems.append(one.url)
    )
    yield opened
    context.close()
    assert problems == []


@pytest.fixture
def start(page, upstream, tmp_path):
    started = []

    def serve(db, *options, **config):
        started.append(Serve(db, tmp_path, "--upstream", upstream.url, *options, **config))
        return started[-1]

    yield serve
    page.goto("about:blank")
    for one in started:
        one.__exit__()
