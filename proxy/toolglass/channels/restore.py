"""Takes calls out of a reply's text as it arrives. Nothing is repaired or invented.

A whole reply goes through the same objects as a stream, and what they pass on does not depend on how the
text is cut, so the two agree.
"""

import json
import re
import secrets
import string
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from toolglass.channels.constraint import ANSWER_KEY
from toolglass.errors import PluginError
from toolglass_adapters.dialects import Scanner, beside, read_text
from toolglass_adapters.dialects.cursor import Cursor
from toolglass_adapters.dialects.reasoning import LONE_CLOSER
from toolglass_adapters.dialects.scan import Span, without_spans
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


def with_fresh_ids(calls: Iterable[Call]) -> list[Call]:
    return [replace(call, id=_fresh_id()) for call in calls]


class CallRestorer:
    """Prose is passed on as it comes, and calls are kept for the end.

    A `</think>` with no opener shows that earlier calls were only mused on. Those that prose has overtaken
    by then are put back in front of it. With `waits`, nothing overtakes a call until it has come.
    """

    def __init__(
        self,
        tools: Mapping[str, Tool],
        *,
        takes_calls: bool = True,
        waits: bool = False,
        most: int | None = None,
    ) -> None:
        self._tools, self._takes_calls, self._waits, self._most = tools, takes_calls, waits, most
        self._scanner, self._text = Scanner(tools), ""
        self._passed = self._seen = self._scanned = 0
        self._waiting: list[Span] = []
        self._overtaken: list[Span] = []
        self._is_answering = False

    def _prose_until(self, end: int) -> str:
        """Passes prose on, with what waited for it. White space is no content if only calls are beside it."""
        is_blank, self._seen = not self._text[self._seen : end].strip(), end
        if (is_blank and not self._passed) or (self._waiting and (is_blank or self._waits)):
            return ""
        passed, self._passed = without_spans(self._text, self._passed, end, self._waiting), end
        self._overtaken += self._waiting
        self._waiting = []
        return passed

    def _read_until(self, end: int, spans: list[Span]) -> str:
        passed = []
        for span in spans:
            if span.parses:
                passed.append(self._prose_until(span.start))
                self._waiting.append(span)
                self._seen = span.end
        spans.clear()
        return "".join([*passed, self._prose_until(end)])

    def _put_back(self, spans: Iterable[Span]) -> str:
        return "".join(self._text[span.start : span.end] for span in spans)

    def _advance(self, *, final: bool, cut: bool = False) -> str:
        scanner, passed = self._scanner, ""
        self._scanned = len(self._text)
        scanner.advance(self._text, final=final, cut=cut)
        if not (self._is_answering or scanner.may_be_reasoning):
            if scanner.mused or self._waiting or self._overtaken:
                passed = self._read_until(scanner.answer_start - len(LONE_CLOSER), scanner.mused)
                passed += self._put_back(self._overtaken)
            self._is_answering, self._waits, self._waiting, self._overtaken = True, False, [], []
        return passed + self._read_until(scanner.settled, scanner.spans)

    def feed(self, text: str) -> str:
        if not self._takes_calls:
            return text
        whole, self._text = self._text, ""  # held only here, it grows in place and is not copied
        whole += text
        self._text = whole
        # Reading a long call again for every token would be quadratic, so the wait grows with it.
        held = self._scanned - self._scanner.pos
        if held > _ALWAYS_RESCAN and len(whole) - self._scanned < held // 8:
            return ""
        try:
            return self._advance(final=False)
        except PluginError:  # the reply stays text, and its verdict names the plug-in
            return self.abandon()

    def abandon(self) -> str:
        held = self._put_back(self._overtaken) + self._text[self._passed :] if self._takes_calls else ""
        self._takes_calls = False
        return held

    def finish(
        self, text: str, reasoning: str, native: Sequence[Call], *, cut: bool = False
    ) -> tuple[str, list[Call]]:
        if not self._takes_calls:
            return text, []
        self._text += text
        try:
            reading = read_text(self._text, reasoning, self._tools, cut=cut)
        except PluginError:
            return self.abandon(), []
        rest = self._advance(final=True, cut=cut)
        taken = {span.start: span for span in reading.spans if span.parses and beside(native, span.calls)}
        found = [call for span in taken.values() for call in span.calls] if reading.spans else reading.calls
        calls = [call for call in beside(native, found) if call.arguments is not None]
        rest += self._put_back(span for span in self._overtaken if span.start not in taken)
        ahead = [span for start, span in taken.items() if start >= self._passed]
        rest += without_spans(self._text, self._passed, len(self._text), ahead)
        if taken and not self._passed and not rest.strip():
            rest = ""
        return rest, with_fresh_ids(calls[: self._most])


def _opens_an_answer(text: str) -> bool:
    return Cursor(text, 0, final=True).peek(_ANSWER_OPENS) is not None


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

    def finish(
        self, text: str, reasoning: str, native: Sequence[Call], *, cut: bool = False
    ) -> tuple[str, list[Call]]:
        if self._stage == "answer" or (self._stage == "deciding" and _opens_an_answer(self._held + text)):
            return self.feed(text) + self.abandon(), []
        return self._calls.finish(self._held + text, reasoning, native, cut=cut)


def final_answer(content: str) -> str | None:
    """The text of a constrained reply that is an answer, or None if it is not one."""
    if not _opens_an_answer(content):
        return None
    restorer = AnswerRestorer(CallRestorer({}))
    return restorer.feed(content) + restorer.abandon()
