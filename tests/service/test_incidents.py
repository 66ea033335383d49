"""Incidents in a deployment: from imported history, and live on several `serve`."""

import json
import os
import signal
import socket
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import urlsplit

import pytest

import toolglass
from tests.support import wire
from tests.support.running import Serve, cli, eventually, record, report, sql
from tests.support.stack import tagged
from toolglass.api.connect import migrated
from toolglass.config.settings import Settings
from toolglass.recorder import pipeline
from toolglass.store.write import incidents
from toolglass.upstream.versions import Answer, Versions
from toolglass.util import clock
from toolglass_adapters.formats.captures import as_capture
from toolglass_adapters.model.observation import Observation

AS_TEXT = wire.assistant(tagged("ping", host="db1"))
START_S = -100_000


def traffic(start, end, *, is_broken=False, step_s=1):
    """Replica b has a new version while it leaves the calls of model big as text."""
    for number in range(start, end):
        model, replica = ("big", "small")[number % 2], "abc"[number % 3]
        is_new = is_broken and replica == "b"
        yield wire.exchange(
            wire.request(wire.user(f"Is db{number} up?"), model=model),
            AS_TEXT if is_new and model == "big" else wire.assistant(None, wire.call()),
            at_s=START_S + number * step_s,
            replica=replica,
            client=f"team{number % 5}",
            stack="ollama",
            stack_version="0.25.0" if is_new else "0.24.0",
        )


def imported(db, path, exchanges):
    path.write_text("\n".join(json.dumps(as_capture(one)) for one in exchanges))
    assert cli("import", path, "--db", db).status == 0


def look(db):
    with migrated(Settings(db=str(db))) as database:
        incidents.look(database)


def test_the_answer_leads_with_what_goes_on_and_sets_apart_what_has_ended(db, tmp_path):
    imported(db, tmp_path / "a.jsonl", [*traffic(0, 600), *traffic(600, 720, is_broken=True)])
    found = report(db)
    [incident], [finding] = found["incidents"], found["findings"]
    assert [incident[key] for key in ("cause", "blame", "model", "replica", "client", "ended_at")] == [
        "text_call",
        "stack",
        "big",
        "b",
        None,
        None,
    ]
    assert incident["changed"] == "the stack's version changed from 0.24.0 to 0.25.0"
    assert (incident["rate_before"], incident["rate_since"], len(incident["clients"])) == (0, 1, 5)
    assert (finding["first_seen"], finding["ongoing"]) == (incident["started_at"], True)
    assert "going on since" in found["summary"]["headline"]
    assert "model big and replica b" in found["summary"]["headline"]
    assert [len(report(db, "--replica", name)["incidents"]) for name in "ab"] == [0, 1]
    assert [one["failed"] for one in report(db, "--by", "replica")["groups"]] == [0, 20, 0]

    imported(db, tmp_path / "b.jsonl", traffic(720, 900))
    found = report(db)
    assert (found["findings"][0]["ongoing"], found["summary"]["fix"], found["ok"]) == (False, None, False)
    assert found["summary"]["headline"].startswith("No turn has failed since")
    assert sql(db, "SELECT count(ended_at) AS n FROM v_incidents") == [{"n": 1}]


def test_history_gives_the_same_incidents_in_whatever_pieces_it_comes(db, tmp_path, monkeypatch):
    spans = [(0, 600, False), (600, 720, True), (720, 900, False)]
    history = [one for *span, bad in spans for one in traffic(*span, is_broken=bad, step_s=60)]
    for start in range(0, 900, 70):
        record(db, history[start : start + 70])
        look(db)
    monkeypatch.setattr(incidents, "_ROWS_AT_ONCE", 130)
    other = tmp_path / "other.db"
    imported(other, tmp_path / "late.jsonl", history[500:])
    imported(other, tmp_path / "early.jsonl", history[:500])
    assert report(other)["incidents"] == report(db)["incidents"] != []


def test_an_episode_counts_once_across_looks(db):
    record(db, list(traffic(0, 300)))
    for turn in range(20):
        record(db, [wire.exchange(reply=AS_TEXT, episode="stuck", at_s=START_S + 300 + turn)])
        look(db)
    assert report(db)["incidents"] == []


def test_a_fault_that_the_witness_finds_later_counts(db):
    sound = list(traffic(0, 330))
    record(db, sound)
    look(db)
    for one in sound[300:]:
        one.is_revision = True
        one.observations = [Observation("generation", 0, text=tagged("ping", host="db2"))]
    with migrated(settings := Settings(db=str(db))) as database:
        pipeline.write(database, list(pipeline.prepared(sound[300:], settings.policy)))
    look(db)
    assert [(one.cause, one.blame) for one in toolglass.open(db).report().incidents] == [
        ("call_altered", "stack")
    ]


def test_a_lone_fault_of_days_ago_is_not_advised_on(sqlite_db):
    record(sqlite_db, [wire.exchange(reply=AS_TEXT, at_s=START_S - 4 * 86400), *traffic(0, 5)])
    shown = " ".join(cli("report", "--db", sqlite_db).out.split())
    assert ("What to do" in shown, "Ended. It was seen at 20" in shown) == (False, True)


def test_no_version_is_guessed():
    versions = Versions()
    versions.note([Answer(None, "1")], 0)
    versions.note([Answer(None, "2")], 60)
    assert versions.of(None) == "2"
    versions.note([Answer(None, "1")], 120)
    assert (versions.of(None), versions.mixed) == (None, ["1", "2"])
    versions.note([Answer("a", "1"), Answer("b", "2")], 180)
    assert [versions.of(name) for name in ("a", "b", "c", None)] == ["1", "2", None, None]


