"""Undoes Content-Encoding on a copy of a body, for analysis, in bounded memory."""

import zlib
from collections.abc import Callable

import brotli
import zstandard

from toolglass_adapters.wire.headers import Headers

MAX_DECODED = 256 * 2**20

MAX_VALUES = 5_000_000
"""Parsed, a JSON value takes a hundred bytes of memory, however few it takes on the wire."""


class UndecodableError(ValueError):
    """The body cannot be read here, which says nothing about the model or the stack."""


def _gzip(data: bytes, limit: int) -> bytes:
    out = bytearray()
    while data and len(out) <= limit:  # a gzip body may hold several members
        member = zlib.decompressobj(wbits=47)
        out += member.decompress(data, limit + 1 - len(out))
        data = member.unused_data
    return bytes(out)


def _deflate(data: bytes, limit: int) -> bytes:
    try:
        return zlib.decompressobj().decompress(data, limit + 1)
    except zlib.error:  # some servers leave out the zlib wrapper
        return zlib.decompressobj(wbits=-15).decompress(data, limit + 1)


def _brotli(data: bytes, limit: int) -> bytes:
    return bytes(brotli.Decompressor().process(data, output_buffer_limit=limit + 1))


def _zstd(data: bytes, limit: int) -> bytes:
    reader, out = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True), bytearray()
    while len(out) <= limit and (block := reader.read(2**20)):
        out += block
    return bytes(out)


_DECODERS: dict[str, Callable[[bytes, int], bytes]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "br": _brotli,
    "zstd": _zstd,
    "identity": lambda data, _limit: data,
}


def _unpacked(body: bytes, declared: str, limit: int) -> bytes:
    for coding in reversed(declared.lower().replace(",", " ").split()):
        if coding not in _DECODERS:
            raise UndecodableError(f"its content encoding {coding!r} is not one that Toolglass reads")
        try:
            body = _DECODERS[coding](body, limit)
        except (zlib.error, brotli.error, zstandard.ZstdError) as error:
            raise UndecodableError(f"it is not valid {coding}: {error}") from error
        if len(body) > limit:
            raise UndecodableError(f"it unpacks to more than {limit // 2**20} MB")
    return body


def decode_body(body: bytes, headers: Headers, limit: int = MAX_DECODED) -> bytes:
    """The body without its content codings, and fit to parse. One that was cut short gives what it holds."""
    if codings := [value for name, value in headers if name == "content-encoding"]:
        body = body and _unpacked(body, ",".join(codings), limit)
    if len(body) > MAX_VALUES and sum(map(body.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise UndecodableError(f"it has more than {MAX_VALUES:,} commas and opening brackets")
    return body
