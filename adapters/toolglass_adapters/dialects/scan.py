"""Finds the calls in a model's text, in one pass from left to right."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from re import escape
from typing import NamedTuple

from toolglass_adapters.dialects import pythonic, quoting
from toolglass_adapters.dialects.base import GAP, Dialect, Form, Reader, Tools
from toolglass_adapters.dialects.cursor import Cursor, compiled, unfinished
from toolglass_adapters.dialects.reasoning import CLOSERS, LONE_CLOSER
from toolglass_adapters.dialects.registry import BY_NAME, DIALECTS, OPENING_MARKS, OPENING_WORDS, PYTHONIC
from toolglass_adapters.model.tool_names import address
from toolglass_adapters.model.turn import Call

_REASONING_OPENS = rf"{GAP}({'|'.join(map(escape, CLOSERS))})"
_NOT_MENTIONED = r"(?<![`'\"(])(?<!\w )" + LONE_CLOSER

_BETWEEN_CALLS = rf"{GAP}(?:[,;]{GAP})?"
_WORD_STARTS = "|".join(word[:size] for word in OPENING_WORDS for size in range(1, len(word)))


class _Openers(NamedTuple):
    """How to find where any call may start."""

    forms: list[tuple[Dialect, Form]]
    pattern: str
    candidate: re.Pattern[str]
    """Far quicker than `pattern`, and it matches wherever that could."""


@cache
def _openers(dialect_count: int) -> _Openers:
    """The count is the cache's key: plug-ins only ever add dialects."""
    forms = [(dialect, form) for dialect in DIALECTS[:dialect_count] for form in dialect.forms]
    pattern = "|".join([*(f"(?:{form.marker}{form.payload})" for _, form in forms), _NOT_MENTIONED])
    marks = escape(OPENING_MARKS + "".join(form.first_character for _, form in forms))
    return _Openers(forms, pattern, re.compile(rf"[{marks}]|{'|'.join(OPENING_WORDS)}|(?:{_WORD_STARTS})\Z"))


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of text that attempts one or more calls."""

    start: int
    end: int
    calls: list[Call]

    @property
    def parses(self) -> bool:
        return all(call.arguments is not None for call in self.calls)

    @property
    def is_marked(self) -> bool:
        dialect = BY_NAME.get(self.calls[0].dialect or "")
        return dialect is not None and dialect.marked


def without_spans(text: str, start: int, end: int, spans: Sequence[Span]) -> str:
    starts, ends = [start, *(span.end for span in spans)], [*(span.start for span in spans), end]
    return "".join(text[left:right] for left, right in zip(starts, ends, strict=True))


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
    """Reads a text that may still be growing. What it has passed never depends on what comes later."""

    tools: Tools
    keeps_quoted: bool = False
    spans: list[Span] = field(default_factory=list)
    mused: list[Span] = field(default_factory=list)
    """Those that a `</think>` with no opener took back."""
    pos: int = 0
    """How far the text has been read."""
    answer_start: int = 0
    """Where the text after any inline reasoning starts."""
    _stage: str = "start"
    _closer: str = ""
    _run: list[Span] = field(default_factory=list)
    """Calls that stand together, until what follows them shows whether they are only quoted."""
    _prose_start: int = 0
    _quote_end: int | None = None
    _open_string: int | None = None
    """How far a string of a broken call is known to reach. Calls in it are part of that argument."""

    @property
    def settled(self) -> int:
        """All before this is prose, reasoning, or in `spans`."""
        return self._run[0].start if self._run else self.pos

    @property
    def may_be_reasoning(self) -> bool:
        """Whether a `</think>` with no opener could still show all the text so far to be reasoning."""
        return not self.answer_start

    def advance(self, text: str, *, final: bool, cut: bool = False) -> None:
        """Settle as much of `text` as can be. It must extend the text that was given before."""
        while self.pos < len(text) and self._step(Cursor(text, self.pos, final, cut)):
            pass
        if final and self._run:
            self._end_run(Cursor(text, self._run[-1].end, final))
        if final and self._stage == "reasoning":
            self.answer_start = len(text)

    def _step(self, cursor: Cursor) -> bool:
        if self._stage == "start":
            opened = cursor.take(_REASONING_OPENS)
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
        return self._open_string is not None and not quoting.closes_a_call(text[self._open_string : start])

    def _end_run(self, after: Cursor) -> bool:
        """Keeps the calls that stand together, unless they are quoted. False if that takes more text."""
        text, first, last = after.text, self._run[0], self._run[-1]
        is_inside = self._is_in_an_argument(text, first.start)
        is_quoted = (
            is_inside
            or (self._quote_end is not None and quoting.in_one_sentence(text[self._quote_end : first.start]))
            or quoting.is_quoted(
                text[max(self._prose_start, first.start - quoting.LOOK_BACK) : first.start],
                after,
                is_whole=last.parses or text[last.end - 1] == ">",
                is_marked=first.is_marked,
            )
        )
        breaks_at_string = not last.parses and after.peek("[\"']") is not None
        if after.starved and not after.final:
            return False
        self._open_string = last.end if is_inside or (breaks_at_string and not is_quoted) else None
        self._quote_end = last.end if is_quoted and not is_inside else None
        if self.keeps_quoted or not is_quoted:
            _note_missing_closers(text, self._run)
            self.spans += self._run
            self._prose_start = last.end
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
        self._quote_end = self._open_string = None
        self._stage = "answer"
        self.mused, self.spans = self.spans, []

    def _search(self, cursor: Cursor) -> bool:
        text, openers = cursor.text, _openers(len(DIALECTS))
        found = None
        while found is None:
            candidate = openers.candidate.search(text, self.pos)
            self.pos = cursor.pos = candidate.start() if candidate else len(text)
            found = cursor.peek(openers.pattern) if candidate else None
            if cursor.starved or not candidate:
                return False
            self.pos += found is None
        if found[0] == LONE_CLOSER:
            if self.answer_start:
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


@dataclass(frozen=True, slots=True)
class Reading:
    """What a reply's text holds."""

    answer: str
    """The content without inline reasoning."""
    calls: list[Call]
    spans: list[Span]
    """Where the calls stand in the content. Empty for calls found in reasoning."""


