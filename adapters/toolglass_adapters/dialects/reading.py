"""Reads a whole reply's text, and settles which of the calls in it the model is sure to have made."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import regex

from toolglass_adapters.dialects.base import Tools
from toolglass_adapters.dialects.cursor import compiled
from toolglass_adapters.dialects.markdown import fenced_lines
from toolglass_adapters.dialects.quoting import CLOSING_MARK, Doubt
from toolglass_adapters.dialects.reasoning import CLOSERS, LONE_CLOSER
from toolglass_adapters.dialects.scan import (
    NOT_MENTIONED,
    REASONING_OPENS,
    Scanner,
    Span,
    gaps_between,
    without_spans,
)
from toolglass_adapters.model.turn import Call

_CALL_LANGUAGES = re.compile(r"|json\w?|xml|tool\w*|function\w*")
_LEFTOVERS = r"(?:[\s,;]|<\|[\w ]{1,32}\|>|</tool_call>|</s>)*+"
_NO_WORDS = regex.compile(_LEFTOVERS)
_ONE_FENCE = regex.compile(rf"\s*+(`{{3,}}+|~{{3,}}+)\w*+{_LEFTOVERS}(?:\1[`~]*+{_LEFTOVERS})?")
_ONLY_CLOSERS = regex.compile(r"(?:<[^<>]{1,40}>|\W)*+")
_PROSE_AFTER_A_BREAK = re.compile(r"(?:```|\n[ \t]*\n)\s*+\w")
_ELEMENTS = {
    "<!--": "-->",
    **{f"<{name}>": f"</{name}>" for name in ("pre", "code", "blockquote", "example")},
}
_ENCLOSERS = _ELEMENTS | CLOSERS


@dataclass(frozen=True, slots=True)
class Reading:
    """What a reply's text holds."""

    answer: str
    """The content without inline reasoning."""
    text: str
    """The text that `finds` point into: the content, or the reasoning where there is no answer."""
    finds: list[Span]
    """All that were not seen at once to be quoted."""
    is_only_calls: bool = False
    """The answer has no words beside them."""

    @property
    def attempts(self) -> list[Span]:
        return [span for span in self.finds if span.is_attempt]

    @property
    def calls(self) -> list[Call]:
        return [call for span in self.attempts for call in span.calls]

    @property
    def spans(self) -> list[Span]:
        """Where the attempts stand in the content. Empty for calls found in reasoning."""
        return self.attempts if self.answer.strip() else []


def _mark_the_last(gaps: list[str], spans: Sequence[Span]) -> None:
    for span, gap in zip(spans[::-1], gaps[:0:-1], strict=True):
        if not (_ONLY_CLOSERS.fullmatch(gap) if span.parses else not _PROSE_AFTER_A_BREAK.search(gap)):
            return
        span.is_last = True


def _settle_by_form(text: str, start: int, spans: Sequence[Span]) -> None:
    """A fence, or a call with no markers, must be the whole answer."""
    is_broken_off = not spans[-1].parses and spans[-1].is_last
    prose = without_spans(text, start, spans[-1].end if is_broken_off else len(text), spans)
    is_whole = _NO_WORDS.fullmatch(prose) is not None and len({span.has_own_fence for span in spans}) == 1
    has_sure_one = any(span.doubt is None and not span.must_be_alone for span in spans)
    is_fenced = all(span.fence and not span.has_own_fence for span in spans)
    is_one_fence = is_fenced and _ONE_FENCE.fullmatch(prose) is not None
    for span in spans:
        fence = span.fence
        is_example = fence and fence.has_text_after and (span.is_marked or span.doubt == Doubt.DISOWNED)
        announces_another = span.must_be_alone and has_sure_one
        if fence and not _CALL_LANGUAGES.fullmatch(fence.language):
            span.cast_doubt(Doubt.QUOTED if fence.is_closed or not span.is_marked else Doubt.IN_CODE)
        elif is_example or announces_another:
            span.cast_doubt(Doubt.QUOTED)
        elif fence and not (is_one_fence or span.has_own_fence):
            span.cast_doubt(Doubt.IN_CODE)
        elif span.must_be_alone and not (is_whole or is_one_fence):
            span.cast_doubt(Doubt.NOT_ALONE)
    if is_one_fence and all(span.parses and span.doubt is None for span in spans):
        spans[0].start, spans[-1].end = start, len(text)


def _doubt_unclear_ends(text: str, gaps: list[str], spans: Sequence[Span]) -> None:
    """A closing marker with no call of its own shows that the calls before it may be parts of one value."""
    closers = {mark for span in spans for mark in CLOSING_MARK.findall(text, span.start, span.end)}
    has_broken, is_open = any(not span.parses for span in spans), False
    for span, gap in zip(spans[::-1], gaps[:0:-1], strict=True):
        if not span.parses:  # what follows it is its own rest
            is_open = False
            continue
        own_end = [mark for mark in closers if text.endswith(mark, 0, span.end)]
        rest = gap.lstrip().removeprefix(own_end[0]) if own_end else gap  # models do double their last tag
        is_open |= any(has_broken or mark in closers for mark in CLOSING_MARK.findall(rest))
        if is_open:
            span.cast_doubt(Doubt.UNCLEAR_END)


