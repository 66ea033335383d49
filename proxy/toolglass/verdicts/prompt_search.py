"""Looks for the parts of a request in a rendered prompt.

Templates quote, escape and reorder, so texts are compared by their words. Wherever a word could have come
from elsewhere in the prompt it counts as present: every doubt leans the way that accuses nobody.
"""

import html
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from typing import Any

from toolglass.verdicts.prompt_parts import BRANCHES, MessagePart, ToolPart, message_parts, tool_parts
from toolglass_adapters.model.turn import Request
from toolglass_adapters.wire.json_schema import References, objects_in
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_text, dumps

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrtbf])")
_ENTITY = re.compile(r"&#?\w{1,10};")
_SWITCH = re.compile(r"/(?:no_?)?think\b(?!>)")  # some templates act on it, and take it out
_ENDS = 12  # words; a text counts as there if its start or its end is
_HARMONY = "<|channel|>"
_END_CHARS = 600
_NUMBER = re.compile(r"-?\d\.\d{1,17}[eE]\+?\d{2,3}|-?\d{16,40}")
_DEFINITION = re.compile(r'\{\s*"(?:name|description|parameters)"\s*:')
_OTHER_SPELLINGS = {"oneOf": "anyOf", "const": "enum"}
_SUBSTANCE = {"type", "properties", "enum", "items", *BRANCHES}


def _words(text: str) -> list[str]:
    plain = _SWITCH.sub(" ", _ENTITY.sub(lambda found: html.unescape(found[0]), text))
    plain = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", plain)
    paired = plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return re.findall(r"[^\W_]+", paired)


def _phrase(text: str) -> str:
    """Words joined with no spaces, since a template may put none between a marker and a message."""
    return "".join(_words(text))


def _ends(text: str) -> tuple[str, str]:
    if len(text) <= 2 * _END_CHARS:
        first = last = _words(text)
    else:  # the word at the cut may be part of an escape
        first, last = _words(text[:_END_CHARS])[:-1], _words(text[-_END_CHARS:])[1:]
    return "".join(first[:_ENDS]), "".join(last[-_ENDS:])


def _at(schema: JsonObject, path: Sequence[str]) -> Any:
    """What a path leads to in a schema that may have been inlined or respelled. None if nothing."""
    found: Any = schema
    references, is_a_name = References(schema), False
    for step, following in zip(path, [*path[1:], None], strict=True):
        node = as_object(found)
        if isinstance(found, list):
            found = found[int(step)] if step.isdecimal() and int(step) < len(found) else None
        elif is_a_name:
            found = node.get(step)
        elif step == "$ref" and "$ref" in node:
            found = references.resolve(as_text(node["$ref"]))
        elif step in ("$ref", "allOf") and step not in node:
            is_written_out = node.keys() & _SUBSTANCE
            found = ([node] if step == "allOf" and following else node) if is_written_out else None
        else:
            found = node.get(step, node.get(_OTHER_SPELLINGS.get(step, step)))
        is_a_name = step == "properties" and not is_a_name
    return found


def _as_harmony_reads(parts: list[MessagePart]) -> list[MessagePart]:
    """Its template takes the words beside a call for reasoning, and drops those once an answer follows."""
    answered = max(
        (one.position for one in parts if (one.role, one.kind) == ("assistant", "text")), default=0
    )
    return [
        replace(one, kind="reasoning") if one.kind == "beside_calls" and one.position < answered else one
        for one in parts
    ]


