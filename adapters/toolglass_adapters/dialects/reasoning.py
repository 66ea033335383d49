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
_ANSWER_OPENERS = (
    *(
        f"{start}<|channel|>{name}<|message|>"
        for start in ("", "<|start|>assistant")
        for name in ("final", "commentary")
    ),
    "<|START_RESPONSE|>",
    "<|START_TEXT|>",
)
_END_MARKS = ("<|END_RESPONSE|>", "<|END_TEXT|>", "<|return|>")
_WRAPPERS = re.compile("|".join(map(re.escape, (*_ANSWER_OPENERS, *_END_MARKS))))


def _undecided(text: str, marks: Iterable[str]) -> int:
    """How much of a text's end could be the start of one of the marks."""
    sizes = (size for mark in marks for size in range(1, len(mark)) if text.endswith(mark[:size]))
    return max(sizes, default=0)


def without_wrappers(answer: str) -> str:
    """An answer without the markers that some families put round it."""
    return _WRAPPERS.sub("", answer)


class ReasoningSplitter:
    """Each step gives new reasoning and new answer. Their sums do not depend on how the text is cut."""

    def __init__(self, prompt: str) -> None:
        ending = prompt[-100:].rstrip()
        self._closer = next((closer for opener, closer in CLOSERS.items() if ending.endswith(opener)), "")
        self._is_decided = self._trims = bool(self._closer)
        self._held = ""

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
        self._held = without_wrappers(self._held)
        waiting = (
            0 if final or "<" not in self._held else _undecided(self._held, (*_ANSWER_OPENERS, *_END_MARKS))
        )
        return reasoning, self._take(len(self._held) - waiting)
