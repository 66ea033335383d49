"""How a stream is cut into events: as server-sent events, or one JSON object to a line.

Lines end only at CR and LF: U+2028 and U+0085 are legal inside JSON strings.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import TypeAlias

from toolglass_adapters.model.events import Event
from toolglass_adapters.wire.jsonio import JsonObject, dumps, load_object, load_part, may_have_a_huge_integer

DONE = "[DONE]"
"""The name given to Chat Completions' last event, whose data is no JSON."""
_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r")
_LINE_END = re.compile(rb"\n")
_LONGEST_ENDING = 3
_AN_OBJECT = b"data: {"
"""Most events are one such line, and are read without looking for others."""
_FIELDS = (b"data:", b"event:", b"id:", b"retry:", b"error:", b":")


class Framer:
    """Cuts a stream into whole events as it arrives. Their bytes, joined, are the stream's."""

    def __init__(self, usual_ending: bytes, ending: re.Pattern[bytes]) -> None:
        self._usual_ending, self._ending, self._buffer = usual_ending, ending, bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        if not self._buffer and b"\r" not in data:  # many times quicker than the pattern
            *whole, rest = data.split(self._usual_ending)
            self._buffer += rest
            return [event + self._usual_ending for event in whole]
        searched, start, found = max(0, len(self._buffer) - _LONGEST_ENDING), 0, []
        self._buffer += data
        for end in [match.end() for match in self._ending.finditer(self._buffer, searched)]:
            found.append(bytes(self._buffer[start:end]))
            start = end
        del self._buffer[:start]
        return found

    def rest(self) -> bytes:
        rest, self._buffer = bytes(self._buffer), bytearray()
        return rest


def _sse_content(name: str, payload: bytes) -> tuple[str, JsonObject]:
    if (data := load_object(payload)) is None and payload.strip() == DONE.encode():
        return DONE, {}
    if name == "error":  # its data may be the error itself, or plain text
        data = data or {"message": payload.strip().decode(errors="replace")}
        return name, data if "error" in data else {"error": data}
    return name, data or {}


def _line_by_line(body: bytes) -> Iterator[tuple[str, JsonObject]]:
    """The last event counts even without its closing blank line."""
    name, data = "", list[bytes]()
    for line in [*body.removeprefix(BOM_UTF8).splitlines(), b""]:
        if line.startswith(b"data:"):
            data.append(line[5:])
        elif not line:
            if data:
                yield _sse_content(name, b"\n".join(data))
            name, data = "", []
        elif line.startswith(b"event:"):
            name = line[6:].strip().decode(errors="replace")
        elif line.startswith(b"error:"):  # not SSE, but old llama.cpp builds report errors this way
            yield _sse_content("error", line[6:])


def _sse_event(raw: bytes) -> Event:
    return next((Event(raw, data, name) for name, data in _line_by_line(raw)), Event(raw, {}, kind="empty"))


class ServerSentEvents:
    content_type = "text/event-stream"

    def framer(self) -> Framer:
        return Framer(b"\n\n", _BLANK_LINE)

    def is_stream(self, body: bytes) -> bool:
        """Judged from the bytes, since stacks answer a streaming request with plain JSON errors."""
        return body[:256].removeprefix(BOM_UTF8).lstrip().startswith(_FIELDS)

    def contents(self, body: bytes) -> Iterator[tuple[str, JsonObject]]:
        """Each event's name and data. Data that is no JSON object is empty."""
        is_plain = not (b"\r" in body or may_have_a_huge_integer(body))
        for raw in body.split(b"\n\n") if is_plain else [body]:
            if is_plain and raw.startswith(_AN_OBJECT) and (data := load_part(raw[5:])):
                yield "", data
            else:
                yield from _line_by_line(raw)

    def events(self, frames: list[bytes]) -> list[Event]:
        load = load_object if may_have_a_huge_integer(b"".join(frames)) else load_part
        return [
            Event(raw, data) if raw.startswith(_AN_OBJECT) and (data := load(raw[5:])) else _sse_event(raw)
            for raw in frames
        ]

    def write(self, data: JsonObject, name: str = "") -> bytes:
        return (b"event: %s\n" % name.encode() if name else b"") + b"data: %s\n\n" % dumps(data)


class JsonLines:
    content_type = "application/x-ndjson"

    def framer(self) -> Framer:
        return Framer(b"\n", _LINE_END)

    def is_stream(self, body: bytes) -> bool:
        return b"\n" in body.strip() and load_object(body) is None

    def contents(self, body: bytes) -> Iterator[tuple[str, JsonObject]]:
        return (("", load_object(line) or {}) for line in body.splitlines() if line.strip())

    def events(self, frames: list[bytes]) -> list[Event]:
        return [
            Event(raw, load_object(raw) or {}, kind="opaque" if raw.strip() else "empty") for raw in frames
        ]

    def write(self, data: JsonObject, name: str = "") -> bytes:
        return dumps(data) + b"\n"


Framing: TypeAlias = ServerSentEvents | JsonLines
SSE, JSON_LINES = ServerSentEvents(), JsonLines()
