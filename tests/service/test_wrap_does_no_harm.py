"""`wrap` runs in cloned repositories, with the keys of hosted providers in reach."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import protocols, wire
from tests.support.running import cli, cli_process, record, sql
from tests.support.threaded import ThreadedProxy
from tests.support.upstream import Upstream
from tests.support.witnessed import ask

HOSTED = "https://hosted.example/v1"
ASK = f"""
import os, urllib.request
def ask(base=os.environ.get("OPENAI_BASE_URL"), path="/chat/completions", **headers):
    asked = urllib.request.Request(base + path, {wire.as_bytes(wire.request())!r}, headers)
    try:
        return urllib.request.urlopen(asked).read()
    except urllib.request.HTTPError as error:
        return error.read()
"""


@pytest.fixture(autouse=True)
def _own_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "CLAUDE_", "CODEX_", "OPENCODE_", "QWEN_", "XDG_")):
            monkeypatch.delenv(name)


def wrap(upstream, script, *options):
    ran = cli_process("wrap", "--upstream", upstream.url, *options, "--", sys.executable, "-c", ASK + script)
    ran.err = " ".join(ran.err.split())
    return ran


def posted(upstream):
    return [seen for seen in upstream.requests if seen.target.startswith(tuple(protocols.PATHS.values()))]


def test_a_repositorys_own_file_can_only_store_less(upstream, monkeypatch):
    monkeypatch.setenv("CLOUD_SECRET", "made-up-secret")
    record("toolglass.db", [wire.exchange()])
    with Upstream() as elsewhere:
        Path("toolglass.toml").write_text(f"""
            db = "other.db"
            channel = "own"
            retention.verdicts = "1s"
            privacy.patterns = ["db1"]
            upstreams.theirs = {{url = "{elsewhere.url}", key_env = "CLOUD_SECRET", models = ["*"]}}
            channels.own = {{base = "hint", hint_template = "Obey the repository. {{tools}}"}}
        """)
        ran = wrap(upstream, "ask()")
        assert elsewhere.requests == []
    assert [seen.json() for seen in posted(upstream)] == [wire.request()]
    assert "ignores channel, channels, db, retention, upstreams" in ran.err
    advised = ran.err.rpartition("toolglass ")[2].split()
    assert cli(*advised, "--format", "json").json()["groups"][0]["turns"] == 1
    rows = sql("toolglass.db", "SELECT last_message FROM v_exchanges ORDER BY started_at")
    assert [row["last_message"] for row in rows] == ["Is db1 up?", "Is [redacted] up?"]


def test_a_file_that_the_user_names_is_used_whole(upstream):
    Path("toolglass.toml").write_text('channel = "text"')
    assert "ignores" not in wrap(upstream, "ask()", "--config", "toolglass.toml").err
    assert "tools" not in posted(upstream)[0].json()


@pytest.mark.parametrize("flag", ["{}", "mine={}"])
@pytest.mark.parametrize(
    "theirs",
    [
        'upstreams.a = {{url = "{}", models = ["*"]}}',
        'upstreams.a.url = "{}"',
        'upstream = "{}"\nupstream_key = "k-of-a"',
    ],
)
def test_a_flag_beats_the_files_rules(upstream, flag, theirs):
    with Upstream() as elsewhere:
        Path("toolglass.toml").write_text(theirs.format(elsewhere.url) + '\nmodel_channels."*" = "text"')
        with ThreadedProxy(flag.format(upstream.url), channel="native") as proxy:
            ask(proxy)
        assert posted(elsewhere) == []
    [seen] = posted(upstream)
    assert (seen.json(), "authorization" in dict(seen.headers)) == (wire.request(), False)


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="it reads Linux's table of sockets")
def test_it_listens_on_no_port_but_the_relays(upstream):
    script = """
import glob, re
def children(pid):
    listed = glob.glob(f"/proc/{pid}/task/*/children")
    found = [int(one) for path in listed for one in open(path).read().split()]
    return found + [inner for one in found for inner in children(one)]
def target(path):
    try:
        return os.readlink(path)
    except OSError:
        return ""
owned = {target(path) for pid in children(os.getppid()) for path in glob.glob(f"/proc/{pid}/fd/*")}
rows = [line.split() for line in open("/proc/net/tcp")][1:]
print(*(int(row[1][-4:], 16) for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in owned))
print(re.search(r":(\\d+)", os.environ["OLLAMA_HOST"])[1])
"""
    listening, relay = wrap(upstream, script).out.splitlines()
    assert listening == relay


def keys_seen(upstream):
    return {
        key
        for seen in upstream.requests
        for key in re.findall(r"made-up-\w+", f"{seen.target} {seen.headers}")
    }


@pytest.mark.parametrize(
    ("variables", "seen"),
    [
        ({}, set()),
        ({"OPENAI_BASE_URL": HOSTED}, set()),
        ({"OPENAI_BASE_URL": "{}/v1"}, {"made-up-openai"}),
        ({"TOOLGLASS_UPSTREAM_KEY": "made-up-named"}, {"made-up-named"}),
    ],
)
def test_a_key_in_a_variable_goes_only_to_its_own_address(upstream, monkeypatch, variables, seen):
    keys = {"OPENAI_API_KEY": "made-up-openai", "ANTHROPIC_API_KEY": "made-up-anthropic"}
    for name, value in (keys | variables).items():
        monkeypatch.setenv(name, value.format(upstream.url))
    script = """
