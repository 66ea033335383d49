"""What the Python API adds to the commands, whose own tests cover each operation in full."""

import _thread
import io
import json
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import toolglass
from tests.support import wire
from tests.support.models import calling, serving
from tests.support.running import eventually, record
from tests.support.suites import case, write_lines
from tests.support.upstream import unused_port


class Watching(toolglass.Monitor):
    def __init__(self):
        self.notes, self.done = [], {}

    def note(self, message):
        self.notes.append(message)

    @contextmanager
    def progress(self, task, total):
        yield lambda done: self.done.update({task: (done, total)})


@pytest.fixture
def suite(upstream):
    upstream.script = serving(
        {"m": lambda _: calling("ping", host="db1"), "mute": lambda _: wire.assistant("No.")}
    )
    return write_lines(Path("suite.jsonl"), [case(f"c{n}", f"Is db{n} up?", "db1") for n in range(8)])


async def test_operations_that_send_work_in_a_running_loop_and_print_nothing(upstream, suite, capfd):
    watching = Watching()
    ran = toolglass.run(suite, model="m", upstream=upstream.url, run="first", monitor=watching)
    assert (ran.name, ran.report.groups[0].accuracy.tcr.mean) == ("first", 1)
    assert (watching.notes, watching.done) == (
        ["Run first: 8 requests for 8 cases."],
        {"Running first": (8, 8)},
    )
    store = toolglass.open()
    [replayed] = store.replay("first", model="mute", name="second").runs
    assert (replayed.requests, replayed.comparison.verdict) == (8, "worse")
    assert store.compare("second", "first", rate="tcr", margin=0.05).verdict == "better"
    assert store.check(run="first", at_least={"tcr": 0.5})
    assert store.check(run="second", at_least={"tcr": "50%"}).status == "failed"
    [explained] = store.explain(run="second", sample=1)
    assert explained.after.row["run"] == "second"
    assert explained.evidence
    assert not toolglass.doctor(model="mute", upstream=upstream.url).works
    assert toolglass.demo("demo.db").findings
    assert capfd.readouterr() == ("", "")


def test_ctrl_c_raises_with_what_was_done_and_the_run_resumes(upstream, suite):
    answer, watching = upstream.script, Watching()

    def interrupting(peer, seen):
        if [one.target for one in upstream.requests].count(wire.CHAT) == 3 and len(watching.notes) == 1:
            _thread.interrupt_main()
            eventually(lambda: len(watching.notes) == 2)
        answer(peer, seen)

    upstream.script = interrupting
    given = {"model": "m", "upstream": upstream.url, "run": "r", "concurrency": 1}
    with pytest.raises(toolglass.Interrupted) as stopped:
        toolglass.run(suite, monitor=watching, **given)
    assert isinstance(stopped.value, KeyboardInterrupt)
    assert (stopped.value.result.name, len(toolglass.open().sql("SELECT id FROM v_exchanges"))) == ("r", 3)
    assert toolglass.run(suite, **given).report.groups[0].attempts == 8


def test_an_upstream_that_is_down_raises_with_the_rest_of_the_result(upstream, suite):
    with pytest.raises(toolglass.IncompleteError, match="connection was refused") as failed:
        toolglass.run(suite, model="m", upstream=[upstream.url, f"http://127.0.0.1:{unused_port()}"])
    assert {"valid_call": 8} in [group.outcomes for group in failed.value.result.report.groups]


def test_query_results_convert_alike_from_both_databases(db):
    record(db, [wire.exchange(at_s=0, duration_ms=1.5), wire.exchange(reply=wire.assistant("Up."), at_s=1)])
    query = "SELECT outcome, started_at, duration_ms, turn, turn FROM v_exchanges ORDER BY started_at"
    found = toolglass.open(db).sql(query)
    first = {"outcome": "valid_call", "started_at": "2026-09-21T14:13:20.000000Z", "duration_ms": 1.5}
    assert next(iter(found)) == first | {"turn": 1, "turn_2": 1}
    assert found.to_arrow().to_pylist() == list(found)
    assert found.to_pandas()["outcome"].tolist() == ["valid_call", "prose"]
    empty = toolglass.open(db).sql("SELECT id FROM v_exchanges WHERE 1 = 0")
    assert (list(empty.to_pandas().columns), empty.to_arrow().column_names) == (["id"], ["id"])


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(toolglass.MissingExtraError, match="`pandas` extra"):
        toolglass.QueryResult([], []).to_pandas()


