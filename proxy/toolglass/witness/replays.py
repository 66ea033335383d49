"""Whether a replay drew the same sample as the reply that it repeats. Only then does it count."""

from toolglass.verdicts.differences import LOST, as_if_lost
from toolglass_adapters.model.turn import Reply, Request
from toolglass_adapters.wire.jsonio import dumps

_QUOTED = 24


def _gist(reply: Reply) -> object:
    calls = [
        (call.name, call.raw if call.arguments is None else dumps(call.arguments)) for call in reply.calls
    ]
    return reply.content.strip(), reply.reasoning.strip(), calls, reply.finish, reply.error


def is_same_reply(first: Reply, replay: Reply) -> bool:
    """Whether two replies say the same, and where both are counted, in as many tokens."""
    counts = {first.completion_tokens, replay.completion_tokens} - {None}
    return _gist(first) == _gist(replay) and len(counts) <= 1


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
