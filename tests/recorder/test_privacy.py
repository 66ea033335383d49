import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import zstandard
from sqlalchemy import select

from tests.support import wire
from tests.support.models import calling
from tests.support.running import Serve, cli, eventually, record, report, sql
from tests.support.stack import Stack
from tests.support.suites import case, write_lines
from toolglass.api.connect import existing
from toolglass.config.settings import Settings
from toolglass.recorder import secret_rules
from toolglass.store.db import schema
from toolglass.util.clock import new_id, now_us

SECRET = "sk-" + "Zq7Wx9" * 5
PARTS = [SECRET[at : at + 5].encode() for at in range(3, len(SECRET) - 4)]
REDACT = "version_lookup = false\n[privacy]\nredact = true\n"
VERDICTS = (
    "SELECT outcome, blame, turn, attempt, linked_by, call_count, prompt_tokens FROM v_exchanges ORDER "
    "BY started_at"
)


def all_that_is_stored(db, folder):
    """Every file, every column, and every segment decompressed."""
    with existing(Settings(db=str(db))) as database, database.reading() as connection:
        rows = [row for table in schema.metadata.tables.values() for row in connection.execute(select(table))]
    values = [value if isinstance(value, bytes) else str(value).encode() for row in rows for value in row]
    unpacked = [zstandard.decompress(value) for value in values if value.startswith(zstandard.FRAME_HEADER)]
    return b"\0".join(
        [*values, *unpacked, *(path.read_bytes() for path in folder.rglob("*") if path.is_file())]
    )


def plant(serve, upstream):
    spelled = [
        {"token": piece, "logprob": 0, "bytes": list(piece.encode())} for piece in wire.pieces(SECRET, 5)
    ]
    swallowed = wire.completion(wire.assistant(""))
    swallowed["choices"][0]["logprobs"] = {"content": spelled}
    first, made = wire.user("x" * 992 + f" {SECRET} " + "y" * 3000), calling("ping", host=SECRET)
    zipped = [("Content-Encoding", "gzip")]
    for request, script in [
        (wire.request(first, stream=True), lambda peer, seen: peer.stream(wire.stream(made))),
        (
            wire.request(first, made, wire.result()),
            lambda peer, seen: peer.stream(wire.stream(wire.assistant(f"It is {SECRET}."))),
        ),
        (wire.request(), lambda peer, seen: peer.reply(swallowed)),
        (
            wire.request(),
            lambda peer, seen: peer.reply(
                gzip.compress(wire.as_bytes(wire.completion(calling("ping", tries=SECRET)))), headers=zipped
            ),
        ),
        (wire.request(), lambda peer, seen: peer.say(seen, calling(SECRET))),
        (
            wire.request(model=SECRET),
            lambda peer, seen: peer.reply(wire.error("z" * 185 + f" {SECRET}"), 400),
        ),
    ]:
        upstream.script = script
        sent = serve.chat(
            request, params={"q": SECRET}, headers={"x-note": f"a {SECRET}", "x-toolglass-run": SECRET}
        )
        assert upstream.requests[-1].json() == request
        assert "[redacted]" not in sent.text
    assert serve.stop() == 0


@pytest.mark.parametrize("privacy", [REDACT, REDACT + "metadata_only = true\n"], ids=["redacted", "metadata"])
def test_a_planted_secret_is_nowhere_and_the_verdicts_are_unchanged(
    db, upstream, tmp_path, tmp_path_factory, privacy
):
    elsewhere = tmp_path_factory.mktemp("plain")
    with Serve(elsewhere / "plain.db", elsewhere, "--upstream", upstream.url) as plain:
        plant(plain, upstream)
    with Serve(db, tmp_path, "--upstream", upstream.url, config=privacy) as serve:
        plant(serve, upstream)
    assert all(part in all_that_is_stored(plain.db, elsewhere) for part in PARTS)
    stored = all_that_is_stored(db, tmp_path)
    assert [
        part
        for part in (*PARTS, json.dumps(list(PARTS[2]))[1:-1].encode().replace(b" ", b""))
        if part in stored
    ] == []
    assert (b"Is db1 up?" in stored) == ("metadata" not in privacy)
    cli("db", "reclassify", "--db", db)
    private, public = (
        (sql(one, VERDICTS), [group | {"runs": None} for group in report(one, "--by", "channel")["groups"]])
        for one in (db, plain.db)
    )
    assert private == public
    assert cli("show", "last", "--db", db).status == 0
    assert cli("explain", "last", "--db", db).fails_with("cannot be sent again")


