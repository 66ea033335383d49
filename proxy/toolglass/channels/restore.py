"""Takes calls out of a reply's text as it arrives. Nothing is repaired or invented.

A whole reply goes through the same objects as a stream, and what they pass on does not depend on how the
text is cut, so the two agree.
"""

import json
import re
import secrets
import string
import typing
from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from toolglass.channels.constraint import ANSWER_KEY
from toolglass.channels.text_calls import deliverable, may_be_meant, weigh
from toolglass.errors import PluginError
from toolglass_adapters.dialects import Scanner, read_text
from toolglass_adapters.dialects.cursor import Cursor
from toolglass_adapters.dialects.scan import NO_WORDS_YET, without_spans
from toolglass_adapters.model.turn import Call, Request

_ALWAYS_RESCAN = 512
_ANSWER_OPENS = rf'\s*+\{{\s*+"{ANSWER_KEY}"\s*+:\s*+"'
_ANSWER_CLOSES = re.compile(r'"\s*(?:\}\s*|\Z)')
# Plain text, a surrogate pair, or one escape. An escape that may be incomplete is left for later.
_STRING_PIECE = re.compile(
    r'([^"\\]+)|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])|(\\)'
)
_MAYBE_INCOMPLETE = re.compile(r"(?:\\u[dD][89abAB][0-9a-fA-F]{2})?(?:\\(?:u[0-9a-fA-F]{0,3})?)?\Z")


class Restorer(typing.Protocol):
    """Follows the text of one choice. All that it returns, in order, is the content for the harness."""

    def feed(self, text: str) -> str:
        """The text that can be passed on now."""

    def white_space(self) -> str:
        """What is held, if that is only white space, which is not worth making anything else wait."""

    def before_a_call(self) -> str:
        """A native call comes next. Gives what was held, unless that can still be a call."""

    def finish(
        self, text: str, reasoning: str, native: Sequence[Call], *, cut: bool
    ) -> tuple[str, list[Call]]:
        """The rest of the text, and the calls that were taken out of it, each with a fresh id.

        `text` is all of a whole reply, and nothing in a stream.
        """

    def abandon(self) -> str:
        """The reply failed, so whatever was held back stays text."""


def _fresh_id() -> str:
    """An id for a restored call.

    Mistral's templates accept no other form than nine letters and digits, and all others accept it.
    """
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))


def with_fresh_ids(calls: Iterable[Call]) -> list[Call]:
    return [replace(call, id=_fresh_id()) for call in calls]


class CallRestorer:
    """Passes prose on as it comes. From the first call that may be delivered, all is held until the end.

    Only the end shows whether it is a call, and if it is not, the text must arrive whole and in its order.
    """

    def __init__(self, request: Request, *, takes_calls: bool = True, taught: Collection[str] = ()) -> None:
        self._request, self._takes_calls, self._taught = request, takes_calls, taught
        self._scanner, self._text = Scanner(request.tools, taught), ""
        self._passed = self._scanned = 0

    def _prose_end(self) -> int:
        scanner, end = self._scanner, self._scanner.settled
        if scanner.spans:
            later = scanner.spans[bisect_left(scanner.spans, self._passed, key=lambda span: span.start) :]
            # One that is in doubt is held too: `auto` may yet get it as a call from the stack's own parser.
            held = (one for one in later if one.doubt is None or (may_be_meant(one) and not one.fence))
            end = next((span.start for span in held if span.parses), end)
        # White space, or a fence, is no content if only calls are beside it.
        has_no_words = NO_WORDS_YET.fullmatch(self._text, scanner.answer_start, end)
        return max(self._passed, scanner.answer_start if has_no_words else end)

    def feed(self, text: str) -> str:
        if not self._takes_calls:
            return text
        whole, self._text = self._text, ""  # held only here, it grows in place and is not copied
        whole += text
        self._text = whole
        # Reading a long call again for every token would be quadratic, so the wait grows with it.
        held = self._scanned - self._passed
        if held > _ALWAYS_RESCAN and len(whole) - self._scanned < held // 8:
            return ""
        self._scanned = len(whole)
        try:
            self._scanner.advance(whole, final=False)
        except PluginError:  # the reply stays text, and its verdict names the plug-in
            return self.abandon()
        start, self._passed = self._passed, self._prose_end()
        return whole[start : self._passed]

    def before_a_call(self) -> str:
        """Beside a native call, text with words in it makes none."""
        has_words = self._text[self._scanner.answer_start : self._passed].strip()
        return self.abandon() if has_words else self.white_space()

    def white_space(self) -> str:
        if not (self._takes_calls and (held := self._text[self._passed :]).isspace()):
            return ""
        self._passed = len(self._text)
        return held

    def abandon(self) -> str:
        held = self._text[self._passed :] if self._takes_calls else ""
        self._takes_calls = False
        return held

    def finish(
        self, text: str, reasoning: str, native: Sequence[Call], *, cut: bool = False
    ) -> tuple[str, list[Call]]:
        if not self._takes_calls:
            return text, []
        self._text += text
        try:
            reading = read_text(self._text, reasoning, self._request.tools, cut=cut, taught=self._taught)
            weigh(reading, self._request, native, cut=cut)
        except PluginError:
            return self.abandon(), []
        has_room = self._request.parallel or not native
        taken = deliverable(reading, self._request) if has_room else []
        rest = without_spans(self._text, self._passed, len(self._text), taken if reading.spans else [])
        calls = [call for span in taken for call in span.calls]
        if calls and not (self._passed or rest.strip()):
            rest = ""
        return rest, with_fresh_ids(calls if self._request.parallel else calls[:1])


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

    def before_a_call(self) -> str:
        return self._calls.before_a_call() if self._stage == "other" else ""

    def white_space(self) -> str:
        return ""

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
    restorer = AnswerRestorer(CallRestorer(Request()))
    return restorer.feed(content) + restorer.abandon()
