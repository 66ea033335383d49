"""The forms of which a plug-in builds its dialect."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from toolglass_adapters.dialects import json_calls
from toolglass_adapters.dialects.base import Form, Tools, broken, parsed
from toolglass_adapters.dialects.cursor import Cursor
from toolglass_adapters.model.turn import Call
from toolglass_adapters.wire.jsonio import JsonObject


def json_form(opener: str, closer: str = "") -> Form:
    """Calls in JSON, each with `name` and `arguments`, after `opener`. The `closer` may be missing."""
    form = json_calls.wrapped(re.escape(opener), re.escape(closer))
    return replace(form, first_character=opener[:1])


def text_form(opener: str, closer: str, parse: Callable[[str], Iterable[tuple[str, JsonObject]]]) -> Form:
    """Calls in any syntax, between `opener` and `closer`.

    `parse` gets the text between them, and gives each call's name and arguments. It gives none if the text is
    no call at all, and raises ValueError if it is a broken one.
    """

    def read(cursor: Cursor, _tools: Tools) -> list[Call]:
        start = cursor.pos
        text = cursor.until(re.escape(closer))
        if text is None and not cursor.final:
            return []
        if text is None and cursor.cut:
            return [broken("", cursor.text[start:], "it is never closed")]
        if text is None:  # the closer may have been a stop token
            text = cursor.text[start:]
        try:
            return [parsed(name, dict(arguments)) for name, arguments in parse(text)]
        except ValueError as error:
            return [broken("", text, str(error) or "it does not parse")]

    return Form(re.escape(opener), "", read, opener[:1])
