"""Files of JSON records as people really save them: one to a line, pretty-printed, or in one array."""

import codecs
import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, chain
from typing import Any

from toolglass_adapters.wire.jsonio import JsonObject, load_as_python_does, loads

MAX_LABEL = 200
DOCUMENT_LIMIT = 2**30
"""In characters. A file that is not JSON Lines is held in memory whole."""
# Control characters, lone surrogates, and marks that break or reorder a line.
_UNFIT_FOR_A_LABEL = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff\x1a]*")
_LIST_OF_OBJECTS = re.compile(r"\[\s*(?=\{)")
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class RecordError(ValueError):
    """One record cannot be read. The others still can."""

    def __init__(self, message: str, text: str = "") -> None:
        super().__init__(message)
        self.is_broken_json = text.lstrip().startswith(("{", "["))
        """Whether the text that could not be read was at least meant as JSON."""


def encoding_of(head: bytes) -> str:
    """A text file's encoding, from its first bytes."""
    return next((name for mark, name in _BYTE_ORDER_MARKS if head.startswith(mark)), "utf-8-sig")


def required(record: JsonObject, key: str) -> Any:
    if record.get(key) is None:
        raise RecordError(f"the key {key!r} is missing")
    return record[key]


def http_status(given: object) -> int:
    status = int(given) if isinstance(given, str) and given.strip().isdecimal() else given
    if not isinstance(status, int | float) or status not in range(100, 1000):
        raise RecordError(f"status {given!r} is not an HTTP status")
    return int(status)


def is_label(text: str) -> bool:
    return 0 < len(text) <= MAX_LABEL and not _UNFIT_FOR_A_LABEL.search(text)


def label(record: JsonObject, key: str) -> str | None:
    """A short name, which may be written as a number."""
    value = record.get(key)
    value = value.strip() if isinstance(value, str) else value
    if value is None or value == "":
        return None
    if isinstance(value, dict | list) or not is_label(str(value)):
        raise RecordError(f"{key} must be printable text of at most {MAX_LABEL} characters")
    return str(value)


def required_label(record: JsonObject, key: str) -> str:
    if (found := label(record, key)) is None:
        raise RecordError(f"the key {key!r} is missing")
    return found


def lower_keys(record: JsonObject) -> JsonObject:
    return {key.strip().lower(): value for key, value in record.items()}


def _record(value: object) -> JsonObject | RecordError:
    return value if isinstance(value, dict) else RecordError("it is not a JSON object")


def _undecodable(text: str) -> RecordError | None:
    """Bytes that are not in the file's encoding arrive as escaped surrogates."""
    if not text.isascii() and re.search("[\udc80-\udcff]", text):
        return RecordError("it is not UTF-8; save the file as UTF-8", text)
    return None


def _is_message(value: object) -> bool:
    return isinstance(value, dict) and "role" in value and ("content" in value or "tool_calls" in value)


def _opens_a_conversation(text: str, start: int) -> bool:
    """Whether the list that opens here is one of messages, and so a single record."""
    if first := _LIST_OF_OBJECTS.match(text, start):
        with suppress(ValueError, RecursionError):
            return _is_message(json.JSONDecoder().raw_decode(text, first.end())[0])
    return False


def _from_document(lines: Iterable[str], line: int) -> Iterator[tuple[int, JsonObject | RecordError]]:
    with io.StringIO() as whole:
        if any(size > DOCUMENT_LIMIT for size in accumulate(map(whole.write, lines))):
            limit = f"{DOCUMENT_LIMIT // 2**20:,} MiB"
            yield line, RecordError(f"it is over {limit} long; save it with one record to a line", "{")
            return
        text = whole.getvalue()
    decoder, pos = json.JSONDecoder(), 0
    while True:
        start = _BETWEEN_RECORDS.match(text, pos).end()  # type: ignore[union-attr]
        line += text.count("\n", pos, start)
        if start == len(text):
            return
        if text[start] in "[]" and not _opens_a_conversation(text, start):
            pos = start + 1
            continue
        try:
            value, pos = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            yield (
                line,
                RecordError(
                    f"it is not JSON, and the rest of the file was not read: {error}", text[start : start + 1]
                ),
            )
            return
        record = {"messages": value} if isinstance(value, list) else _record(value)
        yield line, _undecodable(text[start:pos]) or record
        line += text.count("\n", start, pos)


def json_records(lines: Iterable[str]) -> Iterator[tuple[int, JsonObject | RecordError]]:
    """Each record with the number of its first line, or what is wrong with it."""
    numbered, first = enumerate(lines, 1), True
    for number, line in numbered:
        text = line.strip(" \t\r\n\ufeff\x1a")
        if not text:
            continue
        if first and (text == "{" or re.match(r"\[\s*(?:\[\s*)?(?:\{|\]|$)", text)):
            yield from _from_document(chain([line], (rest for _, rest in numbered)), number)
            return
        first = False
        try:
            yield number, _undecodable(text) or _record(loads(text.removesuffix(",")))
        except ValueError as error:
            with_nan = load_as_python_does(text.removesuffix(",").encode())
            yield number, with_nan or RecordError(f"it is not JSON: {error}", text)


FORMATS = (
    "Toolglass imports its own capture files, HAR files, lists of OpenAI-style messages (as tau-bench has), "
    "SWE-agent and mini-swe-agent trajectories, Inspect logs, and OpenTelemetry GenAI spans as JSON"
)
