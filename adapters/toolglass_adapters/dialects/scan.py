"""Finds the calls in a model's text, in one pass from left to right, and judges each by its place."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache
from re import escape
from typing import NamedTuple

import regex

from toolglass_adapters.dialects import pythonic, quoting
from toolglass_adapters.dialects.base import GAP, Dialect, Form, Reader, Tools
from toolglass_adapters.dialects.cursor import Cursor, compiled, unfinished
from toolglass_adapters.dialects.markdown import Fence, Markdown
from toolglass_adapters.dialects.quoting import Doubt
from toolglass_adapters.dialects.reasoning import CLOSERS, LONE_CLOSER
from toolglass_adapters.dialects.registry import BY_NAME, DIALECTS, OPENING_MARKS, OPENING_WORDS, PYTHONIC
from toolglass_adapters.model.tool_names import address
from toolglass_adapters.model.turn import Call

REASONING_OPENS = rf"{GAP}({'|'.join(map(escape, CLOSERS))})"
NOT_MENTIONED = r"(?<![`'\"(])(?<!\w )" + LONE_CLOSER

NO_WORDS_YET = regex.compile(r"(?:[\s,;]|<\|[\w ]{1,32}\|>)*+(?:[`~]++\w*+\s*+)?")
"""The start of an answer that may yet be nothing but calls, in a fence or not."""

_OPENER_AFTER_WORDS = re.compile(r"(?<![`'\"(])(?<!\w )<think>")
_BETWEEN_CALLS = rf"{GAP}(?:[,;]{GAP})?"
_WORD_STARTS = {word[:size] for word in OPENING_WORDS for size in range(1, len(word))}
_ENDS_IN_A_WORD_START = re.compile(rf"(?:{'|'.join(map(escape, sorted(_WORD_STARTS)))})\Z")
_LONGEST_WORD = max(map(len, OPENING_WORDS))


class _Openers(NamedTuple):
    """How to find where any call may start."""

    forms: list[tuple[Dialect, Form]]
    pattern: str
    candidate: re.Pattern[str]
    """Far quicker than `pattern`, and it matches wherever that does."""

    def next_candidate(self, text: str, start: int) -> int | None:
        """Where one may start, also if the text ends part-way through its first word."""
        found = self.candidate.search(text, start)
        cut = _ENDS_IN_A_WORD_START.search(text, max(start, len(text) - _LONGEST_WORD))
        return min((one.start() for one in (found, cut) if one), default=None)


@cache
def _openers(dialect_count: int) -> _Openers:
    """The count is the cache's key: plug-ins only ever add dialects."""
    forms = [(dialect, form) for dialect in DIALECTS[:dialect_count] for form in dialect.forms]
    pattern = "|".join([*(f"(?:{form.marker}{form.payload})" for _, form in forms), NOT_MENTIONED])
    marks = sorted({*OPENING_MARKS, *(form.first_character for _, form in forms)} - {""})
    # With a literal at the start of every branch, the search skips all other characters at once.
    return _Openers(forms, pattern, re.compile("|".join(map(escape, [*marks, *OPENING_WORDS]))))


@dataclass(slots=True)
class Span:
    """A stretch of text that attempts one or more calls."""

    start: int
    end: int
    calls: list[Call]
    doubt: Doubt | None = None
    """None while nothing speaks against its being a call that the model makes."""
    must_be_alone: bool = False
    """It has no markers, and the prompt does not ask for its form."""
    fence: Fence | None = None
    has_own_fence: bool = False
    """The fence is part of its dialect."""
    is_last: bool = False
    """No prose follows it."""

    def cast_doubt(self, doubt: Doubt | None) -> None:
        """The first doubt stands, unless a later one shows that it is no attempt at all."""
        self.doubt = doubt if doubt == Doubt.QUOTED else self.doubt or doubt
        for call in self.calls:
            call.doubt = self.doubt

    def lift_doubt(self) -> None:
        self.doubt = None
        self.cast_doubt(None)

    @property
    def is_attempt(self) -> bool:
        """A doubtful one counts only if it ends the reply. One that prose follows is an example."""
        is_example = self.doubt == Doubt.QUOTED or (self.doubt == Doubt.DISOWNED and self.must_be_alone)
        return self.doubt is None or (self.is_last and not is_example)

    @property
    def parses(self) -> bool:
        return all(call.arguments is not None for call in self.calls)

    @property
    def is_marked(self) -> bool:
        dialect = BY_NAME.get(self.calls[0].dialect or "")
        return dialect is not None and dialect.marked


