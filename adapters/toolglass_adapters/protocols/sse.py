"""Server-sent events. Lines end only at CR and LF: U+2028 and U+0085 are legal inside JSON strings."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator

from toolglass_adapters.wire.jsonio import JsonObject, as_text, dumps, load_object

_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r")
_FIELDS = (b"data:", b"event:", b"id:", b"retry:", b"error:", b":")


def is_event_stream(body: bytes) -> bool:
    """Judged from the bytes, since stacks answer a streaming request with plain JSON errors."""
    return body[:256].removeprefix(BOM_UTF8).lstrip().startswith(_FIELDS)


def events(body: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each event's name and data. The last one counts even without its closing blank line."""
    name = b""
    data: list[bytes] = []
    for line in body.removeprefix(BOM_UTF8).splitlines():
        if line.startswith(b"data:"):
            data.append(line[5:])
        elif not line:
            if data:
                yield name, b"\n".join(data).strip()
            name, data = b"", []
        elif line.startswith(b"event:"):
            name = line[6:].strip()
        elif line.startswith(b"error:"):  # not SSE, but old llama.cpp builds report errors this way
            yield b"error", line[6:].strip()
    if data:
        yield name, b"\n".join(data).strip()


def error_event(data: bytes) -> JsonObject:
    """An `error` event's data, which may be the error itself, or plain text."""
    found = load_object(data) or {"message": data.decode(errors="replace")}
    return found if "error" in found else {"error": found}


def typed_events(body: bytes) -> Iterator[tuple[str, JsonObject]]:
    """For protocols whose events have a type. Those that are not JSON are passed over."""
    for name, data in events(body):
        if name == b"error":
            yield "error", error_event(data)
        elif found := load_object(data):
            yield (
                "error"
                if found.get("error")
                else as_text(found.get("type")) or name.decode(errors="replace"),
                found,
            )


class Framer:
    """Cuts a stream into whole events as it arrives. Their bytes, joined, are the stream's."""

    def __init__(self, ending: re.Pattern[bytes] = _BLANK_LINE, overlap: int = 3) -> None:
        self._ending, self._overlap, self._buffer = ending, overlap, bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        if not self._buffer and (only := self._ending.search(data)) and only.end() == len(data):
            return [data]
        searched, start, found = max(0, len(self._buffer) - self._overlap), 0, []
        self._buffer += data
        for end in [match.end() for match in self._ending.finditer(self._buffer, searched)]:
            found.append(bytes(self._buffer[start:end]))
            start = end
        del self._buffer[:start]
        return found

    def rest(self) -> bytes:
        rest, self._buffer = bytes(self._buffer), bytearray()
        return rest


def encode(data: JsonObject, name: str = "") -> bytes:
    return (f"event: {name}\n".encode() if name else b"") + b"data: " + dumps(data) + b"\n\n"
