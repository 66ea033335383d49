"""A plug-in that pip installs outside the source tree. Each command is a process, as plug-ins load once."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import httpx
import pytest

from tests.support import wire
from tests.support.auto import calls_in
from tests.support.models import calling
from tests.support.running import Serve, cli, cli_process, eventually, sql
from tests.support.stack import tagged, tokens
from tests.support.suites import write_lines

EXAMPLE = Path(__file__).parent / "example"
WRITTEN = "Checking. @@call\nping host=db1\n@@end"


@pytest.fixture(scope="module")
def site_packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(EXAMPLE, folder / "source")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-build-isolation"]
    subprocess.run([*install, "--target", folder / "site", source], check=True, capture_output=True)
    return folder / "site"


@pytest.fixture
def installed(site_packages, tmp_path, monkeypatch):
    """The plug-in's module, in a copy of the installation that a test may edit."""
    site = shutil.copytree(site_packages, tmp_path / "site", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
    return site / "toolglass_acme.py"


def edit(module, old, new):
    assert old in module.read_text()
    module.write_text(module.read_text().replace(old, new))


def imported(db, reply, status=200, **fields):
    body = reply if status != 200 else wire.completion(reply)
    record = {"path": wire.CHAT, "request": wire.request(), "status": status, "response_body": body, **fields}
    ran = cli_process("import", write_lines(Path("one.jsonl"), [record]), "--db", db)
    assert ran.status == 0, ran.err
    return sql(db, "SELECT * FROM v_exchanges ORDER BY started_at")[-1], ran.err


def test_it_is_listed(installed):
    assert cli_process("plugins", "--format", "json").json() == [
        {
            "name": "acme",
            "version": "1.2.0",
            "stacks": ["acme-serve"],
            "dialects": ["acme"],
            "flags": ["placeholder_argument"],
            "harnesses": ["acme-agent"],
        }
    ]


def test_its_harness_is_recognised_and_pointed(installed, sqlite_db, upstream, tmp_path):
    headers = {"User-Agent": "acme-agent/1", "X-Acme-Session": "s1"}
    row, _ = imported(sqlite_db, calling("ping", host="db1"), request_headers=headers)
    assert (row["harness"], row["session"], row["purpose"]) == ("acme-agent", "s1", "main")
    (tmp_path / "acme").symlink_to(shutil.which("echo"))
    ran = cli_process("wrap", "--upstream", upstream.url, "--", tmp_path / "acme", "go")
    assert re.fullmatch(r"go --endpoint http://127.0.0.1:\d+/v1\n", ran.out)


def test_its_dialect_is_judged_in_serve_and_restored_by_rescue(installed, upstream, db, tmp_path):
    upstream.script = lambda peer, seen: peer.say(seen, wire.assistant(WRITTEN))
    with Serve(db, tmp_path, "--upstream", upstream.url, "--workers", 2) as serve:
        assert "acme==1.2.0" in serve.output
        native = serve.chat()
        assert native.json()["choices"][0]["message"]["content"] == WRITTEN
        row = serve.row(native)
        assert (row["outcome"], row["dialect"], row["plugins"]) == ("text_call", "acme", "acme==1.2.0")
        for _ in range(8):  # on connections of their own, which either worker may take
            rescued = httpx.post(
                f"{serve.url}/channel/rescue{wire.CHAT}", json=wire.request(), trust_env=False
            )
            [call] = rescued.json()["choices"][0]["message"]["tool_calls"]
            assert call["function"] == {"name": "ping", "arguments": '{"host":"db1"}'}
        streamed = serve.chat(wire.request(stream=True), "/channel/rescue")
        assert "@@" not in streamed.text
        assert '"name":"ping"' in streamed.text
        found = serve.client.get(f"{serve.admin}/api/exchanges", params={"flag": "placeholder_argument"})
        assert (found.status_code, found.json()["items"]) == (200, [])


def test_a_call_that_its_reader_refuses_is_the_models(installed, sqlite_db):
    row, _ = imported(sqlite_db, wire.assistant("@@call ping db1 @@end"))
    assert (row["outcome"], row["blame"]) == ("malformed_call", "model")
    assert "an argument has no name" in row["reason"]


@pytest.mark.parametrize(
    ("version", "parser"), [("1.9.3", "legacy"), ("2.0", "acme"), ("2.10.1-rc1", "acme")]
)
def test_its_stack_names_the_parser_for_each_version(installed, sqlite_db, version, parser):
    row, _ = imported(sqlite_db, wire.assistant(WRITTEN), response_headers={"X-Acme-Version": version})
    assert (row["stack"], row["stack_version"], row["blame"]) == ("acme-serve", version, "stack")
    assert f"`--parser {parser}`" in row["fix"]


def test_its_stacks_errors_are_known(installed, sqlite_db):
    row, _ = imported(sqlite_db, wire.error("tool mode is off"), 400)
    assert (row["outcome"], row["stack"], row["blame"]) == ("gated", "acme-serve", "stack")
    assert row["fix"].startswith("Start it with `--tools`.")


def test_one_record_and_one_check_make_a_flag_everywhere(installed, sqlite_db, monkeypatch):
    row, _ = imported(sqlite_db, calling("ping", host="TODO"))
    assert (row["outcome"], row["blame"]) == ("valid_call", "model")
    assert row["reason"] == "A call has a placeholder for a value: `host` of ping is TODO."
    assert sql(sqlite_db, "SELECT decision FROM v_guard") == [{"decision": "review"}]
    [finding] = cli_process("report", "--db", sqlite_db, "--format", "json").json()["findings"]
    assert finding["message"] == "m: a call had a placeholder for a value in the only request."
    assert finding["evidence"] == "`host` of ping is TODO."
    assert finding["fix"] == "Tell the model to ask for the values that it lacks."
    [group] = csv.DictReader(cli_process("report", "--db", sqlite_db, "--format", "csv").out.splitlines())
    assert group["placeholder_argument"] == "1"

    # This process has no plug-in. It still reads what one stored, and says what judging again would lose.
    [finding] = cli("report", "--db", sqlite_db, "--format", "json").json()["findings"]
    assert (finding["code"], finding["blame"]) == ("placeholder_argument", "model")
    assert "plug-in acme" in cli("db", "reclassify", "--db", sqlite_db).err
    assert sql(sqlite_db, "SELECT blame, plugins FROM v_exchanges") == [{"blame": None, "plugins": None}]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("import toolglass\n", "import no_such_module\n", "No module named 'no_such_module'"),
        ("PARTS = [DIALECT,", "PARTS = [read_calls,", "no Stack, Dialect, Flag or Harness"),
        ('Dialect("acme"', 'Dialect("hermes"', "a dialect 'hermes' already"),
        ('name="placeholder_argument"', 'name="prose"', "a flag 'prose' already"),
        ('name="placeholder_argument"', 'name="a,b"', "needs a name of"),
        ('"tool mode is off"', '"tool (mode"', "missing )"),
        ('"--parser {}"', '"--parser {name}"', "`parser_flags` of the stack 'acme-serve' needs one `{}`"),
        ('toolglass.Parser("legacy")', '"legacy"', "needs a Parser"),
        ('advice="review"', 'advice="halt"', "cannot have 'halt' as its `advice`"),
        ('advice="review"', 'severity="high"', "cannot have 'high' as its `severity`"),
        ("{share}", "{count}", "as its `finding`"),
    ],
)
def test_a_broken_one_is_named_and_can_be_skipped(installed, upstream, monkeypatch, old, new, said):
    edit(installed, old, new)
    assert cli_process("serve", "--upstream", upstream.url).fails_with("acme==1.2.0", said, "toolglass-acme")
    monkeypatch.setenv("TOOLGLASS_SKIP_PLUGINS", "acme")
    assert cli_process("plugins", "--format", "json").json() == []