def gaps_between(text: str, start: int, end: int, spans: Sequence[Span]) -> list[str]:
    """The text before each span, and after the last."""
    starts, ends = [start, *(span.end for span in spans)], [*(span.start for span in spans), end]
    return [text[left:right] for left, right in zip(starts, ends, strict=True)]


def without_spans(text: str, start: int, end: int, spans: Sequence[Span]) -> str:
    return "".join(gaps_between(text, start, end, spans))


def _note_missing_closers(text: str, run: Sequence[Span]) -> None:
    """The last call shows that its tag has a closer, which those before it must then have too."""
    tag = compiled(r"<(\w{1,40})>").match(text, run[-1].start)
    if not (tag and text.endswith(f"</{tag[1]}>", 0, run[-1].end)):
        return
    for span in run[:-1]:
        if span.parses and text.startswith(tag[0], span.start) and text[span.end - 1] != ">":
            span.calls[-1].lacks_marker = True


@dataclass(slots=True)
class Scanner:
    """Reads a text that may still be growing. What comes later can cast a doubt, but never lift one."""

    tools: Tools
    taught: Collection[str] = ()
    spans: list[Span] = field(default_factory=list)
    """Those of the answer. A `</think>` with no opener takes back all that came before it."""
    pos: int = 0
    """How far the text has been read."""
    answer_start: int = 0
    """Where the text after any inline reasoning starts."""
    _stage: str = "start"
    _closer: str = ""
    _run: list[Span] = field(default_factory=list)
    """Calls that stand together, until what follows them shows whether they are only quoted."""
    _markdown: Markdown = field(default_factory=Markdown)
    _prose_start: int = 0
    _open_string: int | None = None
    """How far a string of a broken call is known to reach. Calls in it are part of that argument."""

    @property
    def settled(self) -> int:
        """All before this is prose, reasoning, or in `spans`."""
        return self._run[0].start if self._run else self.pos

    def advance(self, text: str, *, final: bool, cut: bool = False) -> None:
        """Settle as much of `text` as can be. It must extend the text that was given before."""
        while self.pos < len(text) and self._step(Cursor(text, self.pos, final, cut)):
            pass
        if final and self._run:
            self._end_run(Cursor(text, self._run[-1].end, final))
        if final and self.spans:
            self._markdown.feed(text[self._prose_start :] + "\n")
        if final and self._stage == "reasoning":
            self.answer_start = len(text)

    def _step(self, cursor: Cursor) -> bool:
        if self._stage == "start":
            opened = cursor.take(REASONING_OPENS)
            if cursor.starved and not opened:
                return False
            self._stage, self._closer = ("reasoning", CLOSERS[opened[1]]) if opened else ("answer", "")
            self.pos = cursor.pos
            return True
        if self._stage == "reasoning":
            return self._skip_reasoning(cursor)
        if self._stage == "answer":
            if not self._read(cursor, PYTHONIC, pythonic.read_whole_reply):
                return False
            self._stage = "after_call" if self._run else "body"
            return True
        if self._stage == "after_call":
            return self._look_past_call(cursor)
        return self._search(cursor)

    def _look_past_call(self, cursor: Cursor) -> bool:
        cursor.take(_BETWEEN_CALLS)
        opener = cursor.peek(_openers(len(DIALECTS)).pattern)
        if cursor.starved:
            return False
        is_last = not opener or opener[0] == LONE_CLOSER
        if is_last and not self._end_run(Cursor(cursor.text, self.pos, cursor.final)):
            return False
        self._stage = "body"
        return True

    def _is_in_an_argument(self, text: str, start: int) -> bool:
        return self._open_string is not None and not quoting.CLOSING_MARK.search(
            text, self._open_string, start
        )

    def _doubt_of_run(self, before: str, after: Cursor) -> Doubt | None:
        text, last = after.text, self._run[-1]
        is_whole = last.parses or text[last.end - 1] == ">"
        doubt = quoting.doubt_by_place(self._markdown, before, after, is_whole=is_whole)
        earlier = self.spans[-1] if self.spans else None
        if earlier and earlier.doubt and self._open_string is None and quoting.in_one_sentence(before):
            return earlier.doubt if doubt != Doubt.QUOTED else doubt
        return doubt

    def _keep(self, span: Span, text: str, doubt: Doubt | None, has_words_before: bool) -> None:
        markdown, block = self._markdown, text[span.start : span.end].lstrip()
        markdown.feed(text[self._prose_start : span.start])
        span.fence, dialect = markdown.fence, BY_NAME[span.calls[0].dialect or ""]
        span.must_be_alone = not (dialect.marked or dialect.is_trained or dialect.name in self.taught)
        span.cast_doubt(doubt)
        span.has_own_fence = block.startswith("```")
        if span.fence and span.has_own_fence:
            span.cast_doubt(Doubt.QUOTED)
        elif has_words_before and (span.fence or span.must_be_alone):
            span.cast_doubt(Doubt.IN_CODE if span.fence else Doubt.NOT_ALONE)
        span.fence = markdown.pass_over(block) or span.fence
        self.spans.append(span)
        self._prose_start = span.end

    def _end_run(self, after: Cursor) -> bool:
        """Judges the calls that stand together by their place. False if that takes more text."""
        text, first, last = after.text, self._run[0], self._run[-1]
        prose_start = self.spans[-1].end if self.spans else self.answer_start
        before = text[max(prose_start, first.start - quoting.LOOK_BACK) : first.start]
        self._markdown.feed(text[self._prose_start : first.start])
        self._prose_start = first.start
        is_inside = self._is_in_an_argument(text, first.start)
        doubt = Doubt.QUOTED if is_inside else self._doubt_of_run(before, after)
        breaks_at_string = not last.parses and after.peek("[\"']") is not None
        if after.starved and not after.final:
            return False
        self._open_string = last.end if is_inside or (breaks_at_string and doubt != Doubt.QUOTED) else None
        _note_missing_closers(text, self._run)
        for span in self._run:
            self._keep(span, text, doubt, not NO_WORDS_YET.fullmatch(before))
        self._run = []
        return True

    def _skip_reasoning(self, cursor: Cursor) -> bool:
        end = cursor.text.find(self._closer, max(0, self.pos - len(self._closer)))
        if end < 0:
            self.pos = len(cursor.text)
            return False
        self._start_answer(end + len(self._closer))
        return True

    def _start_answer(self, pos: int) -> None:
        self.pos = self.answer_start = self._prose_start = pos
        self._open_string, self._stage = None, "answer"
        self.spans, self._markdown = [], Markdown()

    def _is_quoting_reasoning(self, text: str) -> bool:
        """Whether the `</think>` that comes next is in a fence, or has its opener after other words."""
        self._markdown.feed(text[self._prose_start : self.pos])
        self._prose_start = self.pos
        return self._markdown.fence is not None or _OPENER_AFTER_WORDS.search(text, 0, self.pos) is not None

    def _search(self, cursor: Cursor) -> bool:
        text, openers = cursor.text, _openers(len(DIALECTS))
        found = None
        while found is None:
            if (candidate := openers.next_candidate(text, self.pos)) is None:
                self.pos = len(text)
                return False
            self.pos = cursor.pos = candidate
            found = cursor.peek(openers.pattern)
            if cursor.starved:
                return False
            self.pos += found is None
        if found[0] == LONE_CLOSER:
            if self.answer_start or self._is_quoting_reasoning(text):
                self.pos = found.end()
            else:
                self._start_answer(found.end())
            return True
        dialect, form = next(
            (dialect, form)
            for dialect, form in openers.forms
            if compiled(form.marker + form.payload).match(text, self.pos)
        )
        cursor.take(form.marker)
        if not self._read(cursor, dialect, form.read):
            return False
        was_no_call = self._run and self._run[-1].start < found.start()
        if was_no_call and not self._end_run(Cursor(text, self._run[-1].end, cursor.final)):
            return False
        self.pos = max(cursor.pos, found.start() + 1)
        self._stage = "after_call" if self._run else "body"
        return True

    def _read(self, cursor: Cursor, dialect: Dialect, read: Reader) -> bool:
        """Run a reader. False if it needs more text."""
        calls = read(cursor, self.tools)
        if cursor.starved and not cursor.final:
            return False
        for call in calls:
            call.source, call.dialect = "content", call.dialect or dialect.name
            address(call, self.tools)
        if calls:
            self._run.append(Span(self.pos, cursor.pos, calls))
            self.pos = cursor.pos
        return True


def is_call_marker(text: str) -> bool:
    """Whether a text, such as a stop string, is what a dialect with markers starts a call with."""
    marker = text.strip()
    if len(marker) < 5 or marker[0] not in "<[":
        return False
    forms = (form for dialect, form in _openers(len(DIALECTS)).forms if dialect.marked)
    return marker[-1] in ">]=" and any(
        unfinished(form.marker + form.payload).match(marker, partial=True) for form in forms
    )
