"""Reads Gemma's calls, which are JSON with bare keys, and with a special token where the quotes would be."""

import json
from re import escape

from toolglass_adapters.dialects.base import GAP, NAME, Reader, Tools, broken, parsed
from toolglass_adapters.dialects.cursor import Cursor
from toolglass_adapters.model.turn import Call
from toolglass_adapters.wire.jsonio import loads

HEAD = rf"{GAP}call:({NAME}){GAP}(?=\{{)"
_PLAIN = r'[{}\[\],:]|"(?:[^"\\\n]++|\\.)*+"|([^\s{}\[\],:<"]++)'


def _as_json(cursor: Cursor, quote: str) -> str | None:
    parts, depth = list[str](), 0
    while not parts or depth:
        if cursor.take(GAP + quote):
            if (text := cursor.until(quote)) is None:
                return None
            parts.append(json.dumps(text))
        elif token := cursor.take(rf"{GAP}(?:{_PLAIN})"):
            piece = token[0].strip()
            depth += (piece in "{[") - (piece in "}]")
            is_key = token[1] and cursor.peek(GAP + ":")
            parts.append(
                json.dumps(piece) if is_key else "null" if piece == "None" else piece
            )  # as its template has it
        else:
            return None
    return " ".join(parts)


def reader(quote: str) -> Reader:
    def read(cursor: Cursor, _tools: Tools) -> list[Call]:
        head = cursor.take(HEAD)
        assert head is not None
        text = _as_json(cursor, escape(quote))
        try:
            return [parsed(head[1], loads(text or ""))]
        except ValueError:
            return [broken(head[1], cursor.text[head.end() : cursor.pos], "the arguments do not parse")]

    return read
