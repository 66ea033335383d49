"""Whether a reply that looks sound gives cause to ask again, where its raw output cannot be seen."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from toolglass.verdicts.prompt_parts import values_in
from toolglass.verdicts.prompt_size import text_at_least
from toolglass.witness.replays import may_be_rounded
from toolglass_adapters.model.turn import Reply

_PER_CALL, _PER_ARGUMENT, _PER_REPLY = 12, 4, 4  # tokens of markup
_USUAL_EXCESS, _MARGIN = 1.4, 1.25
_CLEAN_TRIES = 2


def _kinds_of_value(reply: Reply) -> Iterator[str]:
    """Those that parsers are known to change."""
    for value in (value for call in reply.calls for _, value in values_in(call.arguments, "")):
        if may_be_rounded(value):
            yield "long integer"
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

    def is_raised_by(self, reply: Reply) -> bool:
        is_untried = any(self._tries.get(kind, 0) < _CLEAN_TRIES for kind in _kinds_of_value(reply))
        return is_untried or _excess(reply) > self._most_excess

    def note_unfounded(self, reply: Reply) -> None:
        for kind in set(_kinds_of_value(reply)):
            self._tries[kind] = self._tries.get(kind, 0) + 1
        self._most_excess = max(self._most_excess, _MARGIN * _excess(reply))
