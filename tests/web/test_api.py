import html
import json
import re
import threading
from pathlib import Path
from unittest import mock

import pytest

from tests.support import wire
from tests.support.models import calling, gated, serving, solver
from tests.support.running import cli, eventually, record, report
from tests.support.suites import case, write_lines
from toolglass.api.connect import migrated
from toolglass.config.sections import RecordPolicy
from toolglass.config.settings import Settings
from toolglass.recorder import pipeline
from toolglass.store.query import overview, search
from toolglass.web.background import BackgroundWork

CORPUS = [wire.recorded(name) for name in wire.RECORDS]


def everything(site, path, **parameters):
    items, cursor = [], ""
    while cursor is not None:
        page = site.get(
            path, params={**parameters, "cursor": cursor} if parameters or cursor else None
        ).json()
        items, cursor = items + page["items"], page["next"]
    return items


def test_the_api_gives_what_the_commands_print(site, db):
    record(db, CORPUS, [wire.exchange(run="a", case="c"), wire.exchange(run="b", case="c")])
    assert site.get("/api/report?by=model&rule=paper").json() == report(
        db, "--by", "model", "--rule", "paper"
    )
    assert (
        site.get(f"/api/exchanges/{CORPUS[3].id}").json()
        == cli("show", CORPUS[3].id, "--db", db, "--format", "json").json()
    )
    assert (
        site.get("/api/compare?a=a&b=b").json()
        == cli("compare", "a", "b", "--db", db, "--format", "json").json()
    )
    assert site.get(f"/api/bodies/response/{CORPUS[3].id}").content == CORPUS[3].response_body
    assert {"/api/exchanges", "/api/episodes", "/api/report"} <= site.get("/openapi.json").json()[
        "paths"
    ].keys()
    assert {site.get(f"/exchanges/{one.id}").status_code for one in CORPUS} == {200}


