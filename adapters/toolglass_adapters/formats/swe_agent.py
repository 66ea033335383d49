"""The `.traj` files of SWE-agent, and the `.traj.json` files of mini-swe-agent."""

import re

from toolglass_adapters.formats.logged import LoggedEpisode, capture, chat_call, chat_reply, tools_named_in
from toolglass_adapters.formats.records import label
from toolglass_adapters.protocols.base import text_of
from toolglass_adapters.protocols.chat.writing import function_spec, write_message
from toolglass_adapters.protocols.responses.items import messages_in
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text, load_object

_CHAT_KEYS = ("role", "content", "tool_calls", "tool_call_id", "reasoning_content")
_BASH = function_spec("bash", "Run a command in bash", command={"type": "string"})
_OPENS_A_COMMAND = re.compile(r"```(?:mswea_bash_command|bash)[ \t\r]*\n")


def is_swe_agent(record: JsonObject) -> bool:
    return isinstance(record.get("history"), list) and (
        "trajectory" in record
        or "info" in record
        or any("agent" in one for one in as_objects(record["history"]))
    )


def _is_a_result(message: JsonObject) -> bool:
    return text_of(message.get("content")).startswith("<returncode>")


def is_mini_swe_agent(record: JsonObject) -> bool:
    """A bare list of its messages is known by how it reports a command's result."""
    return as_text(record.get("trajectory_format")).startswith("mini-swe-agent") or (
        record.keys() == {"messages"} and any(map(_is_a_result, as_objects(record["messages"])))
    )


def _with_calls(messages: list[JsonObject], commands: list[str]) -> list[JsonObject]:
    """A command that the agent took from a reply's text is a call of `bash`. The next message answers it."""
    written, waiting = [], ""
    for position, (message, command) in enumerate(zip(messages, commands, strict=True)):
        answers = (
            {"role": "tool", "tool_call_id": waiting} if waiting and message.get("role") == "user" else {}
        )
        acts = command.strip() and message.get("role") == "assistant" and not message.get("tool_calls")
        waiting = f"action_{position}" if acts else ""
        call = {"tool_calls": [chat_call(waiting, "bash", {"command": command})]} if acts else {}
        written.append(message | answers | call)
    return written


def _as_chat(message: JsonObject) -> JsonObject:
    ids = message.get("tool_call_ids")
    answers = {"tool_call_id": ids[0]} if ids and isinstance(ids, list) else {}
    return answers | {key: message[key] for key in _CHAT_KEYS if message.get(key) is not None}


def _reward(record: JsonObject) -> object:
    """Neither agent scores itself, but the tools that do often write the result in."""
    found = (
        one.get(key) for one in (record, as_object(record.get("info"))) for key in ("reward", "resolved")
    )
    return next((one for one in found if one is not None), None)


def read_swe_agent(record: JsonObject, tools: list[JsonObject], model: str | None) -> LoggedEpisode:
    """Its files do not have the tools' schemas. A demonstration's turns are history, and not the model's."""
    given = record.get("replay_config")
    config = (load_object(given) if isinstance(given, str) else as_object(given)) or {}
    model = as_text(as_object(as_object(config.get("agent")).get("model")).get("name")) or model
    history = as_objects(record["history"])
    logged, actions = list(map(_as_chat, history)), [as_text(one.get("action")) for one in history]
    if called := tools_named_in(logged):
        messages, offered = logged, tools or called
    else:
        messages, offered = _with_calls(logged, actions), [_BASH]
    captures = [
        capture(model, messages[:position], offered, chat_reply(message), harness="swe-agent")
        for position, message in enumerate(messages)
        if message.get("role") == "assistant" and not history[position].get("is_demo")
    ]
    task = label(as_object(config.get("problem_statement")), "id")
    has_actions = any(step.get("action") for step in as_objects(record.get("trajectory")))
    return LoggedEpisode(task, captures, _reward(record), task, has_actions)


def _as_messages(item: JsonObject) -> list[JsonObject]:
    """With the Responses API, its log has whole responses and their items in place of messages."""
    items = as_objects(item.get("output")) if item.get("object") == "response" else [item]
    return (
        [_as_chat(item)]
        if "role" in item and "type" not in item
        else list(map(write_message, messages_in(items)))
    )


def _command_in(item: JsonObject) -> str:
    """As logged, or else as the agent finds it: in a reply that has exactly one block of commands."""
    if actions := as_objects(as_object(item.get("extra")).get("actions")):
        return as_text(actions[0].get("command"))
    blocks = _OPENS_A_COMMAND.split(text_of(item.get("content")))[1:]
    return blocks[0].partition("\n```")[0].strip() if len(blocks) == 1 and "\n```" in blocks[0] else ""


def read_mini_swe_agent(record: JsonObject, tools: list[JsonObject], model: str | None) -> LoggedEpisode:
    """A reply that it could not use is not among its messages, but is kept with the complaint about it."""
    config = as_object(as_object(as_object(record.get("info")).get("config")).get("model"))
    model, logged = as_text(config.get("model_name")) or model, as_objects(record.get("messages"))
    is_text_based = "action_regex" in config or (
        record.get("trajectory_format") in (None, "mini-swe-agent-1") and not tools_named_in(logged)
    )
    if is_text_based:
        logged, tools = _with_calls(logged, list(map(_command_in, logged))), []
    history, captures = list[JsonObject](), []
    for item in logged:
        messages = [] if item.get("role") == "exit" else _as_messages(item)
        reply = as_object(as_object(item.get("extra")).get("response"))
        if is_text_based and item.get("tool_calls"):
            reply = chat_reply(messages[-1], usage=reply.get("usage"))
        elif "choices" not in reply:
            reply = chat_reply(messages[-1]) if messages and messages[-1].get("role") == "assistant" else {}
        if reply:
            captures.append(capture(model, history.copy(), tools or [_BASH], reply, harness="mini-swe-agent"))
        history += messages
    task = label(record, "instance_id")
    has_actions = any(map(_is_a_result, logged))
    return LoggedEpisode(task, captures, _reward(record), task, has_actions)
