"""What each released format wrote must open whole, for good. Later releases may add columns and keys."""

import gzip
import json
import shutil

import psycopg
import pytest

from tests.support import wire
from tests.support.freeze_format import contents
from tests.support.running import cli, report

pytestmark = pytest.mark.parametrize(
    "frozen", sorted((wire.DATA / "formats").iterdir()), ids=lambda path: path.name
)
CORRECTED = ("in_delivered", "hit_delivered")
"""They are not stored, and the changelog says how they are now counted."""


def unpacked(path):
    return gzip.decompress(path.with_name(f"{path.name}.gz").read_bytes())


def holds(new, old):
    """An object may have gained keys, at any depth."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    return new == old


def holds_all_of(db, expected):
    assert cli("db", "upgrade", "--db", db).status == 0
    for name, rows in contents(db, expected.keys() - {"export"}).items():
        assert len(rows) == len(expected[name]) > 0, name
        for old in expected[name]:
            kept = {key: value for key, value in old.items() if key not in CORRECTED}
            assert any(holds(row, kept) for row in rows), (name, old)
    assert report(db)["groups"]


def test_a_sqlite_file(frozen, sqlite_db):
    sqlite_db.write_bytes(unpacked(frozen / "store.sqlite"))
    holds_all_of(sqlite_db, json.loads(unpacked(frozen / "expected.json"))["sqlite"])


def test_a_postgresql_database(frozen, postgres):
    with psycopg.connect(db := postgres.new_database()) as connection:
        connection.execute(unpacked(frozen / "store.sql"))
    holds_all_of(db, json.loads(unpacked(frozen / "expected.json"))["postgresql"])


def test_a_spool(frozen, sqlite_db):
    spool = shutil.copytree(frozen / "spool", sqlite_db.with_name(f"{sqlite_db.name}.spool"))
    holds_all_of(sqlite_db, json.loads(unpacked(frozen / "expected.json"))["spool"])
    assert not {path.suffix for path in spool.iterdir()} & {".log", ".lost"}
