"""Takes the witness's addition out of a reply, whole or as it streams, and keeps the tokens."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from toolglass.errors import PluginError
from toolglass.witness.tapping import TappedRequest
from toolglass_adapters.model.events import Event
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.protocols.decoding import Decoder
from toolglass_adapters.stacks.revealing import Piece, Prompt
from toolglass_adapters.wire.jsonio import as_count, as_object, dumps

MARKER = re.compile(r"(?:<[^<>]{1,60}>|\[[^\[\]]{1,60}\])+")


class TapReader:
    """Follows one reply. What it gives back is what the harness would have got without the witness."""

    def __init__(self, tapped: TappedRequest) -> None:
        self._tapped = tapped
        self.pieces: list[Piece] = []
        self.counted: int | None = None
        """The reply's count of its tokens, where only the witness asked for it."""
        self.prompt: Prompt | None = None
        self.problem: str | None = None
        """Why the pieces cannot be trusted."""

    def give_up(self, why: str) -> None:
        self.pieces, self.problem = [], why

    def read(self, parsed: Sequence[Event], decoder: Decoder) -> list[Event]:
        """Takes the addition out of events, and has the decoder read what is left."""
        tapped, kept = self._tapped, []
        for event in parsed:
            data, is_whole = event.data, event.kind == "whole"
            if tapped.adds_a_count and data.get("usage") and not (data.get("choices") or is_whole):
                self.counted = as_count(as_object(data["usage"]).get("completion_tokens"))
                continue
            before = dumps(data)
            try:
                self.prompt = self.prompt or (tapped.tap.prompt_in(data) if tapped.tap.prompt_in else None)
                self.pieces += (pieces := tapped.tap.take(data))
            except PluginError as error:
                self.problem, pieces = str(error), []
            decoder.read(event)
            if tapped.adds and (pieces or dumps(data) != before):
                if pieces and event.kind == "empty":  # it came only to carry them
                    continue
                event.raw = dumps(data) if is_whole else decoder.framing.write(data, event.name)
            kept.append(event)
        return kept


class Tokens(NamedTuple):
    """The model's tokens, without the end token."""

    parts: list[str | list[int]]
    """Text, and between it the runs of ids that the stack has yet to spell."""
    cut: bool
    pieces: Sequence[Piece] = ()

    def has_whole(self, marker: str) -> bool:
        """Whether one token may be all of it. One that has only an id could be any marker."""
        return any(isinstance(piece, int) or marker.encode() in piece for piece in self.pieces)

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


def tokens_of(pieces: Sequence[Piece], tapped: TappedRequest, reply: Reply) -> Tokens:
    limit = tapped.request.max_tokens
    cut = reply.finish == "length" or bool(limit and max(len(pieces), reply.completion_tokens or 0) >= limit)
    stop_string = any(isinstance(reply.closing.get(key), str) for key in ("stop_reason", "matched_stop"))
    if tapped.tap.has_end_token and not (cut or stop_string) and pieces and isinstance(pieces[-1], int):
        pieces = pieces[:-1]
    parts: list[str | list[int]] = []
    for are_ids, run in groupby(pieces, lambda piece: isinstance(piece, int)):
        found: list[Any] = list(run)
        parts.append(found if are_ids else b"".join(found).decode(errors="replace"))
    return Tokens(parts, cut, pieces)


def adds_up(pieces: Sequence[Piece], tapped: TappedRequest, counted: int | None) -> bool:
    """Whether the tokens shown are all that the reply counts. With any missing, a value could be too.

    A stack need not show its end token, a stop string's tokens, or those that are part of one character.
    """
    if counted is None or not tapped.tap.by_token:
        return True
    shown = b"".join(piece for piece in pieces if isinstance(piece, bytes))
    merged, tap = len(shown) - len(shown.decode(errors="ignore")), tapped.tap
    end_token = not (tap.has_end_token and tap.may_skip_tokens)
    return counted - len(pieces) <= end_token + merged + max(map(len, tapped.request.stop), default=0)
