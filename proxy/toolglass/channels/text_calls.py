"""Decides which calls in a reply's text the harness may be given. An agent runs whatever is delivered."""

import re
from collections.abc import Sequence

from toolglass_adapters.dialects import Doubt, Reading, Span
from toolglass_adapters.dialects.reading import quoted_calls
from toolglass_adapters.dialects.reasoning import LONE_CLOSER
from toolglass_adapters.model.turn import Call, Request

_WORD = re.compile(r"[^\W_]+")
_OWN_FENCE = re.compile(r"\s*```\w*")
_DECORATION = re.compile(r"\\+[nrt]|(?:^|(?<=\\n))[ \t]*(?:\S{1,200}[:-])?\d+(?:[\t|:→-]|\\t)", re.M)
"""What a harness adds to the text of a file: escapes, and a number for each line."""


def _is_same(one: Call, other: Call) -> bool:
    return one.name == other.name and one.arguments == other.arguments


def _letters(text: str) -> str:
    return "".join(_WORD.findall(_DECORATION.sub("", text)))


def _stands_in(result: str, span: Span, block: str, request: Request) -> bool:
    """Layout does not count, and nor does the way in which several calls are grouped."""
    if not any(call.name in result for call in span.calls):
        return False
    letters = _letters(block[own.end() :] if (own := _OWN_FENCE.match(block)) else block)
    if letters in _letters(result):
        return True
    return any(
        _is_same(call, shown) and (shown.dialect == call.dialect or not span.is_marked)
        for shown in quoted_calls(result, request.tools)
        for call in span.calls
    )


def _doubt_repeats(reading: Reading, request: Request) -> None:
    """A call that the model read somewhere is not its own, unless it has made that call before."""
    results = [message.text for message in request.messages if message.role == "tool"]
    earlier = [call for message in request.messages for call in message.calls]
    for span in reading.finds:
        if span.doubt or all(any(_is_same(call, made) for made in earlier) for call in span.calls):
            continue
        block = reading.text[span.start : span.end]
        if span.parses and any(_stands_in(result, span, block, request) for result in results):
            span.cast_doubt(Doubt.FROM_A_RESULT)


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
    return reading


def trust_the_parser(reading: Reading, native: Sequence[Call]) -> list[Span]:
    """The finds in a raw output that the stack's parser took for calls. They are no longer in doubt."""
    left, taken = list(native), list[Span]()
    for is_certain, is_exact in ((True, True), (True, False), (False, True), (False, False)):
        for span in reading.finds:
            if (span.doubt is None) != is_certain or any(span is one for one in taken):
                continue
            for call in span.calls:
                alike = [
                    made for made in left if (_is_same(call, made) if is_exact else call.name == made.name)
                ]
                if alike:
                    left.remove(alike[0])
                    taken.append(span)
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
