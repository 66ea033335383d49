"""Whether a reply that looks sound gives cause to ask again, where its raw output cannot be seen."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from toolglass.verdicts.prompt_parts import values_in
from toolglass.verdicts.prompt_size import text_at_least
from toolglass.witness.replays import is_past_floats
from toolglass_adapters.model.turn import Reply

_PER_CALL, _PER_ARGUMENT, _PER_REPLY = 12, 4, 4  # tokens of markup
_USUAL_EXCESS, _MARGIN = 1.4, 1.25
_CLEAN_TRIES = 2
_PAUSE = 60  # messages of the same conversation
_LONG = "long integer"


def _kinds_of_value(reply: Reply) -> Iterator[str]:
    """Those that parsers are known to change."""
    for value in (value for call in reply.calls for _, value in values_in(call.arguments, "")):
        if is_past_floats(value):
            yield _LONG
        elif isinstance(value, str) and value[:1].isspace():
            yield "leading white space"
        elif isinstance(value, str) and value[-1:].isspace():
            yield "trailing white space"
        elif isinstance(value, str) and "\n" in value:
            yield "lines that may have been trimmed"


def _excess(reply: Reply) -> float:
    """Its count of tokens, over a rough count of those that its text and calls take."""
    texts = [reply.content, reply.reasoning, *(f"{call.name} {call.raw}" for call in reply.calls)]
    markup = sum(_PER_CALL + _PER_ARGUMENT * len(call.arguments or ()) for call in reply.calls)
    return (reply.completion_tokens or 0) / (_PER_REPLY + markup + sum(map(text_at_least, texts)))


@dataclass(slots=True)
class Doubts:
    """For one model and API. What has been asked about in vain stops being a cause, which bounds the cost."""

    _tries: dict[str, int] = field(default_factory=dict)
    _most_excess: float = _USUAL_EXCESS
    _in_vain: tuple[int, ...] = ()
    """The history of the last turn that was asked about in vain."""

    def is_raised_by(self, reply: Reply, history: tuple[int, ...] = ()) -> bool:
        untried = {kind for kind in _kinds_of_value(reply) if self._tries.get(kind, 0) < _CLEAN_TRIES}
        since = len(history) - len(self._in_vain)
        is_too_soon = self._in_vain and history[: len(self._in_vain)] == self._in_vain and 0 < since < _PAUSE
        return _LONG in untried or (not is_too_soon and (bool(untried) or _excess(reply) > self._most_excess))

    def note_unfounded(self, reply: Reply, history: tuple[int, ...] = ()) -> None:
        for kind in set(_kinds_of_value(reply)):
            self._tries[kind] = self._tries.get(kind, 0) + 1
        self._most_excess, self._in_vain = max(self._most_excess, _MARGIN * _excess(reply)), history
