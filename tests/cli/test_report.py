import csv
import io

import pytest

from tests.support import wire
from tests.support.running import cli, record, report, sql
from tests.support.wire import assistant, call, completion, error, exchange, request, result, user
from toolglass.analysis.reports.rates import RATES

PROSE = assistant("It is up.")
AFTER_RESULT = request(user("Go"), assistant(None, call()), result())


@pytest.fixture
def corpus_db(db):
    for name in wire.CORPUS:
        assert cli("import", wire.DATA / f"{name}.jsonl", "--db", db).status == 0
    record(db, [exchange(reply=error("boom"), status=500), exchange()])
    return db


def test_the_paper_rule_gives_the_papers_row(sqlite_db):
    episodes = [(41, 41), (3, 4), (1, 2), (1, 2), (0, 2), (0, 1), (0, 1), (0, 1)]
    wrong_arguments = assistant(None, call(arguments="{}"))  # a hit, by that rule
    record(
        sqlite_db,
        [
            exchange(AFTER_RESULT, wrong_arguments if turn < hits else PROSE, episode=f"e{number}")
            for number, (hits, turns) in enumerate(episodes)
            for turn in range(turns)
        ],
    )
    [group] = report(sqlite_db, "--rule", "paper")["groups"]
    fidelity = group["fidelity"]
    assert (fidelity["mean"], fidelity["pooled"]) == pytest.approx((0.344, 0.852), abs=5e-4)
    assert (fidelity["low"], fidelity["high"]) == pytest.approx((0.094, 0.594), abs=1 / 32 + 5e-4)
    assert (fidelity["hits"], fidelity["n"], group["episodes"]) == (46, 54, 8)
    assert "episode e0 alone holds 41 of the 54" in group["warnings"][0]
    by_beta = report(sqlite_db, "--rule", "paper", "--ci", "beta")["groups"][0]["fidelity"]
    assert (by_beta["low"], by_beta["high"]) == pytest.approx((0.1068, 0.6766), abs=5e-5)


def test_what_each_rate_counts(sqlite_db):
    swallowed = completion(assistant(""), usage=(300, 30))
    turns = [
        exchange(reply=error("error parsing tool call"), status=500),  # retried, and hidden
        exchange(),
        exchange(reply=assistant('{"name": "uptime", "arguments": {}}')),
        exchange(reply=assistant(None, call("nope"))),
        exchange(reply=PROSE),
        exchange(AFTER_RESULT, PROSE),  # rightful
        exchange(request(tool_choice="none"), PROSE),  # rightful
        exchange(reply=swallowed),
        exchange(reply=completion(assistant(""), "length", usage=(300, 30))),  # produced and hidden
        exchange(request(tools=[]), PROSE),
        exchange(path="/v1/models", method="GET"),
    ]
    for turn in turns:
        turn.episode = "one"
    record(sqlite_db, turns)
    built = report(sqlite_db, "--by", "model")
    [group] = built["groups"]
    assert {name: (group[name]["hits"], group[name]["n"]) for name in RATES} == {
        "call_validity": (2, 4),
        "fidelity": (2, 5),
        "fidelity_floor": (2, 7),
        "delivered": (1, 5),
    }
    assert (group["turns"], group["attempts"], group["produced"], group["undecided_prose"]) == (8, 9, 7, 1)
    assert built["left_out"] == {"no_tools": 1, "passthrough": 1}


def test_sql_over_v_turns_gives_the_reports_numbers(corpus_db):
    groups = report(corpus_db, "--by", "model")["groups"]
    for rate in RATES:
        rows = sql(
            corpus_db,
            f"""SELECT model, avg(1.0 * hits / n) AS mean, sum(hits) AS hits, sum(n) AS n,
                       count(*) AS episodes
                FROM (SELECT model, sum(hit_{rate}) AS hits, sum(in_{rate}) AS n
                      FROM v_turns GROUP BY model, episode_id) AS per_episode
                WHERE n > 0 GROUP BY model""",
        )
        reported = {group["model"]: group[rate] for group in groups if group[rate]}
        assert len(rows) == len(reported) > 3
        for row in rows:
            expected = reported[row.pop("model")]
            assert row == pytest.approx({key: expected[key] for key in row})
    totals = sql(corpus_db, "SELECT sum(turns) AS turns, sum(produced) AS produced FROM v_episodes")[0]
    assert totals == {key: sum(group[key] for group in groups) for key in totals}