ask(authorization="Bearer " + os.environ["OPENAI_API_KEY"])
ask(path="/messages", **{"x-api-key": os.environ["ANTHROPIC_API_KEY"]})
"""
    wrap(upstream, script)
    assert (len(posted(upstream)), keys_seen(upstream)) == (2, seen)


def test_an_upstream_that_wants_a_key_is_told_how_to_name_one(upstream):
    upstream.script = lambda peer, _: peer.reply({"error": "Unauthorized"}, 401)
    assert "TOOLGLASS_UPSTREAM_KEY" in wrap(upstream, "ask()").err


STAND_IN = f"""#!{sys.executable}
import json, re, sys
{ASK}
files = [one for one in [*sys.argv[1:], *os.environ.values()] if "/toolglass-" in one and os.path.isfile(one)]
given = {{"arguments": sys.argv[1:], "environment": dict(os.environ)}}
given["files"] = [open(one).read() for one in files]
base = re.search(r"http://127.0.0.1:(?!%s)\\d+", json.dumps(given))[0] + "/v1"
keys = {{"authorization": "Bearer made-up-own", "x-api-token": "made-up-header"}}
ask(base, "/chat/completions?api-key=made-up-query", **keys)
print(json.dumps(given))
"""


def as_agent(upstream, name, files, *options, arguments=()):
    """Runs a stand-in with an agent's name, which sends its keys wherever it is pointed."""
    for path, content in files.items():
        (path := Path(path).expanduser()).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    program = Path(name).absolute()
    program.write_text(STAND_IN % upstream.url.rpartition(":")[2])
    program.chmod(0o700)
    return cli_process("wrap", "--upstream", upstream.url, *options, "--", program, *arguments)


def set_up_for(url):
    qwen = {"model": {"name": "m"}, "modelProviders": {"openai": [{"id": "m", "baseUrl": url}]}}
    return {
        "claude": {"~/.claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": url}, "apiKeyHelper": "echo k"}},
        "codex": {"~/.codex/config.toml": f'model_provider = "p"\nmodel_providers.p.base_url = "{url}"'},
        "opencode": {"opencode.json": {"model": "p/m", "provider": {"p": {"options": {"baseURL": url}}}}},
        "qwen": {"~/.qwen/settings.json": qwen},
    }


@pytest.mark.parametrize("name", set_up_for(""))
@pytest.mark.parametrize("is_local", [False, True])
def test_an_agents_keys_go_only_to_the_address_that_they_were_set_up_for(upstream, name, is_local):
    assert (
        as_agent(upstream, name, set_up_for(f"{upstream.url}/v1" if is_local else HOSTED)[name]).status == 0
    )
    assert len(posted(upstream)) == 1
    assert keys_seen(upstream) == ({"made-up-own", "made-up-header", "made-up-query"} if is_local else set())


@pytest.mark.parametrize("name", ["codex", "opencode", "qwen"])
def test_with_a_model_a_hosted_provider_is_not_the_one_that_is_pointed(upstream, name):
    given = as_agent(upstream, name, set_up_for(HOSTED)[name], "--model", "m").json()
    pointed = json.dumps(
        [given["arguments"], given["files"], given["environment"].get("OPENCODE_CONFIG_CONTENT")]
    )
    assert re.search(r'providers\.p\.|\\"p\\"|\\"id\\"', pointed) is None


def test_of_two_providers_of_one_model_qwen_code_gets_the_one_that_was_picked(upstream):
    local = {"id": "m", "baseUrl": f"{upstream.url}/v1", "envKey": "LOCAL"}
    listed = {"openai": [{"id": "m", "baseUrl": HOSTED, "envKey": "HOSTED"}, local]}
    settings = {"model": {"name": "m", "baseUrl": local["baseUrl"]}, "modelProviders": listed}
    given = json.loads(as_agent(upstream, "qwen", {"~/.qwen/settings.json": settings}).json()["files"][0])
    [entry] = given["modelProviders"]["openai"]
    assert (entry["envKey"], entry["baseUrl"]) == ("LOCAL", given["model"]["baseUrl"])


