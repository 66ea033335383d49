"""Runs a command in this process's place at the terminal."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (signal.SIGTERM, signal.SIGHUP)


def _has_the_terminal() -> bool:
    with suppress(OSError), open("/dev/tty", "rb") as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


@contextmanager
def handling_signals(on_signal: Callable[[int], None]) -> Iterator[None]:
    """Takes over those that would end this process, unless they are ignored."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [
        one
        for one in (*_FROM_THE_KEYBOARD, *_PASSED_ON)
        if is_main and signal.getsignal(one) != signal.SIG_IGN
    ]
    before = {one: signal.signal(one, lambda number, _frame: on_signal(number)) for one in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def run_in_foreground(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Gives the command's exit status, as a shell would.

    The command shares this process's group, so the terminal sends it Ctrl-C, Ctrl-Z and resizes by itself.
    """
    child: subprocess.Popen[bytes] | None = None

    def on_signal(number: int) -> None:
        if child and (number in _PASSED_ON or not _has_the_terminal()):
            child.send_signal(number)

    with handling_signals(on_signal):
        child = subprocess.Popen(command, env=environment, close_fds=False)
        status = child.wait()
    return 128 - status if status < 0 else status
