"""Parts a model's raw output into its reasoning and its answer, as it arrives."""

import re
from collections.abc import Iterable

CLOSERS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "<|channel>thought": "<channel|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel|>analysis<|message|>": "<|end|>",
}
"""What ends reasoning, by what opens it."""
LONE_CLOSER = "</think>"  # templates may put the opener in the prompt
_HARMONY_OPENERS = tuple(
    f"{start}<|channel|>{name}<|message|>"
    for start in ("", "<|start|>assistant")
    for name in ("final", "commentary")
)
_COMMAND_OPENERS = ("<|START_RESPONSE|>", "<|START_TEXT|>")
_COMMAND_ENDS = ("<|END_RESPONSE|>", "<|END_TEXT|>")
_WRAPPERS = {
    **dict.fromkeys(_HARMONY_OPENERS, (*_HARMONY_OPENERS, "<|return|>")),
    **dict.fromkeys(_COMMAND_OPENERS, (*_COMMAND_OPENERS, *_COMMAND_ENDS)),
}
"""All the markers that a family puts round its answers, by those that an answer can start with."""
_CALL_STARTS = (" to=", "<|START_ACTION|>")


def _undecided(text: str, marks: Iterable[str]) -> int:
    """How much of a text's end could be the start of one of the marks."""
    sizes = (size for mark in marks for size in range(1, len(mark)) if text.endswith(mark[:size]))
    return max(sizes, default=0)


class _Unwrapper:
    """Takes out a family's markers, if the answer starts with one. In a call's values they are only text."""

    def __init__(self, prompt_ending: str = "") -> None:
        self._marks = next(
            (marks for opener, marks in _WRAPPERS.items() if prompt_ending.endswith(opener)), None
        )
        self._held = ""

    def feed(self, text: str, *, final: bool) -> str:
        held, self._held = self._held + text, ""
        if self._marks is None:
            start = held.lstrip()
            opener = next(filter(start.startswith, _WRAPPERS), None)
            if not (opener or final) and any(one.startswith(start) for one in _WRAPPERS):
                self._held = held
                return ""
            self._marks = _WRAPPERS[opener] if opener else ()
        if not (marks := self._marks):
            return held
        if calls := [held.index(start) for start in _CALL_STARTS if start in held]:
            end, self._marks = min(calls), ()
            rest = held[end:]
        else:
            end, rest = len(held) - (0 if final else _undecided(held, (*marks, *_CALL_STARTS))), ""
            self._held = held[end:]
        return re.sub("|".join(map(re.escape, marks)), "", held[:end]) + rest


def without_wrappers(answer: str) -> str:
    """An answer without the markers that its family puts round it."""
    return _Unwrapper().feed(answer, final=True)


class ReasoningSplitter:
    """Each step gives new reasoning and new answer. Their sums do not depend on how the text is cut."""

    def __init__(self, prompt: str) -> None:
        ending = prompt[-100:].rstrip()
        self._closer = next((closer for opener, closer in CLOSERS.items() if ending.endswith(opener)), "")
        self._is_decided = self._trims = bool(self._closer)
        self._held, self._unwrapper = "", _Unwrapper(ending)

    def _decide(self, final: bool) -> None:
        text = self._held.lstrip()
        if opener := next(filter(text.startswith, CLOSERS), None):
            self._held, self._closer, self._trims = text[len(opener) :], CLOSERS[opener], True
        self._is_decided = bool(opener) or final or not any(one.startswith(text) for one in CLOSERS)

    def _take(self, size: int) -> str:
        taken, self._held = self._held[:size], self._held[size:]
        taken = taken.lstrip() if self._trims else taken
        self._trims &= not taken
        return taken

    def feed(self, text: str, *, final: bool = False) -> tuple[str, str]:
        self._held += text
        if not self._is_decided:
            self._decide(final)
        if not self._is_decided:
            return "", ""
        reasoning = ""
        if closer := self._closer:
            if (end := self._held.find(closer)) < 0:
                return self._take(len(self._held) - (0 if final else _undecided(self._held, [closer]))), ""
            reasoning = self._take(end)
            self._held, self._closer, self._trims = self._held[len(closer) :], "", True
        self._held = self._unwrapper.feed(self._held, final=final)
        return reasoning, self._take(len(self._held))
