import io
import json
import os
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, inspect

from tests.support import wire
from tests.support.running import cli, cli_process, record, report, sql
from toolglass.api.connect import migrated
from toolglass.config.location import locate
from toolglass.config.settings import Settings
from toolglass.store.db import schema
from toolglass.store.db.bulk import insert_rows
from toolglass.store.db.database import Database
from toolglass.store.db.migrate import revisions, upgrade

# The public interface: a column may be added here, and never removed.
VIEWS = {
    "v_exchanges": "id started_at run episode_id case_id turn attempt upstream stack stack_version protocol "
    "channel model path streamed status outcome blame reason fix dialect tools_offered finish_reason "
    "prompt_tokens completion_tokens first_byte_ms duration_ms last_message content error body_state",
    "v_turns": "exchange_id episode_id in_fidelity hit_fidelity in_delivered hit_delivered",
    "v_rates": "report_id group_key rate mean low high pooled hits n episodes rule method",
    "v_calls": "exchange_id position name arguments source valid problem",
    "v_flags": "exchange_id flag detail",
    "v_episodes": "id name run model channel turns produced usable linked_by reward",
    "v_evidence": "exchange_id position kind fresh applies text",
    "v_tasks": "episode_id suite case_id ending correct grounded violated failed_stage",
    "v_runs": "run suite suite_hash model channel channel_config stack stack_version",
    "v_guard": "exchange_id decision score reason correct",
    "v_gaps": "run cause lost first_at last_at",
    "v_scores": "exchange_id case_id expects_call correct failed_stage",
}


def view_columns(db):
    with migrated(Settings(db=str(db))) as database, database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
        inspector = inspect(connection)
        return {view: [c["name"] for c in inspector.get_columns(view)] for view in inspector.get_view_names()}


def test_both_engines_get_the_schema_and_the_same_views(sqlite_db, postgres):
    found = view_columns(sqlite_db)
    assert found == view_columns(postgres.new_database())
    for view, names in VIEWS.items():
        assert set(names.split()) <= set(found[view])


def test_sqlite_is_in_wal_mode(sqlite_db):
    record(sqlite_db)
    assert sql(sqlite_db, "PRAGMA journal_mode") == [{"journal_mode": "wal"}]


def test_simultaneous_upgrades_migrate_once(db):
    with ThreadPoolExecutor() as pool:
        ran = list(pool.map(lambda _: cli_process("db", "upgrade", "--db", db), range(3)))
    assert [one.status for one in ran] == [0, 0, 0], ran
    assert sum("was set up" in one.out for one in ran) == 1


@pytest.mark.parametrize("command", [["report"], ["db", "upgrade"], ["import", "empty.jsonl"]])
def test_a_newer_database_is_refused(db, tmp_path, command):
    (tmp_path / "empty.jsonl").write_text("\n")
    with migrated(Settings(db=str(db))) as database, database.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    assert cli(*command, "--db", db).fails_with("newer Toolglass", "9999")


@pytest.mark.parametrize("command", [["report"], ["sql", "SELECT 1"], ["show", "last"], ["db", "reclassify"]])
def test_reading_never_creates_a_database(tmp_path, command):
    assert cli(*command).fails_with("toolglass.db", "does not exist")
    assert list(tmp_path.iterdir()) == []


def rows_as_of(revision, source, db):
    """Fills a database of that revision with what it had columns for."""
    with Database(locate(str(db)), create=True) as database, Database(locate(str(source))) as current:
        upgrade(database, revision)
        with database.writing() as writing, current.reading() as reading:
            (old := MetaData()).reflect(writing)
            for table in (one for one in old.tables.values() if one.name in schema.metadata.tables):
                found = reading.exec_driver_sql(f"SELECT {', '.join(table.columns.keys())} FROM {table.name}")
                insert_rows(writing, table, list(map(tuple, found)))


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    db = tmp_path_factory.mktemp("current") / "current.db"
    record(db, [wire.recorded(name) for name in wire.RECORDS])
    return db


@pytest.mark.parametrize("revision", revisions()[:-1])
def test_every_earlier_schema_upgrades_with_its_rows(db, current, revision):
    rows_as_of(revision, current, db)
    assert cli("report", "--db", db).fails_with("older Toolglass", "db upgrade")
    assert f"from schema {revision}" in cli("db", "upgrade", "--db", db).out
    assert set(view_columns(db)) >= set(VIEWS)
    assert [group["outcomes"] for group in report(db)["groups"]] == [
        group["outcomes"] for group in report(current)["groups"]
    ]
    assert cli("db", "reclassify", "--db", db).status == 0
    assert report(db) == report(current)


def git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=Path(__file__).parents[2])


def test_what_each_earlier_version_in_git_stored_upgrades(db, postgres, tmp_path, soak):
    if not soak:
        pytest.skip("only with --soak")
    commits = git("log", "--format=%h", "--", "migrations").decode().split()
    for commit in commits[:-1]:  # the version before each change
        with tarfile.open(fileobj=io.BytesIO(git("archive", f"{commit}^"))) as archive:
            archive.extractall(old := tmp_path / commit, filter="data")
        target = postgres.new_database() if "://" in str(db) else old / "old.db"
        command = [sys.executable, "-m", "toolglass", "import", wire.DATA / "captured.jsonl", "--db", target]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": f"{old}/proxy:{old}/adapters"}, check=True)
        assert "from schema" in cli("db", "upgrade", "--db", target).out
        exported = [json.loads(line) for line in cli("export", "--db", target).raw.splitlines()]
        assert sorted(one["response_body"] for one in exported) == sorted(
            one["response_body"] for one in wire.CORPUS["captured"]
        )
        assert cli("db", "reclassify", "--db", target).status == 0
        assert report(target)["groups"]
