"""The words in which tools, calls and results are put to a model."""

import json
import re
from collections.abc import Iterable

from toolglass.channels.definition import CallFormat, Channel
from toolglass_adapters.model.as_functions import function_call, function_tools
from toolglass_adapters.model.turn import Call, Request, Tool
from toolglass_adapters.protocols.editing import Wording
from toolglass_adapters.wire.jsonio import dumps

PLACEHOLDER = re.compile(r"\{(tools|call_format)\}")

# Close to the wording that most open models were trained on. Plainer English did worse on real ones.
_LIST = (
    "You are provided with function signatures within <tools></tools> XML tags:\n"
    "<tools>\n{tools}\n</tools>\n\n"
)
_CALL = "For each tool call, return a json object with function name and arguments"
_TAGGED = " within <tool_call></tool_call> XML tags"
_ANSWER = '\nOnce you have the result, return {"answer": "<text>"}'
_ONE_AT_A_TIME = "Make at most one call in a reply."
_EXAMPLE = ('"<tool name>"', "<arguments as a JSON object>")
BARE_JSON = ("bare_json",)


def _written(call_format: CallFormat, name: str, arguments: str) -> str:
    call = f'{{"name": {name}, "arguments": {arguments}}}'
    return f"<tool_call>\n{call}\n</tool_call>" if call_format == "hermes" else call


def _listed(tools: Iterable[Tool]) -> str:
    """The tools as text.

    Minified JSON: nothing of a schema is lost, and it is the form that models were trained on.
    """
    described = ({"name": t.name, "description": t.description, "parameters": t.schema} for t in tools)
    return "\n".join(dumps({key: value for key, value in one.items() if value}).decode() for one in described)


def _template(channel: Channel) -> str:
    tags = _TAGGED if channel.call_format == "hermes" else ""
    answer = _ANSWER if channel.constraint == "schemas" else ""
    return _LIST + _CALL + tags + ":\n{call_format}" + answer


def hint(channel: Channel, request: Request) -> str:
    """The text that offers the tools to the model.

    It depends on nothing that changes during an episode, so the stack's prefix cache keeps working.
    """
    values = {
        "tools": _listed(function_tools(request.tools).values()),
        "call_format": _written(channel.call_format, *_EXAMPLE),
    }
    text = PLACEHOLDER.sub(lambda found: values[found[1]], channel.hint_template or _template(channel))
    return f"{text}\n{_ONE_AT_A_TIME}" if channel.drops_tools and not request.parallel else text


def taught_by(sent: Request) -> tuple[str, ...]:
    """The dialects with no markers that the hint in a rewritten request asks for."""
    bare, tagged = _written("json", *_EXAMPLE), _written("hermes", *_EXAMPLE)
    return BARE_JSON if any(bare in one.text and tagged not in one.text for one in sent.messages) else ()


def instruction(request: Request) -> str | None:
    """What `tool_choice` asked for."""
    if request.chosen_tool:
        return f"You must call the tool {request.chosen_tool} now."
    if request.allowed_tools is not None:
        need = "You must call one" if request.choice == "required" else "Call no other than one"
        return f"{need} of these tools now: {', '.join(request.allowed_tools)}."
    return {"required": "You must call a tool now.", "none": "Do not call a tool now."}.get(request.choice)


def wording(channel: Channel, request: Request) -> Wording:
    def written(made: Call) -> str:
        call = function_call(made, request.tools)
        arguments = (
            call.raw or "{}" if call.arguments is None else json.dumps(call.arguments, ensure_ascii=False)
        )
        return _written(channel.call_format, json.dumps(call.name, ensure_ascii=False), arguments)

    return Wording(lambda calls: "\n".join(map(written, calls)), lambda name: (f"Result of {name}:\n", ""))