def test_times_may_be_datetimes_or_ages(sqlite_db):
    record(sqlite_db, [wire.exchange(at_s=0), wire.exchange(at_s=3600)])
    store, between = toolglass.open(sqlite_db), datetime.fromtimestamp(wire.T0 / 1e6 + 60, UTC)
    for since in (between, between.isoformat(), datetime.now(UTC) - between):
        assert store.report(since=since).groups[0].attempts == 1
    assert store.report(until=timedelta(days=36500)).groups == []


def test_an_age_to_prune_by_may_be_a_timedelta(sqlite_db):
    record(sqlite_db, [wire.exchange()])
    store = toolglass.open(sqlite_db)
    assert store.prune(bodies=timedelta(days=9000)).bodies == 0
    assert store.prune(bodies=timedelta(microseconds=1)).bodies > 0


def test_an_exported_column_never_moves(sqlite_db):
    record(sqlite_db)
    toolglass.open(sqlite_db).export("rows.csv")
    assert Path("rows.csv").read_text().split(",")[39:41] == ["replay_of", "flags"]


def test_files_go_out_and_come_back_with_their_bad_lines_named(sqlite_db):
    record(sqlite_db, [wire.exchange()])
    exported = io.BytesIO()
    assert toolglass.open(sqlite_db).export(exported).written == 1
    Path("in.jsonl").write_bytes(exported.getvalue() + b"{oops\n")
    [result] = toolglass.import_files("in.jsonl", db="other.db")
    assert (result.added, [(bad.file, bad.line) for bad in result.bad_lines]) == (1, [("in.jsonl", 2)])
    polluted = toolglass.pollute("basics", "polluted.jsonl", limit=2, intervention="other_entity")
    views = [json.loads(line)["tags"]["view"] for line in Path("polluted.jsonl").read_text().splitlines()]
    assert (polluted.originals, polluted.polluted) == (2, {"other_entity": views.count("polluted")})


@pytest.mark.parametrize(
    ("operation", "kind", "said"),
    [
        (lambda store: toolglass.open("none.db"), toolglass.ToolglassError, "name another with `db`"),
        (lambda store: store.show("nothing"), toolglass.NotFoundError, "no exchange has the id"),
        (lambda store: store.report(rule="mine"), toolglass.ToolglassError, "`rule` 'mine' is not one of"),
        (lambda store: store.report(since="soon"), toolglass.ToolglassError, "`since` 'soon' is neither"),
        (
            lambda store: store.check(at_least={"tcr": 90}),
            toolglass.ToolglassError,
            "`at_least` tcr 90 is not",
        ),
        (lambda store: store.replay("r", repeats=0), toolglass.ToolglassError, "`repeats` must be from 1"),
        (lambda store: store.prune(), toolglass.ToolglassError, "`bodies`, `verdicts` or `max_size`"),
        (lambda store: store.check(at_least="tcr=0.8"), toolglass.ToolglassError, "`at_least` takes a dict"),
        (lambda store: store.prune(bodies=-timedelta(7)), toolglass.ToolglassError, "is not an age"),
        (lambda store: toolglass.import_files(["no.jsonl"]), toolglass.ToolglassError, "no.jsonl"),
        (lambda store: toolglass.run(["basics"]), toolglass.ToolglassError, "give `model`"),
    ],
)
def test_errors_name_parameters_and_never_flags(sqlite_db, operation, kind, said):
    record(sqlite_db)
    with pytest.raises(kind, match=said) as raised:
        operation(toolglass.open(sqlite_db))
    assert "--" not in str(raised.value)
