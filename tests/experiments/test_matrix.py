import json
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support import wire
from tests.support.models import calling, gated, serving
from tests.support.running import cli, report, sql
from tests.support.suites import case, write_lines
from tests.support.upstream import unused_port

UPTIME = {"calls": [{"name": "uptime"}]}
CASES = [case(f"p{n}", f"db{n}", f"db{n}") for n in range(40)] + [
    case(f"u{n}", f"up{n}", gold=UPTIME) for n in range(8)
]


def right_on(share_of_ten):
    def model(request):
        asked = request["messages"][-1]["content"]
        host = asked if int(asked[2:]) % 10 < share_of_ten else "elsewhere"
        return calling("uptime") if asked.startswith("up") else calling("ping", host=host)

    return model


MODELS = {
    "best": right_on(10),
    "close": right_on(9),
    "fair": right_on(8),
    "poor": right_on(0),
    "gated": gated,
}


@pytest.fixture
def run(upstream, sqlite_db, tmp_path):
    upstream.script = serving(MODELS)
    suite = write_lines(tmp_path / "plans" / "mine.jsonl", CASES)

    def running(*models, options=(), db=sqlite_db, name="r"):
        asked = [f"--model={model}" for model in models]
        return cli("run", suite, "--upstream", upstream.url, *asked, "--db", db, "--run", name, *options)

    return running


def sent(upstream):
    return Counter(seen.json()["model"] for seen in upstream.requests if seen.body)


def test_a_plan_samples_edge_tools_and_screens_models(run, upstream, sqlite_db):
    Path("plans/plan.toml").write_text(
        f'suites = "mine.jsonl"\nupstreams = "{upstream.url}"\nmodels = {json.dumps(list(MODELS))}\n'
        'core_tools = ["ping"]\nedge_sample = "25%"\nscreen = 20\nkeep = 1\n'
    )
    counted = cli("run", "--plan", "plans/plan.toml", "--dry-run", "--format", "json").json()
    assert ({(row["requests_at_most"], row["of_them_screening"]) for row in counted}, upstream.requests) == (
        {(42, 20)},
        [],
    )
    ran = cli("run", "plans/plan.toml", "--db", sqlite_db)
    assert sent(upstream) == {"best": 42, "close": 42, "fair": 42, "poor": 20, "gated": 20}
    assert "at most 210 requests" in ran.err.splitlines()[0]
    assert "saved 74 of 240 episodes" in ran.err


def test_a_dead_upstream_does_not_stop_the_other_cells(run, sqlite_db):
    options = [
        "--upstream",
        f"http://127.0.0.1:{unused_port()}",
        "--channel",
        "native",
        "--channel",
        "rescue",
    ]
    ran = run("best", options=[*options, "--format", "json"])
    assert (ran.status, "connection was refused" in ran.err) == (2, True)
    assert [group["tcr"]["hits"] for group in json.loads(ran.out)["groups"] if group["tcr"]] == [48, 48]


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        ('model = "m"', "no key 'model'"),
        ("", "give --model"),
        ('models = ["m"]\nrepeats = 0', "plan.toml: repeats"),
        ('models = ["m"]\nscreen = "half"', "plan.toml: screen"),
        ('models = ["m"]\npools = [101]', "8 to 100"),
        ('models = ["m"]\nchannels = ["loud"]', "no channel 'loud'"),
        ('models = ["m"]\ncore_tools = ["pong"]', "core tool 'pong'"),
        ("models = [", "not valid TOML"),
    ],
)
def test_a_bad_plan_is_named_before_anything_runs(run, upstream, plan, words):
    Path("plan.toml").write_text(plan)
    assert run(options=["--plan", "plan.toml"]).fails_with(words)
    assert upstream.requests == []


def test_the_scorecard(run, db):
    run("fair", "poor", "gated", db=db)
    cards = {
        group["model"]: {cell["tool"]: cell for cell in group["scorecard"]}
        for group in report(db, "--scorecard")["groups"]
    }
    ping = cards["fair"]["ping"]
    assert [rate and rate["mean"] for rate in ping["parts"].values()] == [1, 0.8, 0.8, None]
    assert (ping["score"]["mean"], ping["weight"]) == pytest.approx(((20 + 24 + 32) / 90, 0.9))
    assert ping["marks"] == [{"name": "watch", "part": "arguments", "certain": False}]
    assert [(mark["name"], mark["certain"]) for mark in cards["poor"]["ping"]["marks"]] == [
        ("eliminated", True),
        ("watch", True),
    ]
    assert (cards["poor"]["uptime"]["marks"], cards["poor"]["(all)"]["trials"]) == ([], 48)
    assert [(cell["spoiled"], cell["score"]) for cell in cards["gated"].values()] == [("gated", None)] * 3
    for output in ("table", "md"):
        shown = cli("report", "--db", db, "--scorecard", "--format", output).out
        assert all(words in shown for words in ("spoiled by the stack: gated", "missing", "watch?"))
    assert len(cli("report", "--db", db, "--scorecard", "--format", "csv").out.splitlines()) == 10

    Path("toolglass.toml").write_text(
        '[scorecard]\nwatch_below = "50%"\nweights = {routing = 1, arguments = 0, end_to_end = 0}'
    )
    [ping] = [
        cell
        for cell in report(db, "--scorecard", "--model", "fair")["groups"][0]["scorecard"]
        if cell["tool"] == "ping"
    ]
    assert (ping["score"]["mean"], ping["marks"]) == (1, [])
    Path("toolglass.toml").write_text("[scorecard]\nwatch_below = 85")
    assert cli("report", "--db", db, "--scorecard").fails_with("scorecard.watch_below")