class Balancer(BaseHTTPRequestHandler):
    """Three replicas of Ollama behind one address, and a webhook that is down at first."""

    def do_GET(self):
        self.answer(None)

    def do_POST(self):
        self.answer(json.loads(self.rfile.read(int(self.headers["content-length"]))))

    def answer(self, body):
        scene, status = self.server, 200
        replica = "abc"[next(scene.turns[body is None]) % 3]
        is_new = scene.is_broken and replica == "b"
        if self.path == "/hook/s3cret":
            status, reply = 200 if scene.tries else 503, {}
            scene.tries.append(body)
        elif self.path == wire.CHAT:
            message = AS_TEXT if is_new and body["model"] == "big" else wire.assistant(None, wire.call())
            reply = wire.completion(message) | {"system_fingerprint": "fp_ollama"}
        elif self.path == "/api/version":
            reply = {"version": "0.25.0" if is_new else "0.24.0"}
        else:
            status, reply = 404, {}
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("X-Served-By", replica)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def scene():
    with ThreadingHTTPServer(("127.0.0.1", 0), Balancer) as server:
        server.turns, server.is_broken, server.tries = (count(), count()), False, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_two_serves_tell_the_webhook_once_of_the_start_and_once_of_the_end(postgres, tmp_path, scene):
    db, numbers = postgres.new_database(), count()
    config = f'replica_header = "X-Served-By"\nwebhook_url = "{scene.url}/hook/s3cret"\n'
    config += '[client_keys]\nci = "key-ci"\nide = "key-ide"\n'

    def send(size):
        for number in (next(numbers) for _ in range(size)):
            asked = wire.request(wire.user(f"Is zebra{number} up?"), model=("big", "small")[number % 2])
            key = ("key-ci", "key-ide")[number // 6 % 2]
            serves[number // 12 % 2].chat(
                asked, headers={"authorization": f"Bearer {key}"}
            ).raise_for_status()

    def metrics():
        return "".join(one.client.get(f"{one.admin}/metrics").text for one in serves)

    with ExitStack() as stack:
        serves = [
            stack.enter_context(Serve(db, tmp_path, "--upstream", scene.url, config=config)) for _ in "12"
        ]
        send(480)
        serves[0].rows("1 = 1", 480)
        stored = sql(db, "SELECT max(started_at) AS at FROM v_exchanges")[0]["at"]
        eventually(lambda: sql(db, f"SELECT now() > timestamptz '{stored}' + '5s' AS due")[0]["due"])
        scene.is_broken = True
        send(60)
        eventually(lambda: len(scene.tries) == 2, 60)
        eventually(lambda: 'toolglass_incident_open{blame="stack",cause="text_call"' in metrics())
        assert 'blame="stack",client="ci",model="big",replica="b",stack_version="0.25.0"' in metrics()
        scene.is_broken = False
        send(180)
        eventually(lambda: len(scene.tries) == 3 and "toolglass_incident_open{" not in metrics(), 60)
        assert [one.stop() for one in serves] == [0, 0]
        said = "".join(one.output for one in serves)
    assert [one["event"] for one in scene.tries] == ["opened", "opened", "ended"]
    for words in ("model big and replica b", "from 0.24.0 to 0.25.0", "ci, ide", "the stack's fault"):
        assert words in scene.tries[1]["text"]
    assert ("zebra" in json.dumps(scene.tries), "s3cret" in said) == (False, False)
    assert ("has several versions (0.24.0, 0.25.0)" in said, "HTTP 503" in said) == (True, True)


class Forwarder:
    """Passes connections on to PostgreSQL. Those in `stuck` stay open, and carry nothing."""

    def __init__(self, address):
        self._address, self._port = address, socket.create_server(("127.0.0.1", 0))
        self.port, self.sockets, self.stuck = self._port.getsockname()[1], [], []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                pair = self._port.accept()[0], socket.create_connection(self._address)
                self.sockets += pair
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, target):
        with suppress(OSError):
            while (data := source.recv(65536)) and source not in self.stuck:
                target.sendall(data)

    def close(self):
        for one in (self._port, *self.sockets):
            one.close()


def test_a_recorder_whose_connection_is_stuck_connects_again(postgres, tmp_path, upstream):
    address = urlsplit(db := postgres.new_database())
    with ExitStack() as stack:
        stack.callback((forwarder := Forwarder((address.hostname, address.port))).close)
        through = db.replace(f":{address.port}", f":{forwarder.port}")
        serve = stack.enter_context(Serve(through, tmp_path, "--upstream", upstream.url))
        forwarder.stuck = list(forwarder.sockets)
        serve.chat()
        eventually(lambda: sql(db, "SELECT id FROM v_exchanges"), 40)
        assert (serve.health(), serve.stop()) == (200, 0)


def test_health_is_judged_by_progress(sqlite_db, tmp_path, upstream):
    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url) as serve:
        os.kill(serve.recorder_pid, signal.SIGSTOP)
        eventually(lambda: serve.health() == 503)
        assert serve.health("/livez") == 200
        os.kill(serve.recorder_pid, signal.SIGCONT)
        eventually(lambda: serve.health() == 200)


def test_check_takes_a_time_range_as_its_baseline(db):
    record(db, [*traffic(0, 300), *traffic(300, 600, is_broken=True)])
    start, end = (clock.iso(wire.T0 + (START_S + n) * 10**6) for n in (0, 300))
    statuses = [
        cli("check", "--db", db, "--baseline", f"{start}..{end}", "--model", model).status
        for model in ("small", "big")
    ]
    assert statuses == [0, 1]
    assert "ends before it starts" in cli("check", "--db", db, "--baseline", "1d..7d").err
