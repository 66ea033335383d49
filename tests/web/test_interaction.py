"""What happens around the reader: live updates, logins, marks, and mistakes in forms."""

import subprocess

import pytest
from playwright.sync_api import expect

from tests.support import stores, wire
from tests.support.running import Serve, record, sql

expect.set_options(timeout=30_000)
MARKS = "SELECT correct FROM v_guard WHERE correct IS NOT NULL"


@pytest.fixture
def start(page, upstream, sqlite_db, tmp_path):
    started = []

    def serve(*options, **config):
        started.append(Serve(sqlite_db, tmp_path, "--upstream", upstream.url, *options, **config))
        return started[-1]

    yield serve
    page.goto("about:blank")
    for one in started:
        one.__exit__()


def log_in(page, token="sesame"):
    page.get_by_label("Admin token").fill(token)
    page.keyboard.press("Enter")


@pytest.mark.failing_requests
def test_logging_in_and_out_and_a_mark_that_outlives_its_session(page, start, sqlite_db):
    record(sqlite_db, [wire.exchange(stores.LOOPING)])
    serve = start(config='admin_token = "sesame"')
    page.goto(serve.admin + "/login")
    log_in(page, "barley")
    expect(page.get_by_role("alert")).to_have_text("That is not the token.")
    log_in(page)
    page.get_by_role("link", name="Review").click()
    expect(page.locator("main")).to_contain_text("It is looping")

    page.context.clear_cookies()
    expect(page.locator("#updates")).to_contain_text("Your session has ended")
    page.get_by_role("button", name="Right").click()
    expect(page.get_by_role("alert")).to_contain_text("what you just did is saved")
    log_in(page)
    expect(page.locator("main")).to_contain_text("1 right, 0 wrong")
    expect(page.get_by_role("button", name="Undo")).to_be_visible()

    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_label("Admin token")).to_be_visible()
    assert page.goto(serve.admin + "/review").status == 401


def test_a_mark_stays_in_place_and_can_be_undone_on_either_page(page, start, sqlite_db):
    record(sqlite_db, [wire.exchange(stores.LOOPING) for _ in range(40)])
    page.goto(start().admin + "/review")
    row = page.locator("tbody tr").nth(30)
    row.scroll_into_view_if_needed()
    place = row.bounding_box()
    row.get_by_role("button", name="Wrong").click()
    expect(page.locator("#marks")).to_contain_text("0 right, 1 wrong")
    assert row.bounding_box() == place
    row.get_by_role("button", name="Undo").click()
    expect(page.locator("#marks")).to_contain_text("0 right, 0 wrong")

    row.get_by_role("button", name="Right").click()
    expect(page.locator("#marks")).to_contain_text("1 right")
    row.get_by_role("link").first.click()
    expect(page.get_by_role("button", name="Right")).to_have_attribute("aria-pressed", "true")
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("button", name="Right")).to_have_attribute("aria-pressed", "false")
    assert sql(sqlite_db, MARKS) == []


@pytest.mark.failing_requests
def test_updates_wait_for_the_reader_and_say_so_and_a_restart_clears_the_warning(page, start):
    serve = start()
    page.goto(serve.admin)
    serve.client.get("/v1/models")
    expect(page.locator(".welcome")).to_contain_text("1 other request")
    serve.chat()
    page.locator("#answer").select_text()
    serve.chat(stores.LOOPING)
    expect(page.locator("#updates")).to_contain_text("paused while text is selected")
    page.evaluate("getSelection().removeAllRanges()")
    expect(page.locator("#answer")).to_contain_text("failed")

    page.goto(serve.admin + "/review")
    rows, button = page.locator("tbody tr"), page.get_by_role("button", name="Right").last
    for number, hold in enumerate((button.hover, button.focus), 1):
        hold()
        serve.chat(stores.LOOPING)
        expect(page.locator("#updates")).to_contain_text("paused")
        assert (rows.count(), button.evaluate("one => one.matches(':hover, :focus')")) == (number, True)
        page.mouse.click(0, 0)
        expect(rows).to_have_count(number + 1)
        expect(page.locator("#updates")).to_be_empty()

    serve.stop()
    expect(page.locator("#updates")).to_have_text("Toolglass is not answering.")
    start("--admin-port", serve.admin.rpartition(":")[2])
    expect(page.locator("#updates")).to_be_empty()


@pytest.mark.failing_requests
def test_a_mistake_shows_beside_the_filled_form_and_every_column_can_be_reached(page, start, sqlite_db):
    record(sqlite_db, [wire.exchange(stores.LOOPING | {"model": stores.LONG_NAME})])
    serve = start()
    page.set_viewport_size({"width": 830, "height": 700})
    page.goto(serve.admin + "/exchanges")
    shown = page.locator("tbody a").inner_text()
    for name, text in (("Model", stores.LONG_NAME), ("Since", "soon"), ("Until", "now")):
        page.get_by_label(name, exact=True).fill(text)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("since 'soon' is neither")
    expect(page.get_by_label("Model", exact=True)).to_have_value(stores.LONG_NAME)
    page.get_by_label("Since").fill(f"{shown} UTC")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("1 exchange matches.")
    for path in ("/exchanges", "/episodes", "/review"):
        page.goto(serve.admin + path)
        expect(page.locator("tbody td").last).to_be_in_viewport(ratio=0.99)


@pytest.mark.parametrize("size", [100_000, 400_000])
def test_curl_works_elsewhere_or_says_what_it_needs(page, start, upstream, tmp_path, size):
    serve, request = (
        start(config='upstream_key = "held-secret"'),
        wire.request(wire.user("it's " * (size // 5))),
    )
    page.goto(f"{serve.admin}/exchanges/{serve.row(serve.chat(request))['id']}")
    page.get_by_text("As curl,").click()
    page.get_by_role("button", name="Copy as curl").click()
    command = page.evaluate("navigator.clipboard.readText()")

    def pasted(**variables):
        environment = {"PATH": "/usr/bin:/bin", **variables}
        return subprocess.run(["sh"], input=command, text=True, capture_output=True, env=environment)

    if size > 300_000:
        assert "First download the body" in pasted().stderr
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the body").click()
        download.value.save_as(tmp_path / download.value.suggested_filename)
    upstream.requests.clear()
    assert ("API_KEY: set it" in pasted().stderr, upstream.requests) == (True, [])
    assert pasted(API_KEY="mine").returncode == 0
    [seen] = upstream.requests
    assert (seen.json(), seen.values("authorization")) == (request, ["Bearer mine"])
