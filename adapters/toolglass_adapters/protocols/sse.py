"""Server-sent events. Lines end only at CR and LF: U+2028 and U+0085 are legal inside JSON strings."""

from codecs import BOM_UTF8
from collections.abc import Iterator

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