def test_a_check_that_raises_is_unchecked_and_costs_no_verdict(installed, sqlite_db):
    edit(installed, "for call in facts.calls:", "for call in facts.nothing:")
    row, said = imported(sqlite_db, calling("ping", host="db1"))
    assert (row["outcome"], row["blame"], row["unchecked"]) == ("valid_call", None, "placeholder_argument")
    assert "placeholder_argument of the plug-in acme==1.2.0 raised AttributeError" in said


def test_a_reader_that_raises_costs_the_harness_nothing(installed, upstream, sqlite_db, tmp_path):
    edit(installed, "text.strip()", "text.nothing()")
    upstream.script = lambda peer, seen: peer.say(seen, wire.assistant(WRITTEN))
    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url, "--channel", "rescue") as serve:
        whole, streamed = serve.chat(), serve.chat(wire.request(stream=True))
        assert whole.json()["choices"][0]["message"]["content"] == WRITTEN
        events = [json.loads(line[6:]) for line in streamed.text.splitlines() if line.startswith("data: {")]
        assert "".join(event["choices"][0]["delta"].get("content", "") for event in events) == WRITTEN
        row = serve.row(whole)
        assert row["blame"] is None
        assert "the dialect acme of the plug-in acme==1.2.0 raised AttributeError" in row["reason"]


def test_a_restarted_recorder_does_not_judge_with_another_version(installed, upstream, sqlite_db, tmp_path):
    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url) as serve:
        edit(next(installed.parent.glob("*.dist-info/METADATA")), "Version: 1.2.0", "Version: 1.3.0")
        os.kill(serve.recorder_pid, signal.SIGKILL)
        eventually(lambda: "acme==1.2.0 has been changed or removed" in serve.output)
        assert serve.chat().status_code == 200
        assert serve.health() == 503


