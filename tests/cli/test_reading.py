import csv
import io
import subprocess
import sys

import pytest

from tests.support import wire
from tests.support.running import cli, record, sql
from tests.support.wire import assistant, call, exchange, request, user
from toolglass.api.connect import migrated
from toolglass.config.settings import Settings

HOSTILE = "=1+1 \x1b]0;title\x07\x9b31m [bold]<b>|\u202e"


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM exchanges",
        "DROP VIEW v_flags",
        "SELECT 1; DELETE FROM exchanges",
        "COMMIT; DELETE FROM exchanges; SELECT 1",
        "WITH gone AS (DELETE FROM exchanges RETURNING id) SELECT * FROM gone",
        "ATTACH 'made.db' AS made",
        "VACUUM INTO 'made.db'",
        "SELECT nothing FROM v_flags",
    ],
)
def test_sql_changes_nothing(db, tmp_path, statement):
    record(db, [exchange()])
    assert cli("sql", "--db", db, statement).fails_with()
    assert len(sql(db, "SELECT * FROM v_exchanges")) == 1
    assert not (tmp_path / "made.db").exists()


def test_sql_prints_the_same_values_on_both_engines(sqlite_db, postgres):
    made, other = exchange(duration_ms=1.5), postgres.new_database()
    query = "SELECT *, id FROM v_exchanges WHERE model LIKE '%m%' AND path <> ':x ?'"
    for db in (sqlite_db, other):
        record(db, [made])
    assert sql(sqlite_db, query) == sql(other, query) != []
    assert sql(other, query)[0]["id_2"] == made.id
    assert sql(other, "SELECT * FROM v_flags") == []


@pytest.mark.parametrize("output", ["table", "json", "csv", "md"])
@pytest.mark.parametrize("command", [["report"], ["show", "last"], ["sql", "SELECT * FROM v_exchanges"]])
def test_text_from_the_wire_stays_text(sqlite_db, command, output):
    record(sqlite_db, [exchange(request(user(HOSTILE), model=HOSTILE), assistant(HOSTILE, call(HOSTILE)))])
    printed = cli(*command, "--db", sqlite_db, "--format", output).out
    assert "=1+1" in printed
    assert not set(printed) & set("\x1b\x07\x9b\u202e")
    if output == "csv":
        assert not [cell for row in csv.reader(io.StringIO(printed)) for cell in row if cell.startswith("=")]
    assert ("[bold]<b>|" in printed) == (output != "md")


def test_show_explains_an_exchange(db):
    made = wire.recorded("ollama-bad-args")
    record(db, [made, exchange(at_s=0)])
    printed = cli("show", made.id[-8:], "--db", db).out
    for part in (
        "invalid_arguments",
        "granite on Ollama",
        "get_tide, book_berth",
        "90 is greater than the maximum",
    ):
        assert part in " ".join(printed.split())
    assert cli("show", "zzz", "--db", db).fails_with("zzz")
    assert cli("show", made.id[:6], "--db", db).fails_with("several")


def test_reclassify_restores_verdicts_and_episodes_from_the_bytes(db):
    first = exchange()
    second = exchange(request(user("Is db1 up?"), assistant(None, call()), wire.result()), assistant("Up."))
    record(db, [first, second, exchange(oversize=True)])
    query = "SELECT * FROM v_exchanges e LEFT JOIN v_calls c ON c.exchange_id = e.id ORDER BY started_at"
    before = sql(db, query)
    with migrated(Settings(db=str(db))) as database, database.writing() as connection:
        for statement in (  # as an older classifier might have left them
            "UPDATE exchanges SET outcome = 'passthrough', episode_id = NULL, turn = NULL"
            " WHERE body_state = 'exact'",
            "UPDATE details SET link_keys = NULL",
            "DELETE FROM links",
            "DELETE FROM calls",
        ):
            connection.exec_driver_sql(statement)
    printed = cli("db", "reclassify", "--db", db).out
    assert "2 changed outcome" in printed
    assert "1 exchange without exact bodies" in printed
    assert sql(db, query) == before
    assert "0 changed outcome" in cli("db", "reclassify", "--db", db).out
    assert sql(db, query) == before


def test_help_imports_nothing_heavy():
    heavy = "{'sqlalchemy', 'aiohttp', 'pydantic', 'numpy', 'fastapi', 'httpx', 'rich'}"
    code = f"import sys, toolglass.cli.main; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
