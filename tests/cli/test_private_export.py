"""`export` applies the privacy settings to what was stored without them."""

import json
from pathlib import Path

import pytest

from tests.support.running import cli, record, sql
from tests.support.wire import TOOLS, assistant, call, exchange, request, user

SECRET = "sk-proj-4f9Qx2LmZ8vB7nK1tR6yW3cD5hJ0aS9e"


@pytest.mark.parametrize("setting", ["redact = true", "metadata_only = true"])
@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_it_withholds_and_says_so_unless_it_is_whole(sqlite_db, setting, name):
    cut_in_half = user(f"{'x' * 985} {SECRET} {'y' * 3000}")
    leaky = exchange(
        request(cut_in_half), assistant(f"Use {SECRET}", call(arguments=f'{{"host": 7, "key": "{SECRET}"}}'))
    )
    record(sqlite_db, [leaky, exchange()])
    Path("toolglass.toml").write_text(f"[privacy]\n{setting}\n")
    ran = cli("export", "--db", sqlite_db, "--output", name)
    assert SECRET[:12] not in Path(name).read_text()
    said = "secrets in 1 exchange" if "redact" in setting else "the text of 2 exchanges"
    assert f"withheld {said}. --whole" in " ".join(ran.err.split())
    if name.endswith("jsonl"):
        assert cli("import", name, "--db", "copy.db").status == 0
        assert len(sql("copy.db", "SELECT id FROM v_exchanges")) == 2
    ran = cli("export", "--db", sqlite_db, "--output", name, "--whole")
    assert (SECRET in Path(name).read_text(), "withheld" in ran.err) == (True, False)


@pytest.mark.parametrize("setting", ["redact = true", "metadata_only = true"])
def test_gold_is_withheld_too(upstream, sqlite_db, setting):
    gold = {"calls": [{"name": "ping", "arguments": {"host": SECRET}}]}
    case = {"id": "c1", "messages": [user("Ping it.")], "tools": TOOLS, "gold": gold}
    Path("suite.jsonl").write_text(json.dumps(case))
    cli("run", "suite.jsonl", "--upstream", upstream.url, "--model", "m", "--db", sqlite_db)
    Path("toolglass.toml").write_text(f"[privacy]\n{setting}\n")
    assert SECRET in cli("export", "--db", sqlite_db, "--whole").out
    cli("export", "--db", sqlite_db, "--output", "out.jsonl")
    assert SECRET not in Path("out.jsonl").read_text()
    assert cli("import", "out.jsonl", "--db", "copy.db").status == 0
