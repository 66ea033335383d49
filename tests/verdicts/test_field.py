"""Model-labelled exchanges that follow public bug reports, imported as a user would import them."""

import json

import pytest

from tests.support import wire
from tests.support.running import cli, sql

DEMO = wire.DATA.parents[1] / "proxy/toolglass/experiments/demo.jsonl"
FILES = [wire.DATA / "field.jsonl", wire.DATA / "reports.jsonl"]
CASES = [json.loads(line) for path in FILES for line in path.read_bytes().splitlines()]


def blind(case):
    hidden = {"id", "expect", "note", *({"stack"} & set(case.get("expect", ())))}
    kept = {key: value for key, value in case.items() if key not in hidden}
    return kept | {"case": case["id"], "episode": case.get("episode") or case["id"]}


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("field")
    (folder / "in.jsonl").write_text("".join(json.dumps(blind(case)) + "\n" for case in CASES))
    assert cli("import", folder / "in.jsonl", "--db", folder / "t.db").status == 0
    rows = {row["id"]: row | {"flags": set()} for row in sql(folder / "t.db", "SELECT * FROM v_exchanges")}
    for flag in sql(folder / "t.db", "SELECT * FROM v_flags"):
        rows[flag["exchange_id"]]["flags"].add(flag["flag"])
    return {row["case_id"]: row for row in rows.values()}


@pytest.mark.parametrize("case", [case for case in CASES if "expect" in case], ids=lambda case: case["id"])
def test_each_case_gets_its_party_and_fix(verdicts, case):
    expect, row = case["expect"], verdicts[case["id"]]
    for key in {"outcome", "blame", "stack"} & expect.keys():
        assert row[key] in (expect[key] if isinstance(expect[key], list) else [expect[key]])
    assert set(expect.get("flags", [])) <= row["flags"]
    assert not row["flags"] & (row["flags"] if expect.get("no_flags") else set(expect.get("not_flags", [])))
    fix = row["fix"] or ""
    assert fix or not expect.get("fix")
    assert [text for text in expect.get("fix_has", []) if text not in fix] == []
    assert [text for text in expect.get("fix_lacks", []) if text in fix] == []


@pytest.mark.parametrize("path", [*sorted(wire.DATA.glob("*.jsonl")), DEMO], ids=lambda path: path.stem)
def test_no_verdict_with_a_blame_lacks_a_fix(sqlite_db, path):
    cli("import", path, "--db", sqlite_db)
    blamed = sql(sqlite_db, "SELECT outcome, reason, fix FROM v_exchanges WHERE blame IS NOT NULL")
    assert blamed
    assert [row for row in blamed if not (row["fix"] and row["reason"])] == []
