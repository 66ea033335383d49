"""Writes a request of Chat Completions for Ollama's /api/chat, the only API that takes a context size."""

from toolglass_adapters.model.turn import Call, Message, Request
from toolglass_adapters.protocols import CHAT, OLLAMA
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.stacks.base import OwnChat
from toolglass_adapters.stacks.revealing import ModelInfo
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text

CHAT_DEFAULTS = {"temperature": 1, "top_p": 1}
_SAMPLING = {
    "chat": (
        CHAT_DEFAULTS,
        ("temperature", "top_p", "seed", "stop", "presence_penalty", "frequency_penalty"),
    ),
    "responses": ({"temperature": 1}, ("temperature", "top_p", "seed")),
    "messages": ({}, ("temperature", "top_p", "top_k", "seed", "stop")),
}
"""By API: the defaults, and the settings that Ollama takes from a request."""
_THINK: dict[str, str | bool] = {"none": False, "minimal": "low", "xhigh": "max", "ultra": "max"}


def options_for(api: str, body: JsonObject, request: Request) -> JsonObject:
    """Samples as the harness's own API would. Some have defaults that beat the Modelfile's."""
    if api in _SAMPLING and "options" not in body:
        defaults, keys = _SAMPLING[api]
        given = body | {"temperature": request.temperature, "seed": request.seed}
        options = defaults | {key: given[key] for key in keys if given.get(key) is not None}
    else:
        options = as_object(body.get("options")).copy()
    if isinstance(options.get("stop"), str):
        options["stop"] = [options["stop"]]
    limits = {"num_predict": request.max_tokens, "num_ctx": request.context_size}
    return options | {key: value for key, value in limits.items() if value}


def _call(call: Call) -> JsonObject:
    if call.arguments is None and call.raw:
        raise RewriteError("an earlier call has arguments that are not a JSON object")
    return {"id": call.id, "function": {"name": call.name, "arguments": call.arguments or {}}}


def _image(url: str) -> str:
    head, _, data = url.partition(";base64,")
    if not (head.startswith("data:") and data):
        raise RewriteError("it has an image that is not written out in base64")
    return data


def _message(message: Message, tool_name: object) -> JsonObject:
    optional = {
        "thinking": message.reasoning,
        "images": list(map(_image, message.images)),
        "tool_calls": list(map(_call, message.calls)),
        "tool_call_id": message.call_id,
        "tool_name": tool_name,
    }
    role = "developer" if message.is_developer else message.role
    return {"role": role, "content": message.text} | {key: one for key, one in optional.items() if one}


def _format(body: JsonObject) -> object:
    asked = as_object(body.get("response_format"))
    return "json" if asked.get("type") == "json_object" else as_object(asked.get("json_schema")).get("schema")


def _convert(body: JsonObject, api: str, model: ModelInfo, context: int | None) -> JsonObject:
    request = CHAT.read_request(body)
    request.context_size = context
    # Of Ollama's own converters, only that of Chat Completions tells the template whose result it is.
    names = {call.id: call.name for one in request.messages for call in one.calls if api == CHAT.name}
    effort = as_text(body.get("reasoning_effort"))
    asked = {
        "model": request.model,
        "messages": [_message(one, names.get(one.call_id)) for one in request.messages],
        "tools": as_objects(body.get("tools")) or None,
        "format": _format(body),
        "think": _THINK.get(effort, effort) if effort and model.can_think else None,
        "options": options_for(api, {key: body[key] for key in body if key != "options"}, request),
        "stream": request.stream,
    }
    return {key: value for key, value in asked.items() if value is not None}


OWN_CHAT = OwnChat(OLLAMA, _convert, {"truncate": False})
