"""Whether a replay drew the same sample as the reply that it repeats. Only then does it count."""

import re
from collections.abc import Hashable, Mapping

from toolglass.channels.prompt_repairs import LONG_INTEGER
from toolglass.verdicts.differences import LOST, as_if_lost
from toolglass.verdicts.prompt_parts import kinds_in, values_in
from toolglass.verdicts.said import accounts_for
from toolglass_adapters.dialects import read_text
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.model.turn import Reply, Request, Tool
from toolglass_adapters.wire.jsonio import dumps

_QUOTED = 24
_WORD = re.compile(r"[A-Za-z0-9]+")


def _calls(reply: Reply) -> object:
    """Without their namespaces, which only one API has a field for."""
    return [
        (
            call.name.rpartition(".")[2],
            call.raw if call.arguments is None else dumps(call.arguments, sort_keys=True),
        )
        for call in reply.calls
    ]


def _gist(reply: Reply) -> object:
    ending = "stop" if reply.finish == "calls" else reply.finish
    return reply.content.strip(), reply.reasoning.strip(), _calls(reply), ending, reply.error


def is_same_reply(first: Reply, replay: Reply) -> bool:
    """Whether two replies say the same, and where both are counted, in as many tokens."""
    counts = {first.completion_tokens, replay.completion_tokens} - {None}
    return _gist(first) == _gist(replay) and len(counts) <= 1


def recurs(first: Reply, again: Reply, *, is_failure: bool) -> bool:
    """Whether a fresh sample gives the harness what the first one did.

    The words around a failure may differ a little. A reply that looks sound must be just as long.
    """
    if (first.error is not None or not first.finish) and (again.error is not None or not again.finish):
        return not (first.error and again.error) or first.error[:_QUOTED] == again.error[:_QUOTED]
    tokens = first.completion_tokens or 0, again.completion_tokens or 0
    is_as_long = not all(tokens) or abs(tokens[0] - tokens[1]) <= (max(tokens) // 4 if is_failure else 0)
    is_text_alike = bool(first.calls) or first.content.strip() == again.content.strip()
    has_ended = first.finish is not None and again.finish is not None
    return has_ended and is_as_long and is_text_alike and _calls(first) == _calls(again)


def is_past_floats(value: object) -> bool:
    """Whether it is a number so large that a float may have been made of it."""
    return isinstance(value, int | float) and abs(value) >= LONG_INTEGER


def is_the_text_of(raw: Observation, reply: Reply, tools: Mapping[str, Tool]) -> bool:
    """Whether a completion with no parser drew the reply's sample. It has no grammar either, so it may not.

    It must be as long, make the same calls, and hold their words, but for the numbers that parsers round.
    """
    written = read_text(raw.text, "", tools, cut=raw.cut).calls
    is_alike = not reply.calls or [(one.name, one.arguments is None) for one in written] == [
        (one.name, one.arguments is None) for one in reply.calls
    ]
    values = (value for call in reply.calls for _, value in values_in(call.arguments, ""))
    words = (word for one in values if not is_past_floats(one) for word in _WORD.findall(str(one or "")))
    folded, has_proof = raw.text.casefold(), bool(reply.calls or reply.content.strip())
    is_as_long = reply.completion_tokens in (None, raw.tokens)
    has_all = accounts_for(raw.text, reply) and all(word.casefold() in folded for word in words)
    return has_proof and is_alike and is_as_long and has_all


def extends(text: str, shown: str) -> bool:
    """Whether a raw output starts with the tokens that a stream showed before it broke."""
    if LOST in shown:
        text, shown = as_if_lost(text), as_if_lost(shown)
    return bool(shown.strip()) and text.startswith(shown)


def is_quoted_in(text: str, error: str) -> bool:
    """Whether a parser's error ends by quoting this raw output."""
    return len(text.strip()) >= _QUOTED and error.rstrip().endswith(text.rstrip()[-_QUOTED:])


def history_of(request: Request) -> tuple[int, ...]:
    """A later turn of the same conversation starts with this. Harnesses rewrite their system messages."""
    messages = (one for one in request.messages if one.role != "system")
    return hash(request.model), *(hash((one.role, one.text, one.call_id)) for one in messages)


def toolset_key(request: Request) -> int:
    """The same for requests with one model and one list of tools."""
    tools = [[tool.name, tool.description, tool.schema] for tool in request.tools.values()]
    return hash((request.model, dumps(tools)))


def shape_of(request: Request) -> Hashable:
    """A stack loses the same parts of all the requests that have one shape, so long as they fit."""
    return toolset_key(request), kinds_in(request)
