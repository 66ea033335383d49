"""What `serve` prints: its banner, and lines that can never hold up the relay."""

import os
import queue
import threading
from contextlib import suppress

from toolglass.config.location import locate, spool_dir
from toolglass.config.plugins import load_plugins
from toolglass.config.settings import Settings, misspelled_variables
from toolglass.relay.access import is_loopback
from toolglass.util.text import printable


class Printer:
    """Prints from a thread, and drops lines rather than let an unread pipe stall the relay."""

    def __init__(self) -> None:
        self._lines: queue.Queue[tuple[int, str] | None] = queue.Queue(1000)
        self._thread = threading.Thread(target=self._print, daemon=True)
        self._thread.start()

    def _print(self) -> None:
        while item := self._lines.get():
            with suppress(OSError):
                os.write(item[0], printable(item[1]).encode() + b"\n")

    def say(self, line: str, fd: int = 1) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait((fd, line))

    def write(self, line: str) -> None:
        """Takes a line of the log, for standard error."""
        self.say(line.rstrip("\n"), fd=2)

    def close(self) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(None)
        self._thread.join(timeout=1)


def _kept(settings: Settings) -> str:
    privacy, retention = settings.privacy, settings.retention
    what = "redacted text" if privacy.redact or privacy.patterns else "all text"
    limits = retention.model_dump(exclude={"every"}, exclude_none=True)
    how_long = ", ".join(f"{key} = {value}" for key, value in limits.items()) or "for ever"
    return f"{'verdicts and no text' if privacy.metadata_only else what}, {how_long}"


def banner(settings: Settings, relay_url: str, admin_url: str) -> str:
    upstreams = settings.named_upstreams()
    locked = " (it needs the token)" if settings.admin_token else ""
    lines = [f"Point your harness at   base_url = {relay_url}/v1"]
    for name, upstream in upstreams.items():
        shown = f" (/upstream/{name})" if len(upstreams) > 1 else ""
        lines.append(f"Relaying to             {upstream.address}{shown}")
    lines += [
        f"Recording in            {locate(settings.db).name}",
        f"Keeping                 {_kept(settings)}",
        f"Dashboard               {admin_url}/{locked}",
        f"Health                  {admin_url}/healthz",
    ]
    if settings.privacy.redact or settings.privacy.patterns or settings.privacy.metadata_only:
        lines.append(f"Not redacted            {spool_dir(settings)}, where traffic waits until it is stored")
    if settings.witness:
        lines.append("Witness                 on: the stack is asked for the model's raw output")
    if plugins := load_plugins():
        lines.append(f"Plug-ins                {', '.join(map(str, plugins))}")
    if not (is_loopback(settings.host) or settings.client_keys):
        lines.append("Anyone who reaches the relay's port can use the upstream: `client_keys` is not set.")
    lines += (
        f"{name} is no setting. Did you mean {meant}?" for name, meant in misspelled_variables().items()
    )
    return "\n".join([*lines, "Ctrl-C stops.\n"])