def test_whoever_records_a_spool_redacts_as_its_writer_would(sqlite_db, upstream, tmp_path):
    with (
        Serve(sqlite_db, tmp_path, "--upstream", upstream.url, config=REDACT) as serve,
        closing(sqlite3.connect(sqlite_db)) as lock,
    ):
        lock.execute("BEGIN IMMEDIATE")
        serve.chat(wire.request(wire.user(SECRET)))
        serve.kill()
    assert eventually(lambda: sql(sqlite_db, "SELECT last_message FROM v_exchanges")) == [
        {"last_message": "[redacted]"}
    ]


def imported(db, *exchanges):
    record("source.db", exchanges)
    Path("toolglass.toml").write_text(REDACT + 'patterns = ["(x+x+)+y"]\n')
    cli("export", "--db", "source.db", "--output", "all.jsonl", "--whole")
    assert cli("import", "all.jsonl", "--db", db).status == 0
    for path in ("source.db", "all.jsonl"):
        Path(path).unlink()


def test_evidence_is_redacted_too(sqlite_db, upstream, tmp_path):
    imported(sqlite_db, wire.exchange(upstream_url=upstream.url))
    upstream.script = Stack("ollama", model=lambda prompt: f"It is {SECRET}")
    assert "It is [redacted]" in cli("explain", "last", "--db", sqlite_db).out
    assert b"Zq7W" not in all_that_is_stored(sqlite_db, tmp_path)


def test_a_redacted_call_is_not_scored_as_wrong_or_exported_as_exact(sqlite_db, tmp_path):
    imported(sqlite_db, wire.exchange(reply=calling("ping", host="jo@example.org"), case="c"))
    cli("label", write_lines(tmp_path / "s.jsonl", [case("c", "", "jo@example.org")]), "--db", sqlite_db)
    assert sql(sqlite_db, "SELECT correct FROM v_scores") == [{"correct": None}]
    cli("export", "--db", sqlite_db, "--output", "again.jsonl")
    cli("import", "again.jsonl", "--db", "again.db")
    assert sql("again.db", "SELECT body_state FROM v_exchanges") == [{"body_state": "redacted"}]


def test_what_cannot_be_redacted_loses_its_text_and_keeps_its_verdict(sqlite_db, monkeypatch):
    monkeypatch.setattr(secret_rules, "_TIMEOUT_S", 0)
    imported(sqlite_db, wire.exchange(wire.request(wire.user("x" * 5000))))
    assert sql(sqlite_db, "SELECT outcome, body_state, last_message FROM v_exchanges") == [
        {"outcome": "valid_call", "body_state": "none", "last_message": None}
    ]


def aged(days, *messages, reply=None):
    exchange = wire.exchange(wire.request(*messages), reply)
    exchange.started_us = now_us() - int(days * 86400 * 10**6)
    exchange.id = new_id(exchange.started_us)
    return exchange


def pruned(db, *options):
    return list(cli("db", "prune", "--db", db, "--format", "json", *options).json().values())[:2]


