"""`wrap`: runs one command through a proxy of its own."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from pathlib import Path, PurePath
from signal import SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGQUIT, SIGTERM
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

from toolglass.analysis.filters import Filters
from toolglass.analysis.reports.report import Report
from toolglass.api import browse
from toolglass.config.location import locate
from toolglass.config.plugins import load_plugins
from toolglass.config.sections import key_digest
from toolglass.config.settings import Settings, distrusted_settings
from toolglass.errors import NotFoundError, Option, ToolglassError
from toolglass.service import proxy as proxy_module
from toolglass.service.deleted_database import HeldDatabase
from toolglass.service.foreground import handling_signals, run_in_foreground
from toolglass.service.proxy import WrapProxy
from toolglass.service.settings import service_settings
from toolglass.store.write.unanswered import save_exit_status
from toolglass.util import clock, parsing
from toolglass.util.clock import now_us
from toolglass.util.files import FilePath
from toolglass.util.monitor import SILENT, Monitor
from toolglass.util.parsing import OneOrMore
from toolglass.util.text import one_line
from toolglass_adapters import harnesses
from toolglass_adapters.formats.records import is_label
from toolglass_adapters.harnesses.base import Harness
from toolglass_adapters.harnesses.pointing import Launch, Pointing, sdk_variables

_LOOPBACK = "127.0.0.1"
_CONNECT_S = 2
_STOPPED_FROM_OUTSIDE = {128 + number for number in (SIGHUP, SIGINT, SIGQUIT, SIGKILL, SIGPIPE, SIGTERM)}
_IGNORED = (
    "Of toolglass.toml, `wrap` takes only [privacy], since the file may have come with a repository. It "
    "ignores {}. To use all of it, give --config toolglass.toml."
)
_DELETED = "{} was deleted or moved meanwhile. A new one has this run, and none of the earlier records."
_LOST = "{} was deleted or moved meanwhile, and cannot be read. A new one has only the rest of this run."
_NAME_A_KEY = (
    "The upstream wants a key. `wrap` passes on only those that were set up for its address, so put the "
    "upstream's own in TOOLGLASS_UPSTREAM_KEY."
)


class CommandNotFoundError(NotFoundError):
    """There is no such program."""


@dataclass(frozen=True, slots=True)
class WrapResult:
    """What came of a wrapped command."""

    status: int
    """The command's exit status. If a signal ended it, 128 and that signal's number."""
    runs: list[str]
    """Those that its requests to a model were recorded under: one, unless it labels them itself."""
    report: Report | None
    """None if it sent no request to a model."""
    advice: str | None
    """What to set, if it sent none, or if the upstream wanted a key."""


def _read(path: PurePath) -> str:
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def _not_through_a_web_proxy(environment: Mapping[str, str]) -> dict[str, str]:
    if not any(name.lower() in ("http_proxy", "all_proxy") for name in environment):
        return {}
    listed = environment.get("no_proxy") or environment.get("NO_PROXY") or ""
    return (
        {}
        if _LOOPBACK in listed
        else dict.fromkeys(("no_proxy", "NO_PROXY"), f"{listed},{_LOOPBACK}".lstrip(","))
    )


def _files_in(folder: PurePath) -> list[PurePath]:
    return sorted(Path(folder).expanduser().rglob("*"))


def _launch(
    command: Sequence[str], url: str, upstream: str, model: str | None, folder: str
) -> tuple[Launch, Pointing]:
    harness, place = harnesses.launched_by(command)
    arguments = command[place + 1 :]
    launch = Launch(url, upstream, model, arguments, os.environ, Path.cwd(), Path(folder), _read, _files_in)
    return launch, (harness.point if harness and harness.point else sdk_variables)(launch)


def _guarding_keys(settings: Settings, command: Sequence[str], upstream: str, model: str | None) -> Settings:
    """The proxy must know whose keys the command has before it starts, and so before it has a URL."""
    launch, pointing = _launch(command, f"http://{_LOOPBACK}", upstream, model, "")
    if pointing.refusal:
        raise ToolglassError(f"{command[0]} would go round the proxy: {pointing.refusal}")
    in_variables = launch.foreign_keys() if pointing.has_foreign_keys is None else set()
    assert settings.wrapped is not None
    keys = {
        "keys_for": None if pointing.has_foreign_keys else upstream,
        "foreign_keys": sorted(map(key_digest, {*in_variables, *settings.key_names})),
    }
    # Only its own command is told the port, and that has no client key.
    return settings.model_copy(
        update={"wrapped": settings.wrapped.model_copy(update=keys), "client_keys": []}
    )


def _run_pointed(command: Sequence[str], url: str, upstream: str, model: str | None) -> int:
    with TemporaryDirectory(prefix="toolglass-") as folder:
        launch, pointing = _launch(command, url, upstream, model, folder)
        arguments = list(launch.arguments)
        program = command[: len(command) - len(arguments)]
        for name, text in pointing.files.items():
            Path(folder, name).write_text(text)
        end = arguments.index("--") if "--" in arguments else len(arguments)
        words = [*program, *pointing.before, *arguments[:end], *pointing.after, *arguments[end:]]
        try:
            return run_in_foreground(
                words, {**os.environ, **_not_through_a_web_proxy(os.environ), **pointing.environment}
            )
        except OSError as error:
            raise ToolglassError(f"cannot run {command[0]}: {error.strerror}") from error


@contextmanager
def _warnings_held() -> Iterator[None]:
    """The proxy's warnings wait, since a full-screen interface would be drawn over."""
    log, held = proxy_module.log, BufferingHandler(1000)
    log.addHandler(held)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(held)
        log.propagate = True
        for record in held.buffer:
            log.handle(record)