class PromptSearch:
    def __init__(self, request: Request, rendered: str) -> None:
        self._request, self._rendered, self._prompt = request, rendered, _phrase(rendered)
        self.parts = message_parts(request)
        if _HARMONY in rendered:
            self.parts = _as_harmony_reads(self.parts)
        self._tools = tool_parts(request)
        self._calls = Counter(part.text for part in self.parts if part.kind == "call")

    def _present(self, texts: Iterator[str]) -> str:
        return " ".join(phrase for text in texts if (phrase := _phrase(text)) in self._prompt)

    @cached_property
    def _of_messages(self) -> str:
        return self._present(part.text for part in self.parts if part.kind in ("text", "beside_calls"))

    @cached_property
    def _of_descriptions(self) -> str:
        described = (
            part for parts in self._tools.values() for part in parts if part.keyword == "description"
        )
        return self._present(iter(dict.fromkeys(part.value for part in described)))

    def _count(self, text: object) -> int:
        """In what the template wrote around the messages. A text with no words is taken to be there."""
        start = _ends(str(text))[0]
        return max(0, self._prompt.count(start) - self._of_messages.count(start)) if start else sys.maxsize

    def _has_word(self, word: object, explained: int = 0) -> bool:
        """Whether it stands outside messages and descriptions, more often than is `explained`."""
        return self._count(word) > explained + self._of_descriptions.count(_ends(str(word))[0] or "\0")

    def missing_texts(self) -> Iterator[MessagePart]:
        """Of several with the same words, the oldest are the ones to go."""
        seen = Counter[tuple[str, tuple[str, str], int]]()
        for part in reversed(self.parts):
            if part.kind == "call" or part.number is not None or not all(ends := _ends(part.text)):
                continue
            seen[key := (part.kind, ends, len(part.text))] += 1
            if all(self._prompt.count(end) < (1 if part.kind == "value" else seen[key]) for end in ends):
                yield part

    def rounded_numbers(self) -> Iterator[tuple[MessagePart, str]]:
        """Each long integer that a float has been made of, with what the prompt has in its place."""
        if not (long := [part for part in self.parts if part.number is not None and len(part.text) < 40]):
            return
        texts = (
            text for one in self._request.messages for text in (one.text, *(call.raw for call in one.calls))
        )
        quoted = {Decimal(found) for text in texts for found in _NUMBER.findall(text)}
        others = {found for found in _NUMBER.findall(self._rendered) if Decimal(found) not in quoted}
        for part in long:
            alike = (one for one in sorted(others) if float(one) == float(part.text))
            if shown := next((one for one in alike if Decimal(one) != part.number), None):
                yield part, shown

    @cached_property
    def shown_tools(self) -> dict[str, bool | None]:
        """Whether each is in the prompt. None if its name could be that of an earlier call."""
        found: dict[str, bool | None] = {}
        for name, (whole, *_) in self._tools.items():
            times, is_described = self._count(self._request.tools[name].name), bool(_words(whole.value))
            if times and (times > self._calls[name] or (is_described and self._count(whole.value))):
                found[name] = True
            else:
                found[name] = False if is_described or not times else None
        return found

    def missing_calls(self) -> Iterator[MessagePart]:
        """Outside the messages, a tool's name can only have come from the tool list or an earlier call."""
        left = {name: self._count(name) - bool(self.shown_tools.get(name)) for name in self._calls}
        for part in reversed([part for part in self.parts if part.kind == "call"]):
            left[part.text] -= 1
            if left[part.text] < 0:
                yield part

    @cached_property
    def _schemas(self) -> dict[str, JsonObject]:
        """By the names of their tools, those that the prompt has as JSON, once."""
        found: dict[str, list[JsonObject]] = {}
        decoder = json.JSONDecoder()
        for start in _DEFINITION.finditer(self._rendered):
            with suppress(ValueError, RecursionError):
                given = decoder.raw_decode(self._rendered, start.start())[0]
                if "properties" in as_object(given.get("parameters")):
                    found.setdefault(as_text(given.get("name")), []).append(given["parameters"])
        return {name: schemas[0] for name, schemas in found.items() if len(schemas) == 1}

    @cached_property
    def _kept_whole(self) -> list[str]:
        """The definitions and `items` that the prompt has as JSON. A stack may strip all but those."""
        schemas = [tool.schema for tool in self._request.tools.values()]
        inner = [one[key] for one in objects_in(schemas) for key in ("$defs", "items") if one.get(key)]
        nested = {id(part) for one in inner for part in objects_in(one) if part is not one}
        inner = [one for one in inner if id(one) not in nested]
        forms = ((dumps(one).decode(), dumps(one, sort_keys=True).decode()) for one in inner)
        return [both[0] for both in forms if any(_phrase(text) in self._prompt for text in both)]

    def _is_written_out(self, definition: JsonObject) -> bool:
        """Its parameters must stand as keys, since a name such as `name` may be a word of the template."""
        names, values = as_object(definition.get("properties")), definition.get("enum")
        keys = (re.compile(rf"""{re.escape(name)}\\?["']?\??\s*:""") for name in names)
        elsewhere = " ".join(self._kept_whole)
        are_keys = (len(key.findall(self._rendered)) > len(key.findall(elsewhere)) for key in keys)
        return all(are_keys) and all(map(self._count, values if isinstance(values, list) else ()))

    def _is_said_in_words(self, part: ToolPart) -> bool:
        """Templates that write signatures in place of JSON give some keywords' meaning, not their names."""
        keyword, value = part.keyword, part.value
        if keyword == "parameter":
            return self._count(part.path[-1]) > 0
        if keyword == "$ref":
            return self._has_word("ref") or self._is_written_out(as_object(value))
        is_outside = not {"$ref", "items"} & set(part.path)
        if self._has_word(keyword, sum(one.count(f'"{keyword}":') for one in self._kept_whole) * is_outside):
            return True
        if keyword in ("enum", "const", "pattern"):
            values = value if isinstance(value, list) else [value]
            return all(self._count(one) for one in values if one is not None)
        return keyword in BRANCHES  # what a branch holds is looked for by itself

    def _is_shown(self, part: ToolPart) -> bool:
        if part.keyword == "description":
            return self._count(part.value) > 0 or _ends(part.value)[1] in self._prompt
        tool = self._request.tools[part.tool]
        if (
            schema := self._schemas.get(f"{tool.namespace}.{tool.name}", self._schemas.get(part.tool))
        ) is not None:
            return _at(schema, part.path) is not None
        return self._is_said_in_words(part)

    def missing_of_tools(self) -> Iterator[ToolPart]:
        """What a missing part holds is not given again."""
        for name, (whole, *parts) in self._tools.items():
            if self.shown_tools[name] is False:
                yield whole
            settled: list[ToolPart] = []
            for part in parts if self.shown_tools[name] else ():
                if not (any(one.holds(part) for one in settled) or self._is_shown(part)):
                    settled.append(part)
                    if not (part.path and _phrase(part.note) in self._prompt):
                        yield part
