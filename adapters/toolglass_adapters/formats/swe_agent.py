"""The `.traj` files of SWE-agent, and the `.traj.json` files of mini-swe-agent."""

from toolglass_adapters.formats.logged import LoggedEpisode, capture, chat_reply, tools_named_in
from toolglass_adapters.formats.records import label
from toolglass_adapters.protocols.chat.writing import function_spec, write_message
from toolglass_adapters.protocols.responses.items import messages_in
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text, load_object

_CHAT_KEYS = ("role", "content", "tool_calls", "tool_call_id", "reasoning_content")
_BASH = function_spec("bash", "Run a command in bash", command={"type": "string"})


def is_swe_agent(record: JsonObject) -> bool:
    return isinstance(record.get("history"), list) and ("trajectory" in record or "info" in record)


def is_mini_swe_agent(record: JsonObject) -> bool:
    return as_text(record.get("trajectory_format")).startswith("mini-swe-agent")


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
    messages = list(map(_as_chat, history))
    offered = tools or tools_named_in(messages)
    captures = [
        capture(model, messages[:position], offered, chat_reply(message), harness="swe-agent")
        for position, message in enumerate(messages)
        if message.get("role") == "assistant" and not history[position].get("is_demo")
    ]
    task = label(as_object(config.get("problem_statement")), "id")
    return LoggedEpisode(task, captures, _reward(record), task)


def _as_messages(item: JsonObject) -> list[JsonObject]:
    """With the Responses API, its log has whole responses and their items in place of messages."""
    items = as_objects(item.get("output")) if item.get("object") == "response" else [item]
    return (
        [_as_chat(item)]
        if "role" in item and "type" not in item
        else list(map(write_message, messages_in(items)))
    )


def read_mini_swe_agent(record: JsonObject, tools: list[JsonObject], model: str | None) -> LoggedEpisode:
    """A reply that it could not use is not among its messages, but is kept with the complaint about it."""
    config = as_object(as_object(as_object(record.get("info")).get("config")).get("model"))
    model, logged = as_text(config.get("model_name")) or model, as_objects(record.get("messages"))
    is_text_based = "action_regex" in config or record["trajectory_format"] == "mini-swe-agent-1"
    offered, history, captures = tools or ([] if is_text_based else [_BASH]), list[JsonObject](), []
    for item in logged:
        messages = [] if item.get("role") == "exit" else _as_messages(item)
        reply = as_object(as_object(item.get("extra")).get("response"))
        if "choices" not in reply:
            reply = chat_reply(messages[-1]) if messages and messages[-1].get("role") == "assistant" else {}
        if reply:
            captures.append(capture(model, history.copy(), offered, reply, harness="mini-swe-agent"))
        history += messages
    task = label(record, "instance_id")
    return LoggedEpisode(task, captures, _reward(record), task)
