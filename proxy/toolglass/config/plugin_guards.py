"""Wraps a plug-in's code, so that its failure never fails an exchange. `plugin` is its name and version."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from toolglass.errors import PluginError
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.outcomes import OUTSIDE_RATES
from toolglass.verdicts.records import UNCHECKED, Check, Flag, Unchecked
from toolglass_adapters.dialects import Dialect
from toolglass_adapters.dialects.base import Form, Tools
from toolglass_adapters.dialects.cursor import Cursor
from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.model.turn import Call
from toolglass_adapters.stacks import Stack
from toolglass_adapters.stacks.revealing import Piece, Prompt, Question, Tap
from toolglass_adapters.wire.jsonio import JsonObject

log = logging.getLogger(__name__)


def _failure(plugin: str, part: str, error: Exception) -> str:
    """Names the error's type only, since its text could quote a prompt."""
    return f"{part} of the plug-in {plugin} raised {type(error).__name__}"


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def _or_else(function: Callable[..., object], fallback: object, plugin: str, part: str) -> Callable[..., Any]:
    def guarded(*given: object) -> object:
        try:
            return function(*given)
        except Exception as error:
            _warn_once(_failure(plugin, part, error))
            return fallback

    return guarded


def _checked(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError
    return value


def _guarded_tap(tap: Tap, plugin: str, part: str) -> Tap:
    """A tap whose failure is a `PluginError`, so that nobody takes a part of the output for all of it."""

    def take(event: JsonObject) -> list[Piece]:
        try:
            pieces = _checked(tap.take(event), list)
            return [one.encode() if isinstance(one, str) else _checked(one, bytes | int) for one in pieces]
        except Exception as error:
            _warn_once(why := _failure(plugin, part, error))
            raise PluginError(why) from error

    is_asked_for = _or_else(tap.is_wanted_by, True, plugin, part)
    return replace(
        tap, take=take, is_asked_for=is_asked_for, headers={k.lower(): v for k, v in tap.headers.items()}
    )


def _guarded_asking(ask: Callable[..., object] | None, kind: type, plugin: str, part: str) -> Any:
    """A way of asking that gives no question, or no answer, when it fails."""

    def guarded(found: Any) -> Any:
        if not isinstance(found, Question):
            return _checked(found, kind | None)
        return replace(found, read=_or_else(lambda answer: guarded(found.read(answer)), None, plugin, part))

    return ask and _or_else(lambda *given: guarded(_checked(ask(*given), Question)), None, plugin, part)


def guarded_stack(stack: Stack, plugin: str) -> Stack:
    """A stack that recognises and reveals nothing where its own code fails."""
    part, sign = f"the stack {stack.name}", stack.second_sign
    return replace(
        stack,
        recognise=_or_else(lambda *given: _checked(stack.recognise(*given), str | None), None, plugin, part),
        second_sign=sign and sign._replace(holds=_or_else(sign.holds, False, plugin, part)),
        taps={api: _guarded_tap(tap, plugin, part) for api, tap in stack.taps.items()},
        render=_guarded_asking(stack.render, Prompt, plugin, part),
        detokenize=_guarded_asking(stack.detokenize, str, plugin, part),
    )


def guarded_form(form: Form, dialect: Dialect, plugin: str) -> Form:
    """A form whose failure is a `PluginError`, so that nobody takes the text for the model's prose."""

    def read(cursor: Cursor, tools: Tools) -> list[Call]:
        try:
            return form.read(cursor, tools)
        except Exception as error:
            raise PluginError(_failure(plugin, f"the dialect {dialect.name}", error)) from error

    return replace(form, read=read)


def guarded_flag(flag: Flag, check: Check, plugin: str) -> Flag:
    """A flag that counts as not checked when its check fails."""

    def checked(facts: Facts, outcome: Outcome) -> Any:
        return None if outcome in OUTSIDE_RATES else _checked(check(facts, outcome), str | Unchecked | None)

    return replace(flag, check=_or_else(checked, UNCHECKED, plugin, f"the check for {flag.name}"))