def _silence_of(upstream: str) -> str | None:
    parts = urlsplit(upstream)
    try:
        socket.create_connection(
            (parts.hostname, parts.port or socket.getservbyname(parts.scheme)), _CONNECT_S
        ).close()
    except OSError as error:
        return f"The upstream {upstream} is not answering ({error.strerror or error}). Is the server running?"
    return None


def _is_open_to_git(db: Path | None) -> bool:
    """Whether an agent's `git add -A` would take the record of its own prompts."""
    if db is None or not shutil.which("git"):
        return False
    asked = ["git", "-C", str(db.parent), "check-ignore", "--quiet", "--no-index", db.name]
    return subprocess.run(asked, stdin=subprocess.DEVNULL, capture_output=True, check=False).returncode == 1


def _what_to_set(harness: Harness | None, upstream: str) -> str:
    serve = f"run `toolglass serve --upstream {upstream} --witness`"
    if harness and "base_url" in harness.settings:
        choose = (
            "Give `wrap` a `--model`, in case it chose a model elsewhere. Or "
            if harness.point
            else "For it, "
        )
        setting = harness.settings["base_url"]
        return f"{choose}{serve}, and in {harness.title} set {setting} to the URL that it prints."
    return (
        "It was given OPENAI_BASE_URL, ANTHROPIC_BASE_URL and OLLAMA_HOST. If it reads none of those, "
        f"{serve}, and set its own base URL to the one that prints."
    )


def wrap(
    command: Sequence[str],
    upstream: OneOrMore | None = None,
    *,
    model: str | None = None,
    channel: str | None = None,
    witness: bool = True,
    run: str | None = None,
    db: FilePath | None = None,
    config: FilePath | None = None,
    monitor: Monitor = SILENT,
) -> WrapResult:
    """Runs a command, such as a coding agent, through a proxy of its own, and reports on its traffic.

    The command gets this process's terminal. None of its own files is changed.
    """
    command = parsing.names(command)
    if not command or not shutil.which(command[0]):
        raise CommandNotFoundError(
            f"there is no command {command[0]!r} to run" if command else "give a command"
        )
    load_plugins()
    harness, _ = harnesses.launched_by(command)
    name = run or f"{harness.name if harness else 'wrap'}-{time.strftime('%m%d-%H%M%S')}-{os.getpid()}"
    if not is_label(name):
        raise ToolglassError(Option("run"), " must be short, printable text")
    own: dict[str, Any] = {
        "host": _LOOPBACK,
        "port": 0,
        "wrapped": {"run": name, "harness": harness and harness.name},
    }
    if ignored := distrusted_settings(Path(config) if config else None):
        monitor.note(_IGNORED.format(one_line(", ".join(ignored), 200)))
    settings = service_settings(upstream, config, db=db, channel=channel, witness=witness, **own)
    address, began_us = next(iter(settings.named_upstreams().values())).address, now_us()
    settings = _guarding_keys(settings, command, address, model)
    if silence := _silence_of(address):
        monitor.note(silence)
    if _is_open_to_git(path := locate(settings.db).path) and path:
        monitor.note(
            f"{path.name} holds your prompts, and git does not ignore it: add `{path.name}*` to .gitignore."
        )
    with _warnings_held(), WrapProxy(settings) as proxy, HeldDatabase(settings) as held:
        with handling_signals(lambda _number: proxy.skip_the_evidence()):
            status = _run_pointed(command, proxy.url, address, model)
            proxy.stop_aloud(monitor)
        if held.is_gone:
            monitor.note((_DELETED if held.restore(began_us) else _LOST).format(locate(settings.db).name))
    if not (runs := browse.runs_through(proxy, proxy.url, began_us)):
        return WrapResult(status, [], None, " ".join(filter(None, (_what_to_set(harness, address), silence))))
    if status and status not in _STOPPED_FROM_OUTSIDE:
        with proxy.connected(writable=True) as database, database.writing() as connection:
            save_exit_status(connection, Filters(runs=runs, since_us=began_us), status)
    report = proxy.report(run=runs, since=clock.iso(began_us))
    wants_a_key = not settings.upstream_key and browse.was_locked_out(proxy, runs, began_us)
    return WrapResult(status, runs, report, _NAME_A_KEY if wants_a_key else None)
