"""The traffic pages, for someone who keeps them open and looks for what broke."""

import json

import httpx
import pytest
from playwright.sync_api import expect

from tests.support import wire
from tests.support.running import record
from tests.support.stack import tagged
from tests.support.wire import assistant, call, exchange, request, result, user
from tests.verdicts.test_edits import WRONG, edit, episode, read
from tests.web.test_interaction import log_in
from toolglass.api.connect import migrated
from toolglass.api.store import Store
from toolglass.config.settings import Settings
from toolglass.recorder import pipeline
from toolglass.store.query import overview
from toolglass.store.write.incidents import look
from toolglass_adapters.model.observation import Observation

AS_TEXT = assistant(tagged("ping", host="db1"))


def written(**arguments):
    return [Observation("generation", 0, text=tagged("ping", **arguments))]


def test_the_first_traffic_appears_after_the_url_is_copied_and_selected(page, start, sqlite_db):
    page.goto((serve := start(sqlite_db)).admin)
    page.locator("#base-url").select_text()
    page.get_by_role("button", name="Copy").click()
    serve.chat()
    expect(page.locator("#answer")).to_contain_text("Tool calling works")


def test_open_pages_follow_a_revised_verdict(page, start, db):
    record(db, [sound := exchange()])
    page.goto((serve := start(db)).admin)
    own = page.context.new_page()
    own.goto(f"{serve.admin}/exchanges/{sound.id}")
    expect(page.locator("#answer")).to_contain_text("Tool calling works")
    sound.is_revision, sound.observations = True, written(host="db2")
    with migrated(settings := Settings(db=str(db))) as database:
        pipeline.write(database, list(pipeline.prepared([sound], settings.policy)))
    expect(page.locator("#answer")).to_contain_text("does not work")
    expect(own.locator("h1")).to_contain_text("call_altered it arrived as valid_call")
    expect(own.locator("h1")).to_contain_text("stack")
    own.close()


def test_an_incident_leads_and_the_chart_narrows_to_a_finding_with_a_table(page, start, db):
    sound = [exchange(request(user(f"Is db{n} up?")), at_s=n) for n in range(300)]
    record(db, sound, [exchange(request(user(f"And db{n}?")), AS_TEXT, at_s=300 + n) for n in range(12)])
    with migrated(Settings(db=str(db))) as database:
        look(database)
    page.goto((serve := start(db)).admin)
    expect(page.locator("#answer")).to_contain_text("An incident has been going on since")
    page.get_by_role("link", name="Its exchanges").click()
    expect(page.locator(".matches")).to_contain_text("12 exchanges")
    page.goto(serve.admin)
    page.get_by_role("link", name="See it over time").click()
    expect(page.locator("#time")).to_contain_text("only text_call")
    page.locator("#time-table summary").focus()
    page.keyboard.press("Enter")
    expect(page.locator("#time-table tbody tr")).to_have_count(12)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".matches")).to_contain_text("1 exchange matches")


def test_a_findings_dates_and_link_reach_past_the_cut_off(site, db, monkeypatch):
    monkeypatch.setattr(overview, "RECENT", 2)
    record(db, [exchange(request(user(f"Is db{n} up?")), AS_TEXT, at_s=n * 3600) for n in range(5)])
    shown, [finding] = site.get("/").text, Store(Settings(db=str(db))).report().findings
    assert f"Seen from {finding.first_seen[:16].replace('T', ' ')}" in shown
    link = shown.partition('">All its exchanges')[0].rpartition('href="')[2]
    assert "5 exchanges match" in site.get(link.replace("&amp;", "&")).text