def test_only_core_tools_raise_a_routing_alert(run, upstream, sqlite_db):
    upstream.script = serving({"m": lambda request: wire.assistant("No.")})
    run("m")
    cells = report(sqlite_db, "--scorecard", "--core", "uptime")["groups"][0]["scorecard"]
    assert [cell["tool"] for cell in cells if "alert" in [mark["name"] for mark in cell["marks"]]] == [
        "uptime"
    ]


@pytest.mark.parametrize(
    ("model", "options", "status"),
    [
        ("best", ["--min", "tcr=90%", "--min", "delivered=0.9"], 0),
        ("best", ["--min", "tcr=99%"], 3),
        ("best", ["--min", "tcr=99%", "--allow-inconclusive"], 0),
        ("best", ["--max", "ocr=0.5"], 3),
        ("fair", ["--min", "tcr=0.8"], 3),
        ("fair", ["--min", "tcr=0.8", "--max", "tcr=0.5", "--allow-inconclusive"], 1),
        ("gated", ["--min", "fidelity=0.1"], 1),
    ],
)
def test_a_threshold_fails_or_passes_only_when_the_interval_says_so(run, sqlite_db, model, options, status):
    run(model)
    assert cli("check", "--db", sqlite_db, "--run", "r", *options).status == status


def test_unanswered_cases_stand_in_the_way_of_a_pass(run, upstream, sqlite_db):
    upstream.script = serving(
        {"m": lambda request: wire.assistant("") if "db1" in str(request) else MODELS["best"](request)}
    )
    run("m")
    assert [cli("check", "--db", sqlite_db, "--min", floor).status for floor in ("tcr=0.85", "tcr=0.6")] == [
        3,
        0,
    ]


def test_no_regression_against_a_baseline(run, db, upstream, tmp_path):
    run("best", db=db, name="base")
    for name, model in (("same", "best"), ("slipped", "close"), ("broke", "poor")):
        upstream.script = serving({"best": MODELS[model]})
        run("best", db=db, name=name)

    def check(name, *options):
        return cli("check", "--db", db, "--run", name, "--baseline", "base", "--margin", "10%", *options)

    assert [check(name).status for name in ("same", "slipped", "broke")] == [0, 3, 1]
    upstream.script = serving({"best": MODELS["best"], "half": lambda request: wire.assistant("")})
    run("best", db=db, name="part", options=["--limit", 40])
    run("half", db=db, name="silent")
    assert "17% not run" in " ".join(check("part", "--margin", "15%").out.split())
    assert [check("part", "--margin", "15%").status, check("silent", "--allow-inconclusive").status] == [3, 1]
    check("broke", "--min", "delivered=0.99", "--junit", "out.xml", "--markdown", "out.md")
    [suite] = ElementTree.parse("out.xml").getroot()
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert "from 100% to 17%" in suite.find("testcase/failure").get("message")
    assert "1 passed, 1 failed, 1 inconclusive" in Path("out.md").read_text()

    write_lines(tmp_path / "plans" / "mine.jsonl", CASES[1:])
    run("best", db=db, name="edited")
    assert "suite mine was edited" in json.loads(check("edited", "--format", "json").out)["warnings"][0]
    assert "suite mine was edited" in cli("compare", "base", "edited", "--db", db).out
    rows = sql(db, "SELECT * FROM v_runs ORDER BY started_at")
    assert (
        len(rows),
        len({row["suite_hash"] for row in rows}),
        json.loads(rows[0]["channel_config"])["name"],
    ) == (7, 2, "native")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "something to check"),
        (["--min", "tcr"], "RATE=VALUE"),
        (["--min", "tcr=90"], "--min tcr '90'"),
        (["--max", "speed=1"], "no rate 'speed'"),
        (["--baseline", "r"], "--run NAME"),
    ],
)
def test_a_bad_threshold_is_named_before_the_database_is_opened(options, words):
    assert cli("check", *options).fails_with(words)
