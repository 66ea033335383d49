"""Loads the installed plug-ins, and registers their stacks, dialects, flags and harnesses."""

import json
import os
import re
import sys
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from string import Formatter
from typing import get_args

from toolglass.config.plugin_guards import guarded_flag, guarded_form, guarded_stack
from toolglass.errors import PluginError
from toolglass.verdicts import checks
from toolglass.verdicts.checks import FLAGS
from toolglass.verdicts.outcomes import OUTCOMES
from toolglass.verdicts.records import Advice, Explains, Flag
from toolglass.verdicts.verdict import LOADED_PLUGINS
from toolglass_adapters import dialects, harnesses, stacks
from toolglass_adapters.dialects import Dialect
from toolglass_adapters.dialects.base import Form
from toolglass_adapters.harnesses.base import Harness, Purpose
from toolglass_adapters.model.codes import Blame, Outcome
from toolglass_adapters.protocols import PROTOCOLS
from toolglass_adapters.stacks import Stack
from toolglass_adapters.stacks.base import Parser, VersionRange
from toolglass_adapters.stacks.revealing import Tap
from toolglass_adapters.wire.jsonio import JsonObject

GROUP = "toolglass"
SKIP_VARIABLE = "TOOLGLASS_SKIP_PLUGINS"
_NAME = re.compile(r"[a-z][a-z0-9_.\-]{0,59}")


@dataclass(frozen=True, slots=True)
class Plugin:
    """An installed plug-in, and the names of what it adds."""

    name: str
    """Its entry point's."""
    version: str
    stacks: list[str] = field(default_factory=list)
    dialects: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    harnesses: list[str] = field(default_factory=list)
    folder: str = field(default="", repr=False)
    """Where it is installed."""

    def __str__(self) -> str:
        return f"{self.name}=={self.version}"


_loaded: dict[str, Plugin] = {}
_loading = threading.RLock()


def _validate_stack(stack: Stack) -> None:
    for signature in stack.signatures:
        re.compile(signature.pattern)
        Outcome(signature.outcome), Blame(signature.blame)
    apis = [protocol.name for protocol in PROTOCOLS]
    if not all(api in apis and isinstance(tap, Tap) for api, tap in stack.taps.items()):
        raise ValueError(
            f"the `taps` of the stack {stack.name!r} need a Tap for each of some of {', '.join(apis)}"
        )
    if stack.taps and not stack.version_endpoints:
        raise ValueError(f"the stack {stack.name!r} needs `version_endpoints` for its `taps` to be used")
    json.dumps([dict(tap.fields) for tap in stack.taps.values()])
    versions: list[Stack | VersionRange] = [stack, *stack.versions]
    for version in versions:
        if not all(isinstance(parser, Parser) for parser in version.parsers.values()):
            raise ValueError(f"the stack {stack.name!r} needs a Parser for each of its `parsers`")
        if not all(isinstance(fix, str) for fix in version.fixes.values()):
            raise ValueError(f"the stack {stack.name!r} needs a text for each of its `fixes`")
    for key, template in (("parser_flags", stack.parser_flags or "{}"), ("parser_step", stack.parser_step)):
        if _fields_in(template) != [""]:
            raise ValueError(f"`{key}` of the stack {stack.name!r} needs one `{{}}`, and no other field")


def _validate_harness(harness: Harness) -> None:
    patterns = [harness.user_agent, harness.system_prompt, harness.canned_reply, harness.summary]
    patterns += [
        f"(?:)(?:{form})" for form in (*harness.error_forms, *harness.error_endings)
    ]  # they are joined
    for purpose, where, pattern in harness.side_requests:
        if purpose not in get_args(Purpose) or where not in ("headers", "system", "last_message"):
            raise ValueError(
                f"the harness {harness.name!r} cannot have a side request {purpose!r} in {where!r}"
            )
        patterns.append(pattern)
    for pattern in patterns:
        re.compile(pattern)


def _validate_flag(flag: Flag) -> None:
    is_allowed = {
        "check": callable(flag.check),
        "blame": flag.blame in (None, *Blame),
        "severity": isinstance(flag.severity, int) and 0 <= flag.severity <= 100,
        "advice": flag.advice in (None, *get_args(Advice)),
        "explains": flag.explains in get_args(Explains),
        "meaning": isinstance(flag.meaning, str),
        "finding": set(_fields_in(flag.finding or "")) <= {"share"},
    }
    for key, allowed in is_allowed.items():
        if not allowed:
            raise ValueError(f"the flag {flag.name!r} cannot have {getattr(flag, key)!r} as its `{key}`")


