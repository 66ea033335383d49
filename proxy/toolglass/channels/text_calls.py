"""Decides which calls in a reply's text the harness may be given. An agent runs whatever is delivered."""

import re
from collections.abc import Sequence
from functools import cached_property

from toolglass_adapters.dialects import Doubt, Reading, Span
from toolglass_adapters.dialects.reading import quoted_calls
from toolglass_adapters.dialects.reasoning import LONE_CLOSER
from toolglass_adapters.model.turn import Call, Request

_WORD = re.compile(r"[A-Za-z0-9]+")
_ASCII_WORD = re.compile(r"[A-Za-z]{3,}")
_OWN_FENCE = re.compile(r"\A\s*```\w*")
_DECORATION = re.compile(
    r"\\+(?:[nrt]|u[0-9a-fA-F]{4})|(?:^|(?<=\\n))[ \t]*(?:\S{1,200}[:-])?\d+(?:[\t|:→-]|\\t)", re.M
)
"""What a harness adds to the text of a file: escapes, and a number for each line."""


def _is_same(one: Call, other: Call) -> bool:
    return one.name == other.name and one.arguments == other.arguments


def _letters(text: str) -> str:
    return "".join(_WORD.findall(_DECORATION.sub("", text)))


class _Shown:
    """A text that the model was shown. Histories are long, so it is read only if it may hold a call."""

    def __init__(self, text: str, request: Request) -> None:
        self._text, self._tools = text, request.tools

    @cached_property
    def _letters(self) -> str:
        return _letters(self._text)

    @cached_property
    def _calls(self) -> list[Call]:
        return quoted_calls(self._text, self._tools)

    def has(self, span: Span, block: str, words: Sequence[Sequence[str]]) -> bool:
        """Layout does not count, and nor does the way in which several calls are grouped."""
        if not any(all(word in self._text for word in needed) for needed in words):
            return False
        return _letters(block) in self._letters or any(
            _is_same(call, shown) and (shown.dialect == call.dialect or not span.is_marked)
            for shown in self._calls
            for call in span.calls
        )


def _words_of(call: Call, block: str) -> list[str]:
    """Some that any text with this call must have: its first marker or key, its name, and its longest."""
    own = sorted(set(_ASCII_WORD.findall(_DECORATION.sub(" ", call.raw))), key=len)[-3:]
    return [*own, *_ASCII_WORD.findall(block[:40])[:1], call.name]


def _doubt_repeats(reading: Reading, request: Request) -> None:
    """A call that the model read somewhere is not its own, unless it has made that call before.

    A user may well dictate a call, so there it takes words of the model's own beside it.
    """
    doubts = {"tool": Doubt.FROM_A_RESULT} | ({} if reading.is_only_calls else {"user": Doubt.FROM_THE_USER})
    shown = [(_Shown(one.text, request), doubts[one.role]) for one in request.messages if one.role in doubts]
    earlier = [call for message in request.messages for call in message.calls]
    for span in reading.finds:
        is_own = all(any(_is_same(call, made) for made in earlier) for call in span.calls)
        if span.parses and not (span.doubt or is_own):
            block = _OWN_FENCE.sub("", reading.text[span.start : span.end], 1)
            words = [_words_of(call, block) for call in span.calls]
            span.cast_doubt(next((doubt for text, doubt in shown if text.has(span, block, words)), None))


def _doubt_the_followers(reading: Reading) -> None:
    """To leave out a backup and deliver the deletion after it would be worse than to deliver neither."""
    has_doubt = False
    for span in reading.finds:
        if has_doubt and span.doubt is None:
            span.cast_doubt(Doubt.AFTER_A_DOUBT)
        has_doubt |= may_be_meant(span)


def may_be_meant(span: Span) -> bool:
    """Whether it is in doubt, though a stack's parser might well take it."""
    return span.doubt not in (None, Doubt.QUOTED, Doubt.MUSED) and not span.must_be_alone


def _doubt_unfinished(reading: Reading, request: Request, cut: bool) -> None:
    """The last turn can show that the prompt opens reasoning, and that the stack leaves it in the content."""
    last = next((message.text for message in reversed(request.messages) if message.role == "assistant"), "")
    if LONE_CLOSER in last and "<think>" not in last and LONE_CLOSER not in reading.text:
        for span in reading.finds:
            span.cast_doubt(Doubt.UNFINISHED if cut or not span.is_last else None)


def _doubt_beside(reading: Reading, native: Sequence[Call]) -> None:
    """For text that the stack's parser left beside the calls that it did read. It is mostly talk of them."""
    for span in reading.finds if native else ():
        repeats = all(any(_is_same(call, made) for made in native) for call in span.calls)
        if repeats or span.must_be_alone or span.calls[0].source == "reasoning":
            span.cast_doubt(Doubt.QUOTED)
        elif not reading.is_only_calls or span.fence:
            span.cast_doubt(Doubt.BESIDE_A_CALL)


def weigh(reading: Reading, request: Request, native: Sequence[Call], *, cut: bool) -> Reading:
    """Adds the doubts that only the request, or the calls that the stack read, can raise."""
    if reading.finds:
        _doubt_unfinished(reading, request, cut)
        _doubt_beside(reading, native)
        _doubt_repeats(reading, request)
        _doubt_the_followers(reading)
    return reading


def trust_the_parser(reading: Reading, native: Sequence[Call]) -> list[Span]:
    """The finds in a raw output that the stack's parser took for calls. They are no longer in doubt."""
    left, by_start = list(native), dict[int, Span]()
    for is_certain, is_exact in ((True, True), (True, False), (False, True), (False, False)):
        for span in reading.finds:
            if (span.doubt is None) != is_certain or span.start in by_start:
                continue
            for call in span.calls:
                alike = [
                    made for made in left if (_is_same(call, made) if is_exact else call.name == made.name)
                ]
                if alike:
                    left.remove(alike[0])
                    by_start[span.start] = span
    taken = list(by_start.values())
    for span in taken:
        span.lift_doubt()
    dialects = {span.calls[0].dialect for span in taken}
    for span in reading.finds if taken else ():
        if span.calls[0].dialect not in dialects and span.parses:
            span.cast_doubt(Doubt.QUOTED if span.must_be_alone else Doubt.BESIDE_A_CALL)
    return taken


def forbids(request: Request, call: Call) -> str | None:
    """Why a request leaves no room for a call, worded to follow "since"."""
    names = {call.name, call.namespace, f"{call.namespace}.{call.name}"}
    if request.format_field:
        return f"`{request.format_field}` asks for an answer"
    if request.choice == "none" or (request.chosen_tool and request.chosen_tool not in names):
        return "`tool_choice` does not allow it"
    if request.allowed_tools is not None and not names.intersection(request.allowed_tools):
        return "it is not among the `allowed_tools`"
    return None


def deliverable(reading: Reading, request: Request) -> list[Span]:
    return [
        span
        for span in reading.finds
        if span.parses and span.doubt is None and not any(forbids(request, call) for call in span.calls)
    ]