def beside(native: Sequence[Call], found: list[Call]) -> list[Call]:
    """Beside native calls, reasoning is only musing, and text that repeats one is no second call."""
    made = [(call.name, call.arguments) for call in native]
    return [
        call
        for call in found
        if not (made and (call.source == "reasoning" or (call.name, call.arguments) in made))
    ]


def _scan(text: str, tools: Tools, cut: bool) -> Scanner:
    scanner = Scanner(tools)
    scanner.advance(text, final=True, cut=cut)
    return scanner


def quoted_calls(text: str, tools: Tools) -> list[Call]:
    """The calls of a text that makes none, but may quote some."""
    scanner = Scanner(tools, keeps_quoted=True)
    scanner.advance(text, final=True)
    return [call for span in scanner.spans for call in span.calls]


def _unwrapped(reasoning: str) -> str:
    if opened := compiled(_REASONING_OPENS).match(reasoning):
        return reasoning[opened.end() :].removesuffix(CLOSERS[opened[1]])
    return reasoning.removesuffix(LONE_CLOSER)


def without_reasoning(content: str) -> str:
    """The content after any inline reasoning."""
    if opened := compiled(_REASONING_OPENS).match(content):
        return content.partition(CLOSERS[opened[1]])[2]
    return compiled(_NOT_MENTIONED).split(content, 1)[-1] if LONE_CLOSER in content else content


def read_text(content: str, reasoning: str, tools: Tools, *, cut: bool = False) -> Reading:
    """The calls in a reply's content, or in its reasoning when there is no content."""
    scanner = _scan(content, tools, cut)
    answer = content[scanner.answer_start :]
    if answer.strip():
        return Reading(answer, [call for span in scanner.spans for call in span.calls], scanner.spans)
    thought = reasoning + _unwrapped(content[: scanner.answer_start])
    spans = _scan(thought, tools, cut).spans
    if cut and spans and thought[spans[-1].end :].strip():  # it was still thinking
        spans = []
    calls = [call for span in spans for call in span.calls]
    for call in calls:
        call.source = "reasoning"
    return Reading(answer, calls, [])


def is_call_marker(text: str) -> bool:
    """Whether a text, such as a stop string, is what a dialect with markers starts a call with."""
    marker = text.strip()
    if len(marker) < 5 or marker[0] not in "<[":
        return False
    forms = (form for dialect, form in _openers(len(DIALECTS)).forms if dialect.marked)
    return marker[-1] in ">]=" and any(
        unfinished(form.marker + form.payload).match(marker, partial=True) for form in forms
    )


def examples_in(prompt: str) -> list[tuple[Call, str]]:
    """The calls that a prompt shows, each with the text of its block. Nothing in a prompt is reasoning."""
    text, scanner = "." + prompt.replace(LONE_CLOSER, ""), Scanner({}, keeps_quoted=True)
    scanner.advance(text, final=True)
    return [(call, text[span.start : span.end]) for span in scanner.spans for call in span.calls]