def _fields_in(template: str) -> list[str]:
    return [name for _, name, _, _ in Formatter().parse(template) if name is not None]


def _validate(part: object, taken: set[tuple[type, str]]) -> None:
    """Raises ValueError for a part that could not be registered."""
    if not isinstance(part, Stack | Dialect | Flag | Harness):
        raise ValueError(f"it holds a {type(part).__name__}, which is no Stack, Dialect, Flag or Harness")
    kind = type(part).__name__.lower()
    if not _NAME.fullmatch(part.name):
        raise ValueError(f"the {kind} {part.name!r} needs a name of lower-case letters, digits, _ . and -")
    if (type(part), part.name) in taken:
        raise ValueError(f"there is a {kind} {part.name!r} already")
    taken.add((type(part), part.name))
    if isinstance(part, Stack):
        _validate_stack(part)
    elif isinstance(part, Dialect):
        if not part.forms or not all(isinstance(form, Form) and form.first_character for form in part.forms):
            raise ValueError(f"the dialect {part.name!r} needs forms, each with an opener")
    elif isinstance(part, Harness):
        _validate_harness(part)
    else:
        _validate_flag(part)


def _register(part: Stack | Dialect | Flag | Harness, plugin: Plugin) -> None:
    if isinstance(part, Stack):
        stacks.register(guarded_stack(part, str(plugin)))
        plugin.stacks.append(part.name)
    elif isinstance(part, Dialect):
        dialects.register(replace(part, forms=[guarded_form(form, part, str(plugin)) for form in part.forms]))
        plugin.dialects.append(part.name)
    elif isinstance(part, Harness):
        harnesses.register(part)
        plugin.harnesses.append(part.name)
    elif part.check:
        checks.register(guarded_flag(part, part.check, str(plugin)))
        plugin.flags.append(part.name)


def _load(entry: EntryPoint) -> None:
    """All of a plug-in is registered, or none of it."""
    package, version = (entry.dist.name, entry.dist.version) if entry.dist else (entry.module, "0")
    plugin = Plugin(entry.name, version, folder=str(entry.dist.locate_file("")) if entry.dist else "")
    taken: set[tuple[type, str]] = {(Stack, name) for name in (*stacks.BY_NAME, stacks.GENERIC.name)}
    taken |= {(Dialect, name) for name in dialects.BY_NAME} | {(Flag, name) for name in (*FLAGS, *OUTCOMES)}
    taken |= {(Harness, name) for name in harnesses.BY_NAME}
    try:
        with redirect_stdout(sys.stderr):  # a command's output may be read by a program
            found = entry.load()
        parts = found if isinstance(found, list | tuple) else [found]
        for part in parts:
            _validate(part, taken)
    except (Exception, SystemExit) as error:
        raise PluginError(
            f"the plug-in {plugin} ({entry.value}) cannot be loaded: {type(error).__name__}: {error}. "
            f"Repair or uninstall {package}, or set {SKIP_VARIABLE}={entry.name}"
        ) from error
    for part in parts:
        _register(part, plugin)
    _loaded[entry.name] = plugin
    LOADED_PLUGINS.append(str(plugin))


def _load_where(wanted: Callable[[str], bool]) -> list[Plugin]:
    with _loading:
        entries = {
            (entry.name, entry.value): entry for entry in entry_points(group=GROUP) if wanted(entry.name)
        }
        for name, times in Counter(name for name, _ in entries).items():
            if times > 1:
                raise PluginError(f"{times} installed plug-ins are called {name}; uninstall all but one")
        for (name, _), entry in sorted(entries.items()):
            if name not in _loaded:
                _load(entry)
        return list(_loaded.values())


@cache
def load_plugins() -> list[Plugin]:
    """Loads the installed plug-ins, once for each process and in the order of their names."""
    skipped = os.environ.get(SKIP_VARIABLE, "").replace(",", " ").split()
    return _load_where(lambda name: name not in skipped)


def load_the_same(parents: Sequence[JsonObject]) -> None:
    """In a child process, loads exactly the plug-ins that its parent has, given as `Plugin`'s fields."""
    if not parents:
        return
    expected = [Plugin(**described) for described in parents]
    sys.path += [plugin.folder for plugin in expected if plugin.folder not in sys.path]
    loaded = _load_where({plugin.name for plugin in expected}.__contains__)
    if changed := {str(plugin) for plugin in expected} - {str(plugin) for plugin in loaded}:
        raise PluginError(f"the plug-in {min(changed)} has been changed or removed; start `serve` again")