def test_every_format_prints_and_the_table_fits_80_columns(corpus_db):
    table = cli("report", "--db", corpus_db).out
    assert max(map(len, table.splitlines())) <= 80
    assert "Findings" in table
    rows = list(csv.DictReader(io.StringIO(cli("report", "--db", corpus_db, "--format", "csv").out)))
    assert [int(row["turns"]) for row in rows] == [group["turns"] for group in report(corpus_db)["groups"]]
    assert cli("report", "--db", corpus_db, "--format", "md").out.count("\n|") == len(rows) + 2


def test_a_model_that_never_saw_the_tools_is_not_given_0_percent(sqlite_db):
    record(sqlite_db, [wire.recorded("ollama-gate"), wire.recorded("llamacpp-smollm2-tools-dropped")])
    assert [group["fidelity"] for group in report(sqlite_db)["groups"]] == [None, None]
    findings, _, table = (
        cli("report", "--db", sqlite_db, "--rates").out.partition("Means")[0].partition("call validity")
    )
    assert "%" not in table
    assert "refused 1/1" in table
    assert "dropped 1/1" in table
    assert findings.count("Fix:") == 2


def test_filters_and_saving(db):
    old = exchange(run="old", at_s=-400 * 86400)
    record(db, [old, exchange(run="new"), exchange(request(model="other"), run="new")])

    def turns(*options):
        return sum(group["turns"] for group in report(db, *options)["groups"])

    assert [turns(), turns("--run", "new"), turns("--model", "m"), turns("--since", "2026-01-01")] == [
        3,
        2,
        2,
        2,
    ]
    assert turns("--run", "new", "--run", "old", "--by", "") == 3
    assert "No exchanges match" in cli("report", "--db", db, "--run", "\udcff").out
    saved = report(db, "--by", "run", "--save")["groups"][0]["fidelity"]
    query = "SELECT mean, low, high, n, rule, method FROM v_rates WHERE run = 'new' AND rate = 'fidelity'"
    assert sql(db, query) == [
        {key: saved[key] for key in ("mean", "low", "high", "n")} | {"rule": "default", "method": "beta"}
    ]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--by", "colour"], ["colour", "model"]),
        (["--since", "soon"], ["soon"]),
        (["--format", "xml"], ["xml"]),
    ],
)
def test_bad_options_are_named(sqlite_db, options, words):
    record(sqlite_db)
    assert cli("report", "--db", sqlite_db, *options).fails_with(*words)


def test_the_demo_says_that_it_plays_recordings(tmp_path):
    ran = cli("demo")
    assert (ran.status, list(tmp_path.iterdir())) == (0, [])
    assert "recordings, not a live model" in ran.out
    assert "smollm2 on Ollama 0.24.0: the server refused all 8 requests" in ran.out


def test_the_demo_has_a_witnessed_fault_of_each_party(sqlite_db):
    cli("demo", "--db", sqlite_db)
    witnessed = sql(sqlite_db, "SELECT blame FROM v_exchanges WHERE basis = 'witness' AND said IS NOT NULL")
    assert {row["blame"] for row in witnessed} >= {"stack", "model", "harness"}


def test_every_layout_has_blame_or_flags_and_the_filters_of_the_pages(sqlite_db):
    record(sqlite_db, [wire.recorded("llamacpp-smollm2-tools-dropped")])
    assert "**Blame:** stack" in cli("report", "--db", sqlite_db, "--format", "md").out
    [row] = csv.DictReader(cli("report", "--db", sqlite_db, "--format", "csv").out.splitlines())
    assert (row["tools_dropped"], row["output_swallowed"]) == ("1", "0")
    chosen = (["--channel", "native"], ["--channel", "text"], ["--until", "2000-01-01"])
    assert [len(report(sqlite_db, *options)["groups"]) for options in chosen] == [1, 0, 0]
