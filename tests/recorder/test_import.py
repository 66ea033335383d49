import gzip
import json

import pytest

from tests.support import wire
from tests.support.running import cli, sql

RECORDS = [
    {**wire.RECORDS[name], "run": "café"} for name in ("ollama-valid-call", "ollama-gate", "ollama-gate")
]
LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]
CLEAN = "\n".join(LINES) + "\n"
EXPECTED = [("valid_call", "café", "0.24.0"), ("gated", "café", "0.24.0"), ("gated", "café", "0.24.0")]


def imported(db):
    return [
        tuple(row.values())
        for row in sql(db, "SELECT outcome, run, stack_version FROM v_exchanges ORDER BY started_at")
    ]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "capture.jsonl"


def test_identical_lines_are_samples_and_a_second_import_adds_nothing(db, file):
    file.write_text(CLEAN)
    assert "imported 3 exchanges" in cli("import", file, "--db", db).err
    assert "imported 0 exchanges, 3 already stored" in cli("import", file, "--db", db).err
    assert imported(db) == EXPECTED
    assert len(sql(db, "SELECT id FROM v_episodes")) == 3


SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf and blank lines": ("\r\n" + "\r\n \r\n".join(LINES)).encode(),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "array": json.dumps(RECORDS).encode(),
    "pretty array": json.dumps(RECORDS, indent=2).encode(),
    "pretty objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS).encode(),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(sqlite_db, file, form):
    file.write_bytes(SAVED[form])
    assert cli("import", file, "--db", sqlite_db).status == 0
    assert imported(sqlite_db) == EXPECTED


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        (LINES[0][:50].encode(), "not JSON"),
        (b"[1]", "not a JSON object"),
        (b'{"path": "/x"}', "'status' is missing"),
        (b'{"path": "/x", "status": "fine"}', "not an HTTP status"),
        (b'{"path": "/x", "status": 200, "started_at": "01/02/2026"}', "01/02/2026"),
        (LINES[0].encode("cp1252"), "not UTF-8"),
    ],
    ids=range(6),
)
def test_a_bad_line_is_named_and_the_good_ones_are_kept(sqlite_db, file, bad, said):
    file.write_bytes(b"\n".join([LINES[0].encode(), bad, *(line.encode() for line in LINES[1:])]))
    ran = cli("import", file, "--db", sqlite_db)
    assert ran.status == 2
    assert "line 2: " in ran.err
    assert said in ran.err
    assert imported(sqlite_db) == EXPECTED


def test_a_missing_or_empty_file_makes_no_database(sqlite_db, file):
    file.touch()
    assert cli("import", file, "--db", sqlite_db).fails_with("is empty")
    assert cli("import", "missing.jsonl", "--db", sqlite_db).fails_with("missing.jsonl", "No such file")
    assert not sqlite_db.exists()


def test_a_records_own_id_time_and_headers_are_used(sqlite_db, file):
    own = {
        "exchange_id": "mine",
        "started_at": "2026-03-01T12:00:00+02:00",
        "request_headers": {"Authorization": "Bearer k"},
    }
    file.write_text(json.dumps(RECORDS[0] | own | {"response_headers": {"Content-Encoding": "gzip"}}))
    cli("import", file, "--db", sqlite_db)
    shown = cli("show", "mine", "--db", sqlite_db, "--format", "json").json()
    assert (shown["started_at"], shown["outcome"]) == ("2026-03-01T10:00:00.000000Z", "valid_call")
    assert shown["request_headers"] == [["authorization", "[masked]"]]