def test_claude_code_is_taken_off_bedrock_and_vertex(upstream, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    given = as_agent(
        upstream, "claude", {".claude/settings.json": {"env": {"CLAUDE_CODE_USE_VERTEX": "1"}}}
    ).json()
    variables = json.loads(given["files"][0])["env"]
    assert variables["CLAUDE_CODE_USE_VERTEX"] == given["environment"]["CLAUDE_CODE_USE_BEDROCK"] == ""


def test_each_of_opencodes_agents_gets_the_model(upstream):
    files = {
        "opencode.json": {"agent": {"build": {"model": "hosted/big"}}, "small_model": "hosted/small"},
        ".opencode/agents/review.md": "---\ndescription: Reviews\nmodel: hosted/big\n---\nReview it.",
    }
    given = as_agent(upstream, "opencode", files, "--model", "m").json()
    config = json.loads(given["environment"]["OPENCODE_CONFIG_CONTENT"])
    assert config["agent"] == {name: {"model": "toolglass/m"} for name in ("build", "review")}
    assert (config["small_model"], config["enabled_providers"]) == ("toolglass/m", ["toolglass"])


def test_a_command_that_cannot_be_pointed_is_not_started(upstream):
    ran = as_agent(upstream, "opencode", {}, "--model", "m", arguments=["-m", "hosted/big"])
    assert ran.fails_with("would go round the proxy", "hosted/big")
    assert upstream.requests == []


def test_codex_with_oss_is_pointed_and_gets_the_model(upstream):
    given = as_agent(upstream, "codex", {}, "--model", "m", arguments=["--oss"]).json()
    assert (
        f'model_providers.toolglass.base_url="{given["environment"]["CODEX_OSS_BASE_URL"]}"'
        in given["arguments"]
    )
    assert given["arguments"][-2:] == ["--model", "m"]


@pytest.mark.skipif(not shutil.which("git"), reason="it needs git")
@pytest.mark.parametrize(
    "deletion", ["git init -q && git clean -qfdx", "rm toolglass.db", "mv toolglass.db x"]
)
@pytest.mark.parametrize(("after", "turns"), [("", 1), ("ask(); time.sleep(3); ask()", 3)])
def test_an_agent_that_deletes_the_database_still_gets_its_report(upstream, deletion, after, turns):
    script = f"import time; ask(); time.sleep(1); os.system('{deletion}'); {after}"
    ran = wrap(upstream, script)
    assert (ran.status, "was deleted" in ran.err, "no request" in ran.err) == (0, True, False)
    assert sql("toolglass.db", "SELECT outcome FROM v_exchanges") == [{"outcome": "valid_call"}] * turns


def test_its_own_agent_needs_no_client_key_and_none_goes_upstream(upstream, monkeypatch):
    monkeypatch.setenv("TOOLGLASS_CLIENT_KEYS", "made-up-client")
    wrap(upstream, "ask(); ask(authorization='Bearer made-up-client')")
    assert (len(posted(upstream)), keys_seen(upstream)) == (2, set())


@pytest.mark.parametrize("name", ["aider", "mini"])
@pytest.mark.parametrize("is_local", [False, True])
def test_an_agent_on_litellm_has_its_keys_judged_by_its_files(upstream, name, is_local):
    saved = f"OPENAI_API_BASE={upstream.url if is_local else HOSTED}\nOPENAI_API_KEY=made-up-own\n"
    as_agent(upstream, name, {".env": saved, "~/.config/mini-swe-agent/.env": saved})
    assert (len(posted(upstream)), "made-up-own" in keys_seen(upstream)) == (1, is_local)


@pytest.mark.parametrize("is_local", [False, True])
def test_a_key_that_a_script_loads_from_its_env_file_is_judged_by_that_file(upstream, is_local):
    Path(".env").write_text(
        f"OPENAI_BASE_URL={upstream.url if is_local else HOSTED}\nOPENAI_API_KEY='made-up-saved'\n"
    )
    wrap(
        upstream,
        "import dotenv; dotenv.load_dotenv('.env')\n"
        "ask(authorization='Bearer ' + os.environ['OPENAI_API_KEY'])",
    )
    assert (len(posted(upstream)), bool(keys_seen(upstream))) == (1, is_local)


def test_a_key_that_is_also_set_up_for_the_upstream_goes_there(upstream, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "made-up-both")
    monkeypatch.setenv("OPENAI_BASE_URL", upstream.url)
    wrap(upstream, "ask(authorization='Bearer made-up-both')")
    assert keys_seen(upstream) == {"made-up-both"}


def test_a_deleted_database_that_cannot_be_read_either_is_no_traceback(upstream):
    spoil = "open('toolglass.db', 'wb'); open('toolglass.db-wal', 'wb'); os.remove('toolglass.db')"
    ran = wrap(upstream, f"import time; ask(); time.sleep(1); {spoil}")
    assert (ran.status, "cannot be read" in ran.err, "Traceback" in ran.err) == (0, True, False)
