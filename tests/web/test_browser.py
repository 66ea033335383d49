import json
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support import wire
from tests.support.models import calling, gated, serving
from tests.support.running import Serve, cli
from tests.support.suites import case, write_lines

MARKUP = """"'><img src=x onerror=alert(1)><script>alert(2)</script>$(touch ran)`touch ran`"""
expect.set_options(timeout=30_000)


@pytest.fixture
def serve(page, upstream, sqlite_db, tmp_path):
    upstream.script = serving(
        {"old": gated, "new": lambda _: calling("ping", host=7), MARKUP: lambda _: calling(MARKUP)}
    )
    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url) as running:
        yield running
        page.goto("about:blank")  # or it would go on asking for updates


def test_from_an_empty_page_through_a_live_finding_to_its_exchange_and_a_filter(page, serve):
    page.goto(serve.admin)
    expect(page.locator("#base-url")).to_have_text(serve.url + "/v1")

    serve.chat(wire.request(model="old"))
    expect(page.locator(".finding")).to_contain_text("the server refused the only request")
    expect(page.locator(".refused")).to_have_text("refused 1/1")
    page.get_by_role("link", name="See an example").focus()
    serve.chat(wire.request(wire.user("Ping seven."), model="new"))
    expect(page.locator(".finding")).to_have_count(2)
    page.keyboard.press("Enter")  # the focus has outlived the update
    expect(page.locator("h1")).to_contain_text("gated")
    expect(page.locator(".talk").first).to_contain_text("Is db1 up?")

    page.get_by_role("link", name="Exchanges").click()
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_label("Outcome").select_option("invalid_arguments")
    page.get_by_role("textbox", name="Text").fill("SEVEN")
    page.keyboard.press("Enter")
    expect(page).to_have_url(serve.admin + "/exchanges?outcome=invalid_arguments&q=SEVEN")
    page.locator("tbody a").click()
    expect(page.locator("mark")).to_have_text("7")

    page.set_viewport_size({"width": 360, "height": 700})
    for path in (
        page.url.removeprefix(serve.admin),
        "/",
        "/exchanges",
        "/episodes",
        "/scores",
        "/compare?a=model=old&b=model=new",
    ):
        page.goto(serve.admin + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_markup_from_the_wire_stays_text(page, serve, upstream, tmp_path):
    request = wire.request(
        wire.user(MARKUP + "\x1b[201~"), model=MARKUP, tools=[wire.tool(MARKUP, MARKUP, [MARKUP])]
    )
    row = serve.row(serve.chat(request, headers={"x-toolglass-run": MARKUP, "x-toolglass-case": "c"}))
    gold = {"calls": [{"name": MARKUP}]}
    cli(
        "label",
        write_lines(tmp_path / "s.jsonl", [case("c", "", tools=request["tools"], gold=gold)]),
        "--db",
        serve.db,
    )
    cli("report", "--db", serve.db, "--output", "report.html", "--with-prompts")
    pages = [
        serve.admin + path for path in ("/", "/exchanges", "/episodes", "/scores", f"/exchanges/{row['id']}")
    ]
    for address in ((tmp_path / "report.html").as_uri(), *pages):
        page.goto(address)
        expect(page.locator("main")).to_contain_text("<img src=x onerror=alert(1)>")
        assert page.locator("main :is(img, script)").count() == 0
        assert (
            page.evaluate("getComputedStyle(document.body).marginLeft") == "0px"
        )  # the policy lets the style in

    page.get_by_text("As curl,").click()
    page.get_by_role("button", name="Copy as curl").click()
    command = page.evaluate("navigator.clipboard.readText()")
    assert "\x1b" not in command
    subprocess.run(["sh", "-c", command], check=True, capture_output=True, env={"PATH": "/usr/bin:/bin"})
    assert (len(upstream.requests), upstream.requests[-1].json()) == (2, request)
    assert not (tmp_path / "ran").exists()


def test_a_huge_exchange_opens_small(page, serve):
    request = wire.request(
        *[wire.user("word " * 10_000), wire.assistant("Yes.")] * 200, wire.user("x" * 10**6), model="new"
    )
    row = serve.row(serve.chat(request))
    response = page.goto(f"{serve.admin}/exchanges/{row['id']}")
    assert len(response.body()) < 400_000
    assert "default-src 'none'" in response.headers["content-security-policy"]
    expect(page.locator("main")).to_contain_text("1,000,000 characters in all")
    assert json.loads(serve.client.get(f"{serve.admin}/api/bodies/request/{row['id']}").content) == request
