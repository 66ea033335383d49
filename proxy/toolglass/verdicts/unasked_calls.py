"""Finds calls in a reply to a request that has no tools.

Most such replies are what the harness asked for: its prompt teaches a form, and it reads that form itself.
"""

import re

from toolglass_adapters import dialects
from toolglass_adapters.model.turn import Request, Tool

_MARKER = re.compile(r"<[^<>=\s]{1,40}|\[[A-Z_]{3,40}\]")


def _used_again(request: Request, content: str) -> dict[str, Tool]:
    """The history's tools, if the reply is a call to one of them in bare JSON."""
    used = {call.name: Tool(call.name) for message in request.messages for call in message.calls}
    return used if dialects.read_text(content, "", used).calls else {}


def tools_called_unasked(request: Request, content: str) -> dict[str, Tool]:
    """The tools that a reply ends by calling, in markup that the prompt never shows."""
    if (
        request.follows_result
        and content.lstrip().startswith("{")
        and (used := _used_again(request, content))
    ):
        return used
    if not _MARKER.search(content):
        return {}
    spans = dialects.read_text(content, "", {}).spans
    calls = [call for span in spans for call in span.calls]
    if not calls or content[spans[-1].end :].strip() or not all(span.parses for span in spans):
        return {}
    marker = _MARKER.search(content, spans[0].start)
    prompt = [message.text for message in request.messages if message.role != "assistant"]
    if marker is None or any(marker[0] in text for text in prompt):
        return {}
    is_agent = any(message.calls for message in request.messages)
    if not (is_agent or any(one.role == "system" and calls[0].name in one.text for one in request.messages)):
        return {}
    return {call.name: Tool(call.name) for call in calls}
