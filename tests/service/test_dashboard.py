import os
import pty
import re
import signal
import subprocess
import sys

import httpx
import pytest

from tests.support import wire
from tests.support.running import cli, eventually, record


@pytest.mark.parametrize("command", [["serve", "--no-relay", "--admin-port", "0"], ["demo"]])
def test_the_dashboard_is_served_with_no_relay(command):
    record("toolglass.db", [wire.recorded("ollama-gate")])
    ours, terminal = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "toolglass", *command], stdin=terminal, stdout=terminal
    ) as process:
        os.close(terminal)
        shown = b""
        while b"Ctrl-C stops" not in shown:
            shown += os.read(ours, 4096)
        address = re.search(r"Dashboard of .*: (\S+)", shown.decode())[1]
        assert eventually(lambda: "the server refused" in httpx.get(address, trust_env=False).text)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    os.close(ours)


def test_no_relay_never_creates_a_database():
    assert cli("serve", "--no-relay").fails_with("does not exist")


def test_the_dashboards_process_is_started_when_needed_and_again_if_it_dies(proxy):
    def dashboards():
        command = ["pgrep", "-P", str(proxy.process.pid), "-f", "service.dashboard"]
        return subprocess.run(command, capture_output=True).stdout.split()

    assert (proxy.health(), dashboards()) == (200, [])
    assert proxy.health("/api/status") == 200
    os.kill(int(dashboards()[0]), signal.SIGKILL)
    assert proxy.chat().status_code == 200
    assert eventually(lambda: proxy.health("/api/status") == 200)
