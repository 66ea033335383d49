"""Runs the docs' commands as written, on a scripted stack and a database with the runs that they name."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from tests.support import wire
from tests.support.models import calling, serving
from tests.support.running import Serve, cli, sql
from tests.support.suites import case, write_lines
from tests.support.unknown_server import recorded, server
from toolglass.config.settings import load_settings

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs").rglob("*.md"))
# The Makefile runs these tests, and Docker needs an engine.
NEEDS_MORE = ("make ", "export ", "TOOLGLASS_UPSTREAM=")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def commands(page):
    return [
        line for block in blocks(page, "sh") for line in block.splitlines() if not line.startswith(NEEDS_MORE)
    ]


LAST_RUN = "SELECT min(started_at) AS at FROM v_exchanges WHERE run = 'stress'"


def first_tool(request):
    tools = request.get("tools")
    return (
        calling(tools[0]["function"]["name"], host="db1")
        if tools and len(request["messages"]) < 3
        else wire.assistant("Done.")
    )


@pytest.fixture
def stand_ins(upstream, postgres):
    """What the reader would have, and what they would put in place of the docs' own examples."""
    upstream.script = serving(dict.fromkeys(("granite", "m"), first_tool))
    write_lines(Path("suite.jsonl"), [case(f"c{n}", f"Is db{n} up?", "db1") for n in range(4)])
    Path("toolglass.toml").write_text(f'upstream = "{upstream.url}"')
    for run in ("nightly", "release", "candidate", "stress"):
        assert cli("run", "suite.jsonl", "--model", "m", "--run", run).status == 0
    episode = sql("toolglass.db", "SELECT name FROM v_episodes WHERE run = 'nightly'")[0]["name"]
    Path("rewards.csv").write_text(f"episode,reward\n{episode},1\n")
    assert cli("label", "rewards.csv", "--run", "nightly").status == 0
    shutil.copy(wire.DATA / "captured.jsonl", "traffic.jsonl")
    return {
        "http://127.0.0.1:11434": upstream.url,
        "URL": upstream.url,
        "MODEL": "granite",
        "CHANNEL": "native",
        "postgresql://toolglass@db/toolglass": postgres.new_database(),
        "8967c31a": "last",
        "7d..1h": f"7d..{sql('toolglass.db', LAST_RUN)[0]['at']}",
    }


def through_serve(words, upstream):
    options = words[2:] if words[0] == "toolglass" else ["--upstream", upstream.url]
    with Serve(Path("toolglass.db").absolute(), Path.cwd(), *options) as serve:
        assert serve.chat().status_code == 200
        if words[0] == "curl":
            words = [word.replace("http://127.0.0.1:8401", serve.admin) for word in words]
            assert b'"decision"' in subprocess.check_output([*words, "--silent", "--fail", "--noproxy", "*"])


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page)], ids=lambda page: str(page.relative_to(ROOT))
)
def test_each_command_runs(page, stand_ins, upstream):
    each, usual = "", upstream.script
    for line in commands(page):
        if line.startswith("each="):
            each = shlex.split(line)[0].removeprefix("each=")
            continue
        line, _, given = line.replace("$each", each).partition(" < ")
        words = [stand_ins.get(word, word) for word in shlex.split(line)]
        if words[0] == "curl" or words[1] == "serve":
            through_serve(words, upstream)
            continue
        upstream.script = usual
        if words[1] == "repro":
            words[2] = recorded(upstream, "toolglass.db", server(lambda *_: "No."), wire.request()).id
        with (ROOT / (given or "README.md")).open() as stdin, mock.patch.object(sys, "stdin", stdin):
            ran = cli(*words[1:])
        verdicts = (0, 1, 3) if words[1] in ("check", "doctor") else (0,)
        assert (words[0], ran.status in verdicts) == ("toolglass", True), f"{line}\n{ran.err}"


@pytest.mark.parametrize(
    "text", [block for page in PAGES for block in blocks(page, "toml")], ids=lambda text: text[:20]
)
def test_each_config_loads(text):
    if text.startswith("# toolglass run --plan"):
        Path("plan.toml").write_text(text.replace(":11434", ":9"))
        ran = cli("run", "--plan", "plan.toml", "--dry-run")
        assert (ran.status, "requests" in ran.out + ran.err) == (0, True), ran.err
    else:
        Path("toolglass.toml").write_text(text)
        settings = load_settings()
        assert settings.model_fields_set


def test_help_imports_nothing_heavy():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "toolglass", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in ran.stderr.splitlines()}
    assert {"toolglass", "typer"} <= imported
    heavy = "aiohttp alembic fastapi httpx numpy pydantic rich scipy sqlalchemy"
    assert not imported & set(heavy.split())
