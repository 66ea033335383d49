"""Finds the calls in a model's text, in one pass from left to right."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from re import escape
from typing import NamedTuple

from toolglass_adapters.dialects import pythonic
from toolglass_adapters.dialects.base import GAP, Dialect, Form, Reader, Tools
from toolglass_adapters.dialects.cursor import Cursor, compiled
from toolglass_adapters.dialects.registry import DIALECTS, OPENING_MARKS, OPENING_WORDS, PYTHONIC
from toolglass_adapters.model.turn import Call

_REASONING = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "<|channel>thought": "<channel|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel|>analysis<|message|>": "<|end|>",
}
_REASONING_OPENS = rf"{GAP}({'|'.join(map(escape, _REASONING))})"
_LONE_CLOSER = "</think>"  # templates may put the opener in the prompt
_NOT_MENTIONED = r"(?<![`'\"(])(?<!\w )" + _LONE_CLOSER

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


@dataclass(slots=True)
class Scanner:
    """Reads a text that may still be growing. What it has passed never depends on what comes later."""

    tools: Tools
    spans: list[Span] = field(default_factory=list)
    pos: int = 0
    """All before this is settled: it is prose, reasoning, or in `spans`."""
    answer_start: int = 0
    """Where the text after any inline reasoning starts."""
    _stage: str = "start"
    _closer: str = ""

    def advance(self, text: str, *, final: bool, cut: bool = False) -> None:
        """Settle as much of `text` as can be. It must extend the text that was given before."""
        while self.pos < len(text) and self._step(Cursor(text, self.pos, final, cut)):
            pass
        if final and self._stage == "reasoning":
            self.answer_start = len(text)

    def _step(self, cursor: Cursor) -> bool:
        if self._stage == "start":
            opened = cursor.take(_REASONING_OPENS)
            if cursor.starved and not opened:
                return False
            self._stage, self._closer = ("reasoning", _REASONING[opened[1]]) if opened else ("answer", "")
            self.pos = cursor.pos
            return True
        if self._stage == "reasoning":
            return self._skip_reasoning(cursor)
        if self._stage == "answer":
            if not self._read(cursor, PYTHONIC, pythonic.read_whole_reply):
                return False
            self._stage = "body"
            return True
        return self._search(cursor)

    def _skip_reasoning(self, cursor: Cursor) -> bool:
        end = cursor.text.find(self._closer, max(0, self.pos - len(self._closer)))
        if end < 0:
            self.pos = len(cursor.text)
            return False
        self._start_answer(end + len(self._closer))
        return True

    def _start_answer(self, pos: int) -> None:
        self.pos = self.answer_start = pos
        self._stage = "answer"
        self.spans.clear()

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
        if found[0] == _LONE_CLOSER:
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
        self.pos = max(cursor.pos, found.start() + 1)
        return True

    def _read(self, cursor: Cursor, dialect: Dialect, read: Reader) -> bool:
        """Run a reader. False if it needs more text."""
        calls = read(cursor, self.tools)
        if cursor.starved and not cursor.final:
            return False
        for call in calls:
            call.source, call.dialect = "content", call.dialect or dialect.name
        if calls:
            self.spans.append(Span(self.pos, cursor.pos, calls))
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


def _unwrapped(reasoning: str) -> str:
    if opened := compiled(_REASONING_OPENS).match(reasoning):
        return reasoning[opened.end() :].removesuffix(_REASONING[opened[1]])
    return reasoning.removesuffix(_LONE_CLOSER)


def without_reasoning(content: str) -> str:
    """The content after any inline reasoning."""
    if opened := compiled(_REASONING_OPENS).match(content):
        return content.partition(_REASONING[opened[1]])[2]
    return compiled(_NOT_MENTIONED).split(content, 1)[-1] if _LONE_CLOSER in content else content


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


def examples_in(prompt: str) -> list[tuple[Call, str]]:
    """The calls that a prompt shows, each with the text of its block. Nothing in a prompt is reasoning."""
    text = "." + prompt.replace(_LONE_CLOSER, "")
    return [
        (call, text[span.start : span.end])
        for span in _scan(text, {}, cut=False).spans
        for call in span.calls
    ]
