"""Takes the witness's addition out of a reply, whole or as it streams, and keeps the tokens."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from toolglass.witness.asking import Asking
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.protocols import sse
from toolglass_adapters.protocols.base import error_in
from toolglass_adapters.stacks.revealing import Piece
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_object, dumps, loads_exact

MARKER = re.compile(r"(?:<[^<>]{1,60}>|\[[^\[\]]{1,60}\])+")


def _parsed(data: bytes) -> JsonObject | None:
    """An object with every digit of its integers, as it may have to be written again."""
    try:
        found = loads_exact(data.decode())
    except ValueError:
        return None
    return found if isinstance(found, dict) else None


class ReplyReader:
    """Follows one reply. What it gives back is what the harness would have got without the witness."""

    def __init__(self, asking: Asking) -> None:
        self._asking, self._per_line = asking, asking.protocol.event_per_line
        self._framer = asking.protocol.framer()
        self.pieces: list[Piece] = []
        self.has_content = False
        """Whether the stream has said anything that a client would notice, errors aside."""
        self.error: str | None = None
        self.counted: int | None = None
        """The reply's count of its tokens, where only the witness asked for it."""

    def _take(self, event: JsonObject) -> tuple[bool, bool]:
        """Takes the output out of an event. Says whether that changed it, and whether there was any."""
        before = dumps(event)
        self.pieces += (pieces := self._asking.tap.take(event))
        return self._asking.adds and dumps(event) != before, bool(pieces)

    def whole(self, body: bytes) -> bytes:
        event = _parsed(body)
        return dumps(event) if event is not None and self._take(event)[0] else body

    def _event(self, raw: bytes) -> bytes:
        name, data = self._asking.protocol.name_and_data(raw)
        if (event := _parsed(data)) is None:
            self.has_content |= bool(data.strip())
            return raw
        if self._asking.adds_a_count and event.get("usage") and not event.get("choices"):
            self.counted = as_count(as_object(event["usage"]).get("completion_tokens"))
            return b""
        changed, had_output = self._take(event)
        is_blank, error = self._asking.protocol.is_blank(event), error_in(event)
        self.error = self.error or error
        self.has_content |= not (is_blank or error)
        if not changed:
            return raw
        if is_blank and had_output:
            return b""
        return dumps(event) + b"\n" if self._per_line else sse.encode(event, name.decode(errors="replace"))

    def feed(self, data: bytes) -> bytes:
        return b"".join([self._event(raw) for raw in self._framer.feed(data)])

    def close(self) -> bytes:
        """The rest of a stream whose last event lacks its ending."""
        return self._event(rest) if (rest := self._framer.rest()) else b""


class RawOutput(NamedTuple):
    """The model's tokens, without the end token."""

    parts: list[str | list[int]]
    """Text, and between it the runs of ids that the stack has yet to spell."""
    cut: bool

    @property
    def unspelled(self) -> list[list[int]]:
        return [part for part in self.parts if isinstance(part, list)]

    def text(self, spellings: Sequence[str] = ()) -> str:
        """The whole text, given that of each run in `unspelled`.

        Among tokens that have text, one without is a special marker, or else text that a later token repeats.
        """
        runs, is_mixed = iter(spellings), len(self.parts) > 1
        spelled = [part if isinstance(part, str) else next(runs, "") for part in self.parts]
        return "".join(
            text
            for part, text in zip(self.parts, spelled, strict=True)
            if isinstance(part, str) or not is_mixed or MARKER.fullmatch(text)
        )


def output_of(pieces: Sequence[Piece], asking: Asking, reply: Reply) -> RawOutput:
    limit = asking.request.max_tokens
    cut = reply.finish == "length" or bool(limit and max(len(pieces), reply.completion_tokens or 0) >= limit)
    stop_string = any(isinstance(reply.closing.get(key), str) for key in ("stop_reason", "matched_stop"))
    if asking.tap.has_end_token and not (cut or stop_string) and pieces and isinstance(pieces[-1], int):
        pieces = pieces[:-1]
    parts: list[str | list[int]] = []
    for are_ids, run in groupby(pieces, lambda piece: isinstance(piece, int)):
        found: list[Any] = list(run)
        parts.append(found if are_ids else b"".join(found).decode(errors="replace"))
    return RawOutput(parts, cut)


def adds_up(pieces: Sequence[Piece], asking: Asking, counted: int | None) -> bool:
    """Whether the tokens shown are all that the reply counts. With any missing, a value could be too.

    A stack need not show its end token, a stop string's tokens, or those that are part of one character.
    """
    if counted is None:
        return True
    shown = b"".join(piece for piece in pieces if isinstance(piece, bytes))
    merged, tap = len(shown) - len(shown.decode(errors="ignore")), asking.tap
    end_token = not (tap.has_end_token and tap.may_skip_tokens)
    return counted - len(pieces) <= end_token + merged + max(map(len, asking.request.stop), default=0)