def test_the_list_goes_both_ways_and_its_search_finds_what_people_type(page, start, db):
    long = request(user("Hello."), assistant("The heron is grey."), user("Go on."), model="Big:7b")
    others = [exchange(request(user(f"Is db{n} up?"))) for n in range(5)]
    record(db, [exchange(long), exchange(request(user("Ask the ÉCOLE about its fees."))), *others])
    listed = start(db).admin + "/exchanges"
    page.goto(f"{listed}?limit=2")
    page.get_by_role("link", name="Older").click()
    expect(page.locator("tbody")).to_contain_text("db4")
    page.get_by_role("link", name="Older").click()
    expect(page.locator("tbody")).to_contain_text("db2")
    page.get_by_role("link", name="Newer").click()
    expect(page.locator("tbody tr td.wide")).to_have_text(["Is db4 up?", "Is db3 up?"])
    for words in ("heron", "fees ask", "école"):
        page.goto(f"{listed}?q={words}")
        expect(page.locator(".matches")).to_contain_text("1 exchange matches")
    for query, hint in (
        ("model=big:7B%20", "Did you mean Big:7b?"),
        ("since=2026-03-01&until=2026-03-01", "give the next day"),
        ("since=2026-03-02&until=2026-03-01", "Swap the two"),
    ):
        page.goto(f"{listed}?{query}")
        expect(page.locator(".hint")).to_contain_text(hint)


def test_an_exchanges_page_leaves_nothing_out_unsaid(page, start, sqlite_db):
    filler = "tide " * 6000
    changed = exchange(reply=assistant(None, call(arguments=json.dumps({"host": f"{filler}low"}))))
    changed.observations = written(host=f"{filler}high")
    many = exchange(reply=assistant(None, *(call(call_id=f"c{n}") for n in range(53))))
    two = wire.tool("trace", host={"type": "string"}, hops={"type": "integer"})
    asked = request(user("Is db1 up?"), assistant(None, call()), result(), tools=[*wire.TOOLS, two])
    wrong = exchange(asked, assistant(None, call("trace", '{"host": 7, "hops": "many"}')))
    record(sqlite_db, [changed, many, wrong])
    pages = start(sqlite_db).admin + "/exchanges/"
    page.goto(pages + changed.id)
    expect(page.locator(".sides mark")).to_have_text(["high", "low"])
    page.goto(pages + many.id)
    expect(page.locator("main")).to_contain_text("3 more calls.")
    page.goto(pages + wrong.id)
    expect(page.locator(".talk mark")).to_have_text(["7", '"many"'])
    expect(page.locator("main")).to_contain_text('The result of ping {"host"')


def test_a_missed_edit_is_set_beside_the_nearest_text(page, start, sqlite_db):
    record(sqlite_db, turns := episode(read(), edit(WRONG)))
    page.goto(f"{start(sqlite_db).admin}/exchanges/{turns[1].id}")
    expect(page.get_by_label("The edit that missed its text").locator("mark")).to_have_text(
        ["prize", "price"]
    )


def test_nothing_advises_the_witness_while_it_is_on(page, start, sqlite_db, upstream):
    upstream.script = lambda peer, _: peer.reply(wire.error("It broke."), 500)
    serve = start(sqlite_db, "--witness")
    page.goto(f"{serve.admin}/exchanges/{serve.row(serve.chat())['id']}")
    expect(page.locator("main")).to_contain_text("toolglass explain")
    expect(page.locator("main")).not_to_contain_text("--witness")


@pytest.mark.failing_requests
def test_logging_out_ends_that_session_alone(page, start, sqlite_db):
    one, other = (start(sqlite_db, config=f'admin_token = "{token}"') for token in ("sesame", "barley"))
    for serve, token in ((one, "sesame"), (other, "barley")):
        page.goto(serve.admin)
        log_in(page, token)
        expect(page.get_by_role("button", name="Log out")).to_be_visible()
    copied = {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}
    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_label("Admin token")).to_be_visible()
    assert page.goto(one.admin).status == 200
    assert [httpx.get(each.admin, cookies=copied, trust_env=False).status_code for each in (one, other)] == [
        200,
        401,
    ]
