"""Takes calls out of a reply's text as it arrives. Nothing is repaired or invented.

A whole reply goes through the same objects as a stream, and what they pass on early is never anything
that later text could change, so the two agree.
"""

import json
import re
import secrets
import string
from collections.abc import Mapping, Sequence
from dataclasses import replace

from toolglass.channels.constraint import ANSWER_KEY
from toolglass.errors import PluginError
from toolglass_adapters.dialects import Scanner, beside, read_text
from toolglass_adapters.dialects.cursor import Cursor
from toolglass_adapters.model.turn import Call, Tool
from toolglass_adapters.protocols.restoring import Restorer

_ALWAYS_RESCAN = 512
_ANSWER_OPENS = rf'\s*+\{{\s*+"{ANSWER_KEY}"\s*+:\s*+"'
_ANSWER_CLOSES = re.compile(r'"\s*(?:\}\s*|\Z)')
# Plain text, a surrogate pair, or one escape. An escape that may be incomplete is left for later.
_STRING_PIECE = re.compile(
    r'([^"\\]+)|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])|(\\)'
)
_MAYBE_INCOMPLETE = re.compile(r"(?:\\u[dD][89abAB][0-9a-fA-F]{2})?(?:\\(?:u[0-9a-fA-F]{0,3})?)?\Z")


def _fresh_id() -> str:
    """An id for a restored call.

    Mistral's templates accept no other form than nine letters and digits, and all others accept it.
    """
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))


class CallRestorer:
    def __init__(self, tools: Mapping[str, Tool], *, takes_calls: bool = True) -> None:
        self._tools, self._takes_calls, self._scanner = tools, takes_calls, Scanner(tools)
        self._text = ""
        self._passed = self._scanned = self._blank = 0
        self._has_call = False

    def _settled(self) -> int:
        """How much of the text is sure to stay text."""
        scanner, size = self._scanner, len(self._text)
        if not self._takes_calls:
            return size
        # Reading a long call again for every token would be quadratic, so the wait grows with it.
        held = self._scanned - scanner.pos
        if self._has_call or (held > _ALWAYS_RESCAN and size - self._scanned < held // 8):
            return self._passed
        self._scanned = size
        try:
            scanner.advance(self._text, final=False)
        except PluginError:  # the reply stays text, and its verdict names the plug-in
            self._takes_calls = False
            return size
        # From the first call on, all is held: a later `</think>` can still show it to have been musing.
        first = next((span for span in scanner.spans if span.parses), None)
        scanner.spans.clear()
        self._has_call = first is not None
        end = first.start if first else scanner.settled
        # White space is no content if only calls follow it.
        if self._passed or self._text[self._blank : end].strip():
            return end
        self._blank = end
        return 0

    def feed(self, text: str) -> str:
        whole, self._text = self._text, ""  # held only here, it grows in place and is not copied
        whole += text
        self._text = whole
        start, self._passed = self._passed, self._settled()
        return self._text[start : self._passed]

    def abandon(self) -> str:
        return self._text[self._passed :]

    def finish(self, reasoning: str, native: Sequence[Call], *, cut: bool = False) -> tuple[str, list[Call]]:
        if not self._takes_calls:
            return "", []
        try:
            reading = read_text(self._text, reasoning, self._tools, cut=cut)
        except PluginError:
            return self.abandon(), []
        taken = [span for span in reading.spans if span.parses and beside(native, span.calls)]
        found = [call for span in taken for call in span.calls] if reading.spans else reading.calls
        calls = [call for call in beside(native, found) if call.arguments is not None]
        starts, ends = [self._passed, *(span.end for span in taken)], [*(span.start for span in taken), None]
        rest = "".join(self._text[start:end] for start, end in zip(starts, ends, strict=True))
        if taken and not self._passed and not rest.strip():
            rest = ""
        return rest, [replace(call, id=_fresh_id()) for call in calls]


class AnswerRestorer:
    """Restores the reply of a constrained channel.

    On a constrained channel, `{"answer": "…"}` is ordinary content. Anything else may be a call.
    """

    def __init__(self, calls: Restorer) -> None:
        self._calls = calls
        self._held, self._stage = "", "deciding"

    def _decode(self, *, final: bool) -> str:
        """The string's text so far, leaving in `_held` what cannot be read yet."""
        held, pos, out = self._held, 0, []
        while (piece := _STRING_PIECE.match(held, pos)) and (final or not _MAYBE_INCOMPLETE.match(held, pos)):
            out.append(json.loads(f'"{piece[2]}"') if piece[2] else piece[0])
            pos = piece.end()
        self._held = held[pos:]
        return "".join(out)

    def feed(self, text: str) -> str:
        if self._stage == "other":
            return self._calls.feed(text)
        self._held += text
        if self._stage == "deciding":
            cursor = Cursor(self._held, 0, final=False)
            if cursor.take(_ANSWER_OPENS):
                self._held, self._stage = self._held[cursor.pos :], "answer"
            elif not cursor.starved:
                held, self._held, self._stage = self._held, "", "other"
                return self._calls.feed(held)
        return self._decode(final=False) if self._stage == "answer" else ""

    def abandon(self) -> str:
        if self._stage != "answer":
            return self._held + self._calls.abandon()
        text, closing = self._decode(final=True), _ANSWER_CLOSES.match(self._held)
        return text + self._held[closing.end() if closing else 0 :]

    def finish(self, reasoning: str, native: Sequence[Call], *, cut: bool = False) -> tuple[str, list[Call]]:
        if self._stage == "answer":
            return self.abandon(), []
        text = self._calls.feed(self._held)
        rest, calls = self._calls.finish(reasoning, native, cut=cut)
        return text + rest, calls


def final_answer(content: str) -> str | None:
    """The text of a constrained reply that is an answer, or None if it is not one."""
    if not Cursor(content, 0, final=True).peek(_ANSWER_OPENS):
        return None
    restorer = AnswerRestorer(CallRestorer({}))
    return restorer.feed(content) + restorer.abandon()
