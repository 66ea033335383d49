"""Runs a command in this process's place at the terminal."""

import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import FrameType

_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (signal.SIGTERM, signal.SIGHUP)


def _has_the_terminal() -> bool:
    with suppress(OSError), open("/dev/tty", "rb") as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def run_in_foreground(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Gives the command's exit status, as a shell would.

    The command shares this process's group, so the terminal sends it Ctrl-C, Ctrl-Z and resizes by itself.
    """
    child: subprocess.Popen[bytes] | None = None

    def on_signal(number: int, _frame: FrameType | None) -> None:
        if child and (number in _PASSED_ON or not _has_the_terminal()):
            child.send_signal(number)

    is_main = threading.current_thread() is threading.main_thread()
    numbers = [
        one
        for one in (*_FROM_THE_KEYBOARD, *_PASSED_ON)
        if is_main and signal.getsignal(one) != signal.SIG_IGN
    ]
    before = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        child = subprocess.Popen(command, env=environment, close_fds=False)
        status = child.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return 128 - status if status < 0 else status
