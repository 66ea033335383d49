"""`wrap`, as a process in a pseudo-terminal."""

import fcntl
import json
import os
import select
import signal
import struct
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import pytest

import toolglass
from tests.support import wire
from tests.support.running import cli, cli_process, eventually, sql
from tests.support.upstream import unused_port
from tests.support.witnessed import CALL, llamacpp

ASK = f"""
import os, urllib.request
def ask(body={wire.as_bytes(wire.request())!r}):
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    try:
        reply = urllib.request.urlopen(url, body)
    except urllib.request.HTTPError as error:
        reply = error
    reply.read()  # to hang up after the headers would be an abort
    return reply.status
"""


class Terminal:
    def __init__(self, upstream, script):
        self._screen, own = os.openpty()
        self._shown = b""
        wrap = [sys.executable, "-m", "toolglass", "wrap", "--upstream", upstream, "--"]
        self.process = subprocess.Popen(
            [*wrap, sys.executable, "-c", ASK + script],
            stdin=own,
            stdout=own,
            stderr=own,
            start_new_session=True,
            preexec_fn=self._take_the_terminal,
        )
        os.close(own)

    @staticmethod
    def _take_the_terminal():
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    @property
    def shown(self):
        with suppress(OSError):
            while select.select([self._screen], [], [], 0)[0] and (data := os.read(self._screen, 4096)):
                self._shown += data
        return " ".join(self._shown.decode().split())

    def wait_for(self, text):
        eventually(lambda: text in self.shown)

    def type(self, keys):
        os.write(self._screen, keys)

    def resize(self, rows, columns):
        fcntl.ioctl(self._screen, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def finish(self):
        """The exit status, once nothing that it started is left."""
        status = self.process.wait(60)
        left = ["pgrep", "--session", str(self.process.pid), "--runstates", "R,S,D"]
        eventually(lambda: not subprocess.run(left, capture_output=True).stdout, 5)
        return status


@pytest.fixture
def in_terminal(upstream):
    started = []

    def start(script, url=upstream.url):
        started.append(Terminal(url, script))
        return started[-1]

    yield start
    for terminal in started:
        with suppress(ProcessLookupError):
            os.killpg(terminal.process.pid, signal.SIGKILL)


def test_input_resizes_and_ctrl_c_belong_to_the_command(in_terminal, upstream):
    upstream.script = lambda peer, _seen: peer.reply(wire.error("m does not support tools"), 400)
    terminal = in_terminal("""
import signal, sys, time
signal.signal(signal.SIGWINCH, lambda *_: print("size", *os.get_terminal_size()))
print("hello", input("name?"))
try:
    print("waiting")
    time.sleep(60)
except KeyboardInterrupt:
    time.sleep(0.3)  # a second signal would end it here
    print("status", ask())
sys.exit(7)
""")
    terminal.wait_for("name?")
    terminal.resize(30, 99)
    terminal.wait_for("size 99 30")
    terminal.type(b"world\n")
    terminal.wait_for("hello world waiting")
    terminal.type(b"\x03")
    assert terminal.finish() == 7
    assert "status 400" in terminal.shown  # the proxy outlived the Ctrl-C
    assert "Blame: stack. Fix:" in terminal.shown
    assert "Traceback" not in terminal.shown
    advised = terminal.shown.rpartition("toolglass ")[2].split()
    assert cli(*advised, "--format", "json").json()["findings"][0]["code"] == "gated"


@pytest.mark.parametrize(
    ("end", "status"), [(lambda one: one.type(b"\x03"), 130), (lambda one: one.process.terminate(), 143)]
)
def test_a_signal_that_ends_the_command_gives_the_shells_status(in_terminal, end, status):
    terminal = in_terminal("import time; print('asked', ask()); time.sleep(60)")
    terminal.wait_for("asked 200")
    end(terminal)
    assert terminal.finish() == status
    assert sql("toolglass.db", "SELECT outcome FROM v_exchanges") == [{"outcome": "valid_call"}]


def test_an_upstream_that_is_down_is_said_before_and_after(in_terminal):
    terminal = in_terminal("print('status', ask())", f"http://127.0.0.1:{unused_port()}")
    assert terminal.finish() == 0
    before, after = terminal.shown.split("status 502")
    assert "is not answering" in before
    assert "Fix:" in after


def test_a_command_that_does_not_exist_starts_nothing(upstream):
    ran = cli("wrap", "--upstream", upstream.url, "--", "no-such-agent", "--help")
    assert (ran.status, "no-such-agent" in ran.err, Path("toolglass.db").exists()) == (127, True, False)


def test_with_no_traffic_it_says_what_to_set_and_leaves_the_output_alone(upstream):
    subprocess.run(["git", "init", "--quiet"], check=True)
    script = "import json, os; print(json.dumps(dict(os.environ)))"
    ran = cli_process("wrap", "--upstream", upstream.url, "--model", "m", "--", sys.executable, "-c", script)
    given = json.loads(ran.out)
    assert given["OPENAI_BASE_URL"] == given["ANTHROPIC_BASE_URL"] + "/v1" == given["OLLAMA_HOST"] + "/v1"
    assert given["OPENAI_MODEL"] == "m"
    assert "no request to a model came through" in ran.err
    assert "OPENAI_BASE_URL" in ran.err
    assert "add `toolglass.db*` to .gitignore" in ran.err


def test_from_python_it_reports_only_its_own_run(upstream):
    command = [sys.executable, "-c", ASK + "ask()"]
    first, second = (toolglass.wrap(command, upstream.url, run=run) for run in "ab")
    assert (first.runs, second.runs, second.status) == (["a"], ["b"], 0)
    assert [group.turns for group in second.report.groups] == [1]


def test_it_says_what_it_waits_for_and_ctrl_c_skips_only_that(in_terminal, upstream):
    broken_off = []

    def chat(peer, seen):
        if "n_probs" not in seen.json():
            return peer.stream(wire.stream(CALL))
        return broken_off.append(peer.wait_for_hang_up())

    upstream.script = llamacpp(chat)
    streamed = wire.as_bytes(wire.request(stream=True))
    terminal = in_terminal(f"ask({streamed!r})")
    terminal.wait_for("finishing the evidence on 1 exchange. Ctrl-C skips that.")
    terminal.type(b"\x03")
    assert terminal.finish() == 0
    assert "Tool calling works" in terminal.shown
    assert eventually(lambda: broken_off) == [True]
