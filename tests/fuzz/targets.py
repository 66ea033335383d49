"""What must hold for any bytes. Each target takes them and asserts, and has seeds to start from."""

import tempfile
from pathlib import Path
from zlib import crc32

from tests.support import wire
from tests.support.protocols import request
from tests.support.restoring import Restoring, rewritten
from toolglass.channels.restore import AnswerRestorer, CallRestorer
from toolglass.config.sections import RecordPolicy
from toolglass.recorder.pipeline import prepared
from toolglass.spool.reader import SpoolFile
from toolglass.spool.writer import CHECKED_FROM, HEADER, MAGIC, POLICY_HEADER, RECORD_MARK, encode_record
from toolglass.store.db import rows
from toolglass.store.db.rows import as_rows
from toolglass.verdicts import classify
from toolglass_adapters.dialects import read_text
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.model.turn import Request
from toolglass_adapters.protocols import CHAT, PROTOCOLS, protocol_for
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.protocols.framing import SSE

TOOLS = CHAT.read_request(wire.request()).tools
CORPUS = [one for one in map(wire.recorded, wire.RECORDS) if protocol_for(one.method, one.path)]
BETWEEN = b"\0\0"
_DESCRIBED = RecordPolicy().model_dump_json().encode()
SPOOL_HEAD = MAGIC + b"\2" + POLICY_HEADER.pack(len(_DESCRIBED), crc32(_DESCRIBED)) + _DESCRIBED
GOOD_ID = "f" * 24
GOOD_RECORD = encode_record(GOOD_ID, {"started_us": 1}, [b"asked", b"said", b"", b""], last=True)


def events(data):
    """Framing loses nothing, and a stream has the same events however it is cut."""
    framer, framed = SSE.framer(), []
    for piece in wire.pieces(data, 1 + len(data) % 7):
        framed += framer.feed(piece)
    framed.append(framer.rest())
    assert b"".join(framed) == data
    if b"\xef\xbb\xbf" not in data:  # only the start of a stream may have a BOM
        assert [event for raw in framed for event in SSE.contents(raw)] == list(SSE.contents(data))


def protocols(data):
    """A request and its reply always get a verdict, and a channel either takes them or says why not."""
    protocol = PROTOCOLS[data[0] % len(PROTOCOLS) if data else 0]
    asked, _, said = data[1:].partition(BETWEEN)
    fields = {"request_body": asked, "response_body": said, "ending": "complete"}
    as_rows(
        classify(
            Exchange("id", 0, path=protocol.path_suffix, status=(200, 200, 500)[len(data) % 3], **fields)
        )
    )
    try:
        rewritten(channel := ("text", "constrained")[len(data) % 2], protocol, asked)
    except RewriteError:
        assert asked != wire.as_bytes(wire.request())
    rewrite = rewritten(channel, protocol, request(protocol.name))
    protocol.read_reply(Restoring(rewrite).stream([said]))
    protocol.read_reply(Restoring(rewrite).whole(said))


def _restored(restorer, pieces):
    passed = "".join(map(restorer.feed, pieces))
    rest, calls = restorer.finish("", "", [])
    return passed + rest, [(call.name, call.raw) for call in calls]


def dialects(data):
    """Streamed and whole text give the same calls, and text with no call is passed on unchanged."""
    text = data.decode(errors="replace")
    read_text("", text, TOOLS, cut=True)
    pieces = wire.pieces(text, 1 + len(data) % 5)
    whole = _restored(CallRestorer(Request(tools=TOOLS)), [text])
    assert _restored(CallRestorer(Request(tools=TOOLS)), pieces) == whole
    assert whole[1] or whole[0] == text
    streamed, at_once = (
        _restored(AnswerRestorer(CallRestorer(Request(tools=TOOLS))), one) for one in (pieces, [text])
    )
    assert streamed == at_once


def _with_good_checksums(data):
    """Or no mutation would get past them."""
    fixed, at = bytearray(data), 0
    while (at := data.find(RECORD_MARK, at)) >= 0 and at + HEADER.size <= len(data):
        end = at + HEADER.size + HEADER.unpack_from(data, at)[1]
        fixed[at + 8 : at + 12] = crc32(data[at + CHECKED_FROM : end]).to_bytes(4, "little")
        at += 1
    return bytes(fixed)


def spool(data):
    """Whatever comes before it, a good record is found. What is read can be stored."""
    with tempfile.TemporaryDirectory() as folder:
        content = _with_good_checksums(data) if len(data) % 2 else data
        (path := Path(folder) / "any.log").write_bytes(SPOOL_HEAD + content + GOOD_RECORD)
        file, found = SpoolFile(path), []
        while not file.exhausted:
            found += file.read_batch()
        file.close()
    assert GOOD_ID in [exchange.id for exchange in found]
    for item in prepared(found, file.policy):
        rows.recorded_values(item.exchange)


def _spooled(one):
    fields = {"started_us": 1, "path": one.path, "run": "r", "request_headers": [["a", "b"]]}
    start = encode_record(one.id, fields, [one.request_body[:200], b"", b"", b""], last=False)
    end = {"status": 200, "ending": "complete", "duration_ms": 1.5}
    return start + encode_record(one.id, end, [b"", one.response_body[:200], b"", b""], last=True)


def _said(one):
    return protocol_for(one.method, one.path).read_reply(one.response_body).content.encode(errors="replace")


def _both_sides(one):
    number = PROTOCOLS.index(protocol_for(one.method, one.path))
    return bytes([number]) + one.request_body + BETWEEN + one.response_body


TARGETS = {
    "events": (
        events,
        lambda: [one.response_body for one in CORPUS if SSE.is_stream(one.response_body)],
    ),
    "protocols": (protocols, lambda: map(_both_sides, CORPUS)),
    "dialects": (dialects, lambda: [*map(_said, CORPUS), b'{"answer": "a \\ud83d\\ude00"}']),
    "spool": (spool, lambda: [_spooled(one) + b" " * pad for one in CORPUS[:5] for pad in (0, 1)]),
}
