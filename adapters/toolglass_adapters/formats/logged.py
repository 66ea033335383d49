"""What the readers of other tools' logs share: each turn of the model becomes a capture record."""

from collections.abc import Iterable
from typing import NamedTuple

from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text, dumps


class LoggedEpisode(NamedTuple):
    name: str | None
    captures: list[JsonObject]
    reward: object = None
    task: str | None = None
    has_actions: bool = False
    """Whether the log says, apart from its messages, that a tool was run."""


def as_tool(spec: JsonObject) -> JsonObject:
    return spec if "function" in spec else {"type": "function", "function": spec}


def tools_named_in(messages: Iterable[JsonObject]) -> list[JsonObject]:
    """For a log that does not list its tools: those that were called, with no schema."""
    calls = (call for message in messages for call in as_objects(message.get("tool_calls")))
    names = dict.fromkeys(as_text(as_object(call.get("function")).get("name")) for call in calls)
    return [as_tool({"name": name}) for name in names if name]


def chat_call(call_id: object, name: object, arguments: object) -> JsonObject:
    text = arguments if isinstance(arguments, str) else dumps({} if arguments is None else arguments).decode()
    return {"id": as_text(call_id), "type": "function", "function": {"name": name, "arguments": text}}


def chat_usage(prompt: object, completion: object, cached: object = None) -> JsonObject:
    """The cached tokens are among those of the prompt."""
    details = {} if cached is None else {"prompt_tokens_details": {"cached_tokens": cached}}
    return {"prompt_tokens": prompt, "completion_tokens": completion, **details}


def chat_reply(message: JsonObject, finish: str | None = None, usage: object = None) -> JsonObject:
    finish = finish or ("tool_calls" if message.get("tool_calls") else "stop")
    return {"choices": [{"message": message, "finish_reason": finish}], **({"usage": usage} if usage else {})}


def capture(
    model: object, messages: list[JsonObject], tools: list[JsonObject], reply: JsonObject, **more: object
) -> JsonObject:
    """The wire is not known, so it is marked as reconstructed."""
    request = {
        "model": model,
        **({"tools": list(map(as_tool, tools))} if tools else {}),
        "messages": messages,
    }
    return {
        "path": "/v1/chat/completions",
        "request": request,
        "status": 200,
        "response_body": reply,
        "reconstructed": True,
        **more,
    }


def makes_a_call(turn: JsonObject) -> bool:
    """Of a record from `capture`."""
    choices = as_objects(turn["response_body"].get("choices"))
    return any(as_object(choice.get("message")).get("tool_calls") for choice in choices)