def test_bodies_go_before_verdicts_and_shared_history_stays(db, tmp_path):
    shared = [wire.user(f"{n} " + "shared " * 100) for n in range(40)]
    old = aged(10, *shared, wire.user("forgotten " * 60), reply=calling("ping", host=["forgotten"]))
    exchanges = [aged(100, wire.user("ancient " * 60)), old, kept := aged(1, *shared, wire.user("Now."))]
    record(db, exchanges)
    before = report(db, "--since", "50d")["groups"]
    assert pruned(db, "--bodies", "7d", "--verdicts", "90d") == [1, 1]
    assert [row["body_state"] for row in sql(db, "SELECT * FROM v_exchanges ORDER BY started_at")] == [
        "pruned",
        "exact",
    ]
    assert report(db)["groups"] == before
    assert cli("show", kept.id, "--db", db, "--body", "request").raw == kept.request_body
    stored = all_that_is_stored(db, tmp_path)
    assert [word for word in (b"ancient", b"forgotten", b"shared") if word in stored] == [b"shared"]
    assert cli("show", old.id, "--db", db).status == 0

    assert pruned(db, "--verdicts", "1s", "--shrink") == [0, 2]
    assert b"shared" not in all_that_is_stored(db, tmp_path)
    assert [sql(db, f"SELECT * FROM {table}") for table in schema.metadata.tables] == [[]] * len(
        schema.metadata.tables
    )


def test_the_oldest_go_until_the_store_fits(db):
    record(db, [aged(50 - n, wire.user(" ".join(str(hash((n, k))) for k in range(1000)))) for n in range(40)])
    bodies, whole = pruned(db, "--max-size", "250KB")
    states = [row["body_state"] for row in sql(db, "SELECT * FROM v_exchanges ORDER BY started_at")]
    assert (whole, states) == (0, ["pruned"] * bodies + ["exact"] * (40 - bodies))
    assert 15 < bodies < 30
    assert pruned(db, "--max-size", "20KB")[0] == 40 - bodies
    assert 10 < len(sql(db, "SELECT * FROM v_exchanges")) < 22


def test_serve_prunes_by_itself(sqlite_db, upstream, tmp_path):
    config = 'version_lookup = false\n[retention]\nbodies = "1s"\nevery = "1s"\n'
    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url, config=config) as serve:
        serve.chat()
        assert serve.rows("body_state = 'pruned'")[0]["outcome"] == "valid_call"


def test_a_store_is_copied_whole_into_postgresql(sqlite_db, postgres, tmp_path):
    record(sqlite_db, [*map(wire.recorded, wire.RECORDS), wire.exchange(case="c")])
    cli("label", write_lines(tmp_path / "s.jsonl", [case("c", "", "db1")]), "--db", sqlite_db)
    target = postgres.new_database()
    assert "Copied 190 exchanges" in cli("db", "copy", target, "--db", sqlite_db).out
    assert (report(target), cli("export", "--db", target).out) == (
        report(sqlite_db),
        cli("export", "--db", sqlite_db).out,
    )
    assert cli("db", "copy", target, "--db", sqlite_db).fails_with("already holds data")


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ('[privacy]\npatterns = ["a", "("]', "privacy.patterns.1: it is not a regular expression"),
        ('[privacy]\npatterns = ["a*"]', "privacy.patterns.0: it matches the empty text"),
        ('[privacy]\nredact = ["names"]', "privacy.redact.0"),
        ("[retention]\nbodies = 7", "retention.bodies: '7' is not an age"),
        ('[retention]\nmax_size = "big"', "retention.max_size"),
        ("[guard]\nmax_repeats = 1", "guard.max_repeats"),
        ('[guard]\nenforce = ["loud"]', "guard.enforce.0"),
        ('[upstreams.a]\nurl = "http://127.0.0.1:9"\nkey_env = "NOT_SET"', "key_env: the variable NOT_SET"),
        ('host = "0.0.0.0"', "needs TOOLGLASS_ADMIN_TOKEN"),
    ],
)
def test_a_bad_setting_stops_start_up_and_names_its_key(setting, words):
    Path("toolglass.toml").write_text(setting)
    assert cli("serve", "--upstream", "http://127.0.0.1:9", "--port", 0, "--admin-port", 0).fails_with(words)