def test_one_that_a_script_put_on_its_path_reaches_the_proxys_processes(site_packages, upstream):
    upstream.script = lambda peer, seen: peer.say(seen, wire.assistant(WRITTEN))
    script = f"""
import sys, httpx, toolglass
sys.path.append({str(site_packages)!r})
with toolglass.serve({upstream.url!r}, channel="rescue") as proxy:
    reply = httpx.post(proxy.base_url + "/chat/completions", json={wire.request()!r}, trust_env=False)
print(reply.json()["choices"][0]["finish_reason"], proxy.show("last").row["dialect"])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "tool_calls acme\n"


def test_what_it_prints_reaches_no_program(installed, upstream, monkeypatch):
    edit(installed, "import toolglass\n", "import toolglass\nprint('loading')\n")
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    script = f"import toolglass\nwith toolglass.serve({upstream.url!r}) as proxy: print(proxy.is_running)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60) == "True\n"
    assert cli_process("plugins", "--format", "json").json()[0]["name"] == "acme"


def test_the_guide_shows_this_example():
    guide = (Path(__file__).parents[2] / "docs/guides/plugins.md").read_text()
    example = "".join(path.read_text() for path in EXAMPLE.glob("*.*"))
    blocks = re.findall(r"^```(?:python|ini)\n(.*?)^```", guide, re.S | re.M)
    assert len(blocks) == 7
    assert [block for block in blocks if block not in example] == []


ROUNDED = wire.assistant(None, wire.call(arguments='{"host": "db1", "tries": 9007199254740992}'))
SAID = tagged("ping", host="db1", tries=9007199254740993)


def acme(peer, seen, product="acme"):
    """An Acme Serve whose parser rounds an integer."""
    if seen.target == "/about":
        return peer.reply({"product": product, "version": "2.1"})
    if seen.target == "/render":
        return peer.reply({"prompt": json.dumps(seen.json())})
    if seen.target != wire.CHAT:
        return peer.reply(b"no such page", 404)
    added = {"acme_tokens": tokens(SAID)} if seen.json().get("echo_tokens") else {}
    if seen.json().get("stream"):
        return peer.stream([b"data: %s\n\n" % wire.as_bytes({"choices": [], **added}), *wire.stream(ROUNDED)])
    return peer.reply(wire.completion(ROUNDED, usage=(900, len(tokens(SAID)))) | added)


def through_acme(db, folder, upstream, script, *asked):
    """The replies to requests, each given as its channel and its fields, and their rows."""
    upstream.script = script
    with Serve(db, folder, "--upstream", upstream.url, "--witness") as serve:
        replies = [
            httpx.post(
                f"{serve.url}/channel/{channel}{wire.CHAT}", json=wire.request(**fields), trust_env=False
            )
            for channel, fields in asked
        ]
        assert serve.stop() == 0
    return replies, sql(db, "SELECT * FROM v_exchanges ORDER BY started_at")


def test_its_stack_has_a_witness_and_auto_repairs_by_it(installed, sqlite_db, tmp_path, upstream):
    asked = [(channel, {"stream": streamed}) for channel in ("native", "auto") for streamed in (False, True)]
    replies, rows = through_acme(
        sqlite_db, tmp_path, upstream, acme, *asked, ("native", {"echo_tokens": True})
    )
    assert [calls_in(reply)[0][1]["tries"] % 10 for reply in replies] == [2, 2, 3, 3, 2]
    assert ["acme_tokens" in reply.text for reply in replies] == [False] * 4 + [True]
    assert {(row["stack"], row["blame"], row["basis"], row["said"]) for row in rows} == {
        ("acme-serve", "stack", "witness", SAID)
    }
    assert "/render" in [seen.target for seen in upstream.requests]


def test_nothing_is_added_for_a_server_that_only_shares_its_version_endpoint(
    installed, sqlite_db, tmp_path, upstream
):
    through_acme(sqlite_db, tmp_path, upstream, partial(acme, product="other"), *[("auto", {})] * 2)
    assert [seen.json() for seen in upstream.requests if seen.body] == [wire.request()] * 2


@pytest.mark.parametrize(
    ("old", "new", "basis"),
    [
        ('event.pop("acme_tokens", [])', 'event.pop("acme_tokens")[:3] + [1 / 0]', "wire"),
        ('event.pop("acme_tokens", [])', 'event.pop("acme_tokens")[:3]', "wire"),
        ('event.pop("acme_tokens", [])', '"".join(event.pop("acme_tokens"))', "wire"),
        ('answer["prompt"]', 'answer["no such key"]', "witness"),
        ('"/render", body', '"/render", body["no such key"]', "witness"),
    ],
    ids=["take raises", "too few tokens", "no list", "read raises", "render raises"],
)
def test_a_faulty_witness_costs_no_turn_and_proves_nothing(
    installed, sqlite_db, tmp_path, upstream, old, new, basis
):
    edit(installed, old, new)
    [reply], [row] = through_acme(sqlite_db, tmp_path, upstream, acme, ("native", {}))
    assert (reply.json()["choices"][0]["message"], "acme_tokens" in reply.text) == (ROUNDED, False)
    assert (row["basis"], row["said"]) == (basis, SAID if basis == "witness" else None)
    assert row["stack"] == "acme-serve"


def test_a_tap_may_give_the_text_in_one_piece(installed, sqlite_db, tmp_path, upstream):
    edit(installed, 'event.pop("acme_tokens", [])', '["".join(event.pop("acme_tokens"))]')
    edit(installed, "take_tokens)}", "take_tokens, by_token=False)}")
    _, [row] = through_acme(sqlite_db, tmp_path, upstream, acme, ("native", {}))
    assert (row["blame"], row["said"]) == ("stack", SAID)
