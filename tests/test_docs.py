import re
import runpy
from pathlib import Path

import pytest

from tests.support import wire
from tests.support.running import cli, record, sql
from toolglass.config import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def test_the_generated_tables_are_current():
    tables = runpy.run_path(str(ROOT / "docs" / "make_tables.py"))
    assert [page for page in tables["PAGES"] if tables["current"](page) != page.read_text()] == [], (
        "run `make docs`"
    )


def test_every_setting_and_every_column_is_documented(sqlite_db):
    serving, views = (ROOT / "docs/serving.md").read_text(), (ROOT / "docs/sql.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}" not in serving] == []
    record(sqlite_db)
    query = "SELECT c.name FROM sqlite_master v, pragma_table_info(v.name) c WHERE v.type = 'view'"
    assert [row["name"] for row in sql(sqlite_db, query) if f"`{row['name']}`" not in views] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_example_queries_run(db):
    cli("import", wire.DATA / "captured.jsonl", "--db", db)
    queries = sorted((ROOT / "dashboards/sql").glob("*.sql"))
    assert queries
    for query in queries:
        assert cli("sql", "--db", db, "--format", "json", "--", query.read_text()).json(), query.name