@pytest.mark.parametrize("patience", [0, 60])
def test_paging_gives_each_match_once_however_the_search_is_sliced(site, db, monkeypatch, patience):
    monkeypatch.setattr(search, "_SLICE", 4)
    monkeypatch.setattr(search, "_TIMEOUT_S", patience)
    stored = [
        wire.exchange(at_s=n // 7, run="rare" if n % 9 == 0 else None, episode=f"e{n // 2}")
        for n in range(60)
    ]
    record(db, stored)
    newest_first = sorted(stored, key=lambda one: (one.started_us, one.id), reverse=True)
    assert [row["id"] for row in everything(site, "/api/exchanges", limit=5)] == [
        one.id for one in newest_first
    ]
    assert [row["id"] for row in everything(site, "/api/exchanges", run="rare", limit=2)] == [
        one.id for one in newest_first if one.run
    ]
    assert sorted(row["name"] for row in everything(site, "/api/episodes", run="rare", limit=2)) == sorted(
        one.episode for one in stored if one.run
    )


def test_each_filter(site, db):
    odd = wire.exchange(
        wire.request(wire.user("50%_off"), model="n"),
        calling("pong", to="Łódź"),
        at_s=86400,
        channel="rescue",
    )
    dropped = wire.recorded("llamacpp-smollm2-tools-dropped")
    record(db, [odd, dropped, wire.exchange(at_s=5)])
    for query in (
        "model=n",
        "channel=rescue",
        "outcome=unknown_tool",
        "blame=model",
        "blame=(none)&blame=model&channel=rescue",
        "tool=pong",
        "q=%25_OFF",
        "q=Łódź",
        "since=2026-09-22",
    ):
        assert [row["id"] for row in site.get(f"/api/exchanges?run=&{query}").json()["items"]] == [odd.id], (
            query
        )
    for query in ("flag=tools_dropped", "stack=llama.cpp", "until=2026-09-21T14:13:21"):
        assert [row["id"] for row in site.get(f"/api/exchanges?{query}").json()["items"]] == [dropped.id], (
            query
        )


@pytest.mark.parametrize("prefix", ["", "/api"])
def test_a_bad_filter_is_a_4xx_that_names_it(site, prefix):
    for path, status, words in [
        ("/exchanges?outcome=fine", 422, "outcome: 'fine' is not one of"),
        ("/exchanges?colour=red", 422, "colour: there is no such parameter"),
        ("/exchanges?since=soon", 400, "since 'soon'"),
        ("/exchanges?cursor=zz", 400, "cursor 'zz'"),
        ("/episodes?limit=0", 422, "limit"),
        ("/exchanges/none%00", 404, "no exchange"),
        ("/compare?a=x&b=y", 400, "'x' matches no exchange"),
        ("/compare?a=x&b=y&margin=7", 400, "margin '7'"),
    ]:
        response = site.get(prefix + path)
        assert (response.status_code, words in html.unescape(response.text)) == (status, True), path


def test_every_count_links_to_that_many_exchanges(site, db, upstream, tmp_path):
    cases = [case("a", "db1", "db1"), case("b", "db2", "db2"), case("c", "Hello")]
    cli("pollute", write_lines(tmp_path / "s.jsonl", cases), "--output", "p.jsonl")
    upstream.script = serving(
        {
            "g": gated,
            "m": lambda one: (
                solver(one) if one["messages"][0]["role"] == "system" else calling("ping", host="db1")
            ),
        }
    )
    cli(
        "run",
        "p.jsonl",
        "hops",
        "--tasks",
        4,
        "--upstream",
        upstream.url,
        "--model",
        "m",
        "--model",
        "g",
        "--db",
        db,
        "--run",
        "r",
    )
    cli("replay", "model=g", "--model", "m", "--db", db)
    record(db, CORPUS[:30])
    counted = 0
    for path in ("/", "/scores?run=r"):
        for address, text in re.findall(
            r'<a href="/(e\w+\?[^"]*)"[^>]*>(.*?)</a>', site.get(path).text, re.S
        ):
            found = site.get(f"/api/{html.unescape(address)}&limit=1000").json()["items"]
            stated = re.search(r"<b>(\d+)</b>|^(\d+) exchange|<title>.*: (\d+)\. |^(\d+) episode", text)
            assert found or "outside all rates" in text, address
            assert not stated or len(found) == int(stated[stated.lastindex]), address
            counted += bool(stated)
    assert counted > 30


def test_episodes_show_retries_and_loops_and_versions_are_marked(site, db):
    step = [wire.assistant(None, wire.call()), wire.result()]
    where = {"episode": "e", "upstream": "u", "stack": "ollama"}
    failed = wire.exchange(reply=wire.error("Oops"), status=500, stack_version="1", **where)
    record(
        db,
        [
            failed,
            *(
                wire.exchange(wire.request(wire.user("Is db1 up?"), *step * n), stack_version="2", **where)
                for n in range(3)
            ),
        ],
    )
    [episode] = site.get("/api/episodes").json()["items"]
    assert [(one["turn"], one["retried"], one["repeated_call"]) for one in episode["attempts"]] == [
        (1, True, False),
        (1, False, False),
        (2, False, False),
        (3, False, True),
    ]
    assert site.get(f"/api/episodes/{episode['id']}").json() == episode
    assert all(words in site.get("/episodes").text for words in ("server_error, retried", "a repeated call"))
    assert "u went from 1 to 2" in site.get("/").text


def test_a_large_store_is_shortened_openly(site, db, monkeypatch):
    monkeypatch.setattr(overview, "RECENT", 5)
    record(db, [wire.exchange() for _ in range(8)])
    assert all(words in site.get("/").text for words in ("the latest 5 exchanges", "5 episodes"))
    assert "8 episodes" in site.get("/?since=all").text


def test_slow_work_answers_at_once_and_is_there_later():
    patience, done, started = BackgroundWork(0.01), threading.Event(), []

    def slow():
        started.append(done.wait(20))
        return len(started)

    assert [patience.get("k", slow) for _ in range(3)] == [(None, True)] * 3
    done.set()
    assert eventually(lambda: patience.get("k", slow)[0]) == 1
    done.clear()
    assert patience.get("k", slow) == (1, True)
    done.set()


def test_the_html_report_holds_no_prompt_unless_asked(sqlite_db):
    record(
        sqlite_db, [wire.exchange(wire.request(wire.user("my secret")), calling("ping", host=["private"]))]
    )
    plain = cli("report", "--db", sqlite_db, "--format", "html").out
    assert "broke its tool" in plain
    assert not re.search(r"secret|private|href=|src=|<script", plain)
    assert cli("report", "--db", sqlite_db, "--output", "r.html", "--with-prompts").status == 0
    assert all(word in Path("r.html").read_text() for word in ("my secret", "private"))
    assert cli("report", "--db", sqlite_db, "--output", sqlite_db).fails_with("being read")


@pytest.mark.parametrize(
    ("arguments", "marked"),
    [('{"host": db1}', "db1"), ('{"host": "a", "tries": "2"}', '"2"'), ("{}", "{}"), ('"{}"', '"{}"')],
)
def test_the_wrong_part_of_a_call_is_marked(site, db, arguments, marked):
    record(db, [exchange := wire.exchange(reply=wire.assistant(None, wire.call("ping", arguments)))])
    assert (
        html.unescape(re.search("<mark>(.*?)</mark>", site.get(f"/exchanges/{exchange.id}").text)[1])
        == marked
    )


def test_an_imported_id_of_any_shape_has_a_page(site, db):
    line = wire.RECORDS["ollama-gate"] | {"exchange_id": "a/b?c#d %e"}
    Path("one.jsonl").write_text(json.dumps(line))
    cli("import", "one.jsonl", "--db", db)
    assert "gated" in site.get(re.search(r'href="(/exchanges/[^"]+)"', site.get("/exchanges").text)[1]).text


def test_pages_tell_the_truth_about_what_privacy_and_pruning_left(site, db):
    mail, deep = (
        wire.tool("mail", to={"pattern": "@"}),
        wire.call("ping", '{"host": %s}' % ("[" * 400 + "]" * 400)),
    )
    turns = [
        wire.exchange(at_s=0, episode="e"),
        wire.exchange(at_s=10**7, episode="e"),
        wire.exchange(at_s=10**7 + 1, episode="e"),
    ]
    redacted = wire.exchange(wire.request(tools=[mail]), calling("mail", to="jo@example.org"), at_s=10**7)
    record(db, [unanalysed := wire.exchange(reply=wire.assistant(None, deep), at_s=10**7)])
    with migrated(Settings(db=str(db))) as database:
        pipeline.record(database, turns, RecordPolicy(privacy={"metadata_only": True}))
        pipeline.record(database, [redacted], RecordPolicy(privacy={"redact": True}))
    assert (
        site.get(f"/exchanges/{unanalysed.id}").status_code
        == cli("show", unanalysed.id, "--db", db).status + 200
    )
    page = site.get(f"/exchanges/{redacted.id}").text
    assert ("[redacted]" in page, "<mark>" in page, "does not match" in page) == (True, False, False)
    with mock.patch("toolglass.util.clock.now_us", return_value=wire.T0 + 2 * 10**13):
        cli("db", "prune", "--verdicts", "200d", "--bodies", "1d", "--db", db)
    [episode] = site.get("/api/episodes?tool=ping").json()["items"]
    assert [one["turn"] for one in episode["attempts"]] == [2, 3]
    assert site.get("/api/report?run=(none)").json()["groups"] == report(db)["groups"] != []