def _doubt_the_enclosed(gaps: list[str], spans: Sequence[Span]) -> None:
    """In an HTML element that shows text, or in a second stretch of reasoning."""
    for opener, closer in _ENCLOSERS.items():
        inside: list[Span] | None = None
        for gap, span in zip(gaps, [*spans, None], strict=True):
            if inside is not None and closer in gap:
                for one in inside:
                    one.cast_doubt(Doubt.SET_APART)
                inside = None
            if inside is None and gap.rfind(opener) > gap.rfind(closer):
                inside = []
            if inside is not None and span:
                inside.append(span)


def _doubt_the_fenced(gaps: list[str], spans: Sequence[Span]) -> None:
    masked, places, line = [], [], 0
    for gap in gaps[:-1]:
        # A call may come right after the fence that closes a block.
        masked.append(gap.replace("\r", "") + ("\n" if gap.endswith(("```", "~~~")) else "") + "call")
        places.append(line := line + masked[-1].count("\n"))
    fenced = set[int]().union(*fenced_lines("".join(masked)))
    for span, place in zip(spans, places, strict=True):
        if place in fenced and (span.fence is None or span.has_own_fence):
            span.cast_doubt(Doubt.IN_CODE)


def _doubt_what_may_be_reasoning(
    gaps: list[str], spans: Sequence[Span], cut: bool, *, may_be_open: bool
) -> None:
    """The prompt may have opened reasoning, which the limit then cut, or whose end passed for a mention."""
    is_before_an_end = False
    for span, gap in zip(spans[::-1], gaps[:0:-1], strict=True):
        is_before_an_end |= may_be_open and LONE_CLOSER in gap
        if is_before_an_end or (cut and not span.is_last):
            span.cast_doubt(Doubt.UNFINISHED)


def _finds(text: str, scanner: Scanner, cut: bool) -> list[Span]:
    if spans := scanner.spans:
        gaps = gaps_between(text, scanner.answer_start, len(text), spans)
        _mark_the_last(gaps, spans)
        _doubt_the_enclosed(gaps, spans)
        _doubt_the_fenced(gaps, spans)
        _doubt_unclear_ends(text, gaps, spans)
        _doubt_what_may_be_reasoning(gaps, spans, cut, may_be_open=not scanner.answer_start)
        _settle_by_form(text, scanner.answer_start, spans)
    return [span for span in spans if span.doubt != Doubt.QUOTED]


def _scan(text: str, tools: Tools, cut: bool = False, taught: Collection[str] = ()) -> Scanner:
    scanner = Scanner(tools, taught)
    scanner.advance(text, final=True, cut=cut)
    return scanner


def _unwrapped(reasoning: str) -> str:
    if opened := compiled(REASONING_OPENS).match(reasoning):
        return reasoning[opened.end() :].removesuffix(CLOSERS[opened[1]])
    return reasoning.removesuffix(LONE_CLOSER)


def without_reasoning(content: str) -> str:
    """The content after any inline reasoning."""
    if opened := compiled(REASONING_OPENS).match(content):
        return content.partition(CLOSERS[opened[1]])[2]
    return compiled(NOT_MENTIONED).split(content, 1)[-1] if LONE_CLOSER in content else content


def read_text(
    content: str, reasoning: str, tools: Tools, *, cut: bool = False, taught: Collection[str] = ()
) -> Reading:
    """The calls in a reply's content, or those that end its reasoning when there is no content.

    `taught` names the dialects with no markers in which the prompt asks for calls.
    """
    scanner = _scan(content, tools, cut, taught)
    answer = content[scanner.answer_start :]
    if answer.strip():
        finds = _finds(content, scanner, cut)
        prose = without_spans(content, scanner.answer_start, len(content), finds)
        return Reading(answer, content, finds, _NO_WORDS.fullmatch(prose) is not None)
    thought = reasoning + _unwrapped(content[: scanner.answer_start])
    finds = _finds(thought, _scan(thought, tools, cut, taught), cut)
    for span in finds:
        span.is_last &= not (cut and span.parses)  # it was still thinking
        span.cast_doubt(None if span.is_last else Doubt.MUSED)
        for call in span.calls:
            call.source = "reasoning"
    return Reading(answer, thought, finds)


def quoted_calls(text: str, tools: Tools) -> list[Call]:
    """Every call that stands in a text, whether it is made or not."""
    return [call for span in _scan(text, tools).spans for call in span.calls]


def examples_in(prompt: str) -> list[tuple[Call, str]]:
    """The calls that a prompt shows, each with the text of its block. Nothing in a prompt is reasoning."""
    text = "." + prompt.replace(LONE_CLOSER, "")
    return [(call, text[span.start : span.end]) for span in _scan(text, {}).spans for call in span.calls]
