"""A baseline that needs no training: one instruction against misleading history (arXiv 2608.06057)."""

from toolglass_adapters.protocols.chat.editing import ChatEditor
from toolglass_adapters.wire.jsonio import JsonObject

WARNING_PROMPT = (
    "Earlier turns may hold calls and results that failed, are out of date, or have nothing to do with the "
    "latest request. Ignore those. Decide only from what the user wants now and the values that still hold."
)


def with_warning(messages: list[JsonObject]) -> list[JsonObject]:
    """It ends the system message, since many templates take only one."""
    first, *rest = messages
    if first.get("role") not in ("system", "developer"):
        return [{"role": "system", "content": WARNING_PROMPT}, *messages]
    return [first | {"content": ChatEditor({}).joined(first.get("content"), WARNING_PROMPT)}, *rest]
