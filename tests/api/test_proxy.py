"""`toolglass.serve`, and the pytest fixture on top of it."""

import asyncio
import socket
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import openai
import pytest

import toolglass
from tests.support import wire
from tests.support.running import eventually, sql


def ask(proxy, **fields):
    return httpx.post(
        f"{proxy.base_url}/chat/completions", json=wire.request(**fields), timeout=60, trust_env=False
    )


def is_listening(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(url.rpartition(":")[2]))) == 0


def test_each_reply_is_in_the_report_at_once_and_nothing_is_printed(upstream, db, capfd):
    upstream.script = lambda peer, seen: peer.say(seen, wire.assistant(None, wire.call()))
    with toolglass.serve(upstream.url, db=db, version_lookup=False) as proxy:
        for number in range(1, 5):
            assert ask(proxy, stream=number > 2).status_code == 200
            assert proxy.report().groups[0].outcomes == {"valid_call": number}
        assert httpx.get(f"{proxy.admin_url}/healthz", trust_env=False).status_code == 200
    assert not proxy.is_running
    assert not is_listening(proxy.url)
    assert (
        proxy.report().groups[0].attempts == toolglass.open(db).report(by=["model"]).groups[0].attempts == 4
    )
    assert capfd.readouterr() == ("", "")


async def test_it_works_where_an_event_loop_is_running(upstream):
    with toolglass.serve(upstream.url, privacy={"metadata_only": True}) as proxy:
        async with openai.AsyncOpenAI(base_url=proxy.base_url, api_key="x") as client:
            await asyncio.gather(*(client.chat.completions.create(**wire.request()) for _ in range(3)))
        assert list(proxy.sql("SELECT DISTINCT outcome, body_state FROM v_exchanges")) == [
            {"outcome": "valid_call", "body_state": "none"}
        ]


def test_it_keeps_its_database_when_the_working_directory_changes(upstream, tmp_path, monkeypatch):
    with toolglass.serve(upstream.url, db="here.db") as proxy:
        (tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir("elsewhere")
        assert proxy.show(ask(proxy).headers["x-toolglass-id"]).row["outcome"] == "valid_call"


def test_stopping_cuts_off_a_reply_that_never_ends_and_records_it(upstream):
    upstream.script = lambda peer, seen: peer.wait_for_hang_up()
    with toolglass.serve(upstream.url, version_lookup=False) as proxy:
        waiting = threading.Thread(target=pytest.raises, args=[httpx.HTTPError, ask, proxy])
        waiting.start()
        eventually(lambda: upstream.requests)
    waiting.join()
    assert proxy.sql("SELECT outcome FROM v_exchanges").rows == [("transport_error",)]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"upstream": None}, "no upstream is set: give `upstream`"),
        ({"channel": "txt"}, "no channel 'txt'"),
        ({"prot": 1}, "`prot`: there is no such setting"),
        ({"db": "."}, "is not a file"),
    ],
)
def test_what_cannot_start_raises(upstream, given, said):
    with pytest.raises(toolglass.ToolglassError, match=said):
        toolglass.serve(**{"upstream": upstream.url, **given})


def test_a_port_in_use_raises(upstream):
    with pytest.raises(toolglass.ToolglassError, match="already in use; choose another with `port`"):
        toolglass.serve(upstream.url, port=upstream.server_address[1])


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
def test_a_script_that_never_stops_it_leaves_nothing_running_or_unstored(upstream, ending):
    script = f"""
import os, httpx, toolglass
proxy = toolglass.serve({upstream.url!r})
httpx.post(proxy.base_url + "/chat/completions", json={wire.request()!r}, trust_env=False)
print(proxy.url, flush=True)
{ending}
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert ran.stderr == ""
    eventually(lambda: not is_listening(ran.stdout.strip()))
    eventually(lambda: not list(Path("toolglass.db.spool").iterdir()))
    assert sql("toolglass.db", "SELECT outcome FROM v_exchanges") == [{"outcome": "valid_call"}]


def test_the_fixture_gives_each_test_a_proxy_of_its_own(upstream):
    Path("test_agent.py").write_text(f"""
import httpx, pytest

def ask(proxy):
    httpx.post(proxy.base_url + "/chat/completions", json={wire.request()!r}, trust_env=False)
    [group] = proxy.report().groups
    return group.key["channel"], group.attempts

def test_plain(toolglass):
    assert ask(toolglass) == ("native", 1)

@pytest.mark.toolglass(channel="rescue")
def test_marked(toolglass):
    assert ask(toolglass) == ("rescue", 1)
""")
    command = [sys.executable, "-m", "pytest", "--strict-markers", f"--toolglass-upstream={upstream.url}"]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert "2 passed" in ran.stdout, ran.stdout
    assert not Path("toolglass.db").exists()
