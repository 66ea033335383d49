import re
import runpy
from importlib.metadata import version
from pathlib import Path

import pytest
import typer

import toolglass
from tests.support import wire
from tests.support.running import cli, record, sql
from tests.support.suites import case, write_lines
from toolglass.cli.main import app
from toolglass.config.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_generated_tables_are_current():
    tables = runpy.run_path(str(ROOT / "docs" / "make_tables.py"))
    assert [page for page in tables["PAGES"] if tables["current"](page) != page.read_text()] == [], (
        "run `make docs`"
    )


def test_every_setting_and_every_column_is_documented(sqlite_db):
    settings = (ROOT / "docs/reference/settings.md").read_text()
    views = (ROOT / "docs/reference/sql.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}" not in settings] == []
    record(sqlite_db)
    query = "SELECT c.name FROM sqlite_master v, pragma_table_info(v.name) c WHERE v.type = 'view'"
    assert [row["name"] for row in sql(sqlite_db, query) if f"`{row['name']}`" not in views] == []


def anchors(page):
    """As GitHub makes them from the headings. A `#` in a code block is no heading."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)
    headings = re.findall(r"^#+ (.+)", prose, re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    links = [(page.parent / (path or page.name), anchor) for path, anchor in found]
    assert [target for target, _ in links if not target.exists()] == []
    assert [(target, anchor) for target, anchor in links if anchor and anchor not in anchors(target)] == []


def test_each_example_query_answers_alike_on_both_engines(sqlite_db, postgres, tmp_path):
    step = [wire.assistant(None, wire.call()), wire.result()]
    loop = [wire.exchange(wire.request(wire.user("Ping it."), *step * n), episode="loop") for n in range(4)]
    retried = [
        wire.exchange(reply=wire.error("Oops"), status=500, episode="again"),
        wire.exchange(episode="again"),
    ]
    corpus = [wire.recorded(name) for name in wire.RECORDS]
    suite, answers = write_lines(tmp_path / "s.jsonl", [case("c", "Is db1 up?", "db2")]), []
    queries = sorted((ROOT / "dashboards/sql").glob("*.sql"))
    for db in (sqlite_db, postgres.new_database()):
        record(db, loop, retried, corpus)
        cli("label", suite, "--db", db)
        answers.append(
            {
                query.stem: cli("sql", "--db", db, "--format", "json", "--", query.read_text()).json()
                for query in queries
            }
        )
    assert len(queries) == 12
    assert {name: len(rows) for name, rows in answers[0].items() if rows} == {
        name: len(rows) for name, rows in answers[1].items()
    }
    for found in answers:
        assert [(row["tool"], row["turn"], row["episodes"]) for row in found["loop_starts"]] == [
            ("ping", 3, 1)
        ]
        assert [
            (row["outcome"], row["retried"]) for row in found["hidden_by_retries"] if row["model"] == "m"
        ] == [("server_error", 1)]


def test_the_python_examples_read_the_data(capsys):
    record("toolglass.db", [wire.exchange()])
    cli("export", "--output", "exchanges.parquet")
    page = (ROOT / "docs/guides/query-with-sql.md").read_text()
    for example in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(example, {})
    shown = capsys.readouterr().out
    assert "hit_delivered" in shown
    assert "valid_call" in shown


def test_the_help_of_sql_lists_every_view(sqlite_db):
    record(sqlite_db)
    views = {row["name"] for row in sql(sqlite_db, "SELECT name FROM sqlite_master WHERE type = 'view'")}
    assert set(re.findall(r"v_\w+", cli("sql", "--help").out)) == views


def test_the_help_lists_each_command_in_one_group():
    listed = re.findall(r"^  ([a-z]+)  ", cli("--help").out, re.M)
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)


def test_the_version_is_that_of_the_installed_package():
    assert (
        cli("--version").out.split()
        == ["toolglass", version("toolglass")]
        == ["toolglass", toolglass.__version__]
    )
