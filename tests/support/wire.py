"""Builds Chat Completions traffic for tests."""

import itertools
import json
from pathlib import Path

from toolglass.util.clock import new_id
from toolglass_adapters.formats.captures import read_capture
from toolglass_adapters.model.exchange import Exchange

CHAT = "/v1/chat/completions"
T0 = 1_790_000_000 * 10**6
_ticks = itertools.count()


def tool(name, description="", required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


TOOLS = [
    tool("ping", "Check that a host answers", ["host"], host={"type": "string"}, tries={"type": "integer"}),
    tool("uptime", "Say how long this machine has been running"),
]


def user(text):
    return {"role": "user", "content": text}


def call(name="ping", arguments='{"host": "db1"}', call_id="call_1"):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def assistant(content=None, *calls):
    return {"role": "assistant", "content": content, **({"tool_calls": list(calls)} if calls else {})}


def result(text="up", call_id="call_1"):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def request(*messages, **fields):
    return {"model": "m", "messages": list(messages) or [user("Is db1 up?")], "tools": TOOLS, **fields}


def completion(message, finish=None, usage=(300, 20), **fields):
    finish = finish or ("tool_calls" if message.get("tool_calls") else "stop")
    body = {"id": "c", "object": "chat.completion", "created": 1, "model": "m", **fields}
    body["choices"] = [{"index": 0, "message": message, "finish_reason": finish}]
    if usage:
        body["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    return body


def event(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}
    return b"data: %s\n\n" % json.dumps(chunk).encode()


def pieces(text, size):
    return [text[at : at + size] for at in range(0, len(text), size)]


def stream(message, finish=None, size=5):
    """The events of a message whose text and arguments come `size` characters at a time."""
    events = [event({"role": "assistant"})]
    events += [event({"content": piece}) for piece in pieces(message.get("content") or "", size)]
    for index, made in enumerate(message.get("tool_calls", [])):
        opening = {**made, "index": index, "function": {**made["function"], "arguments": ""}}
        events.append(event({"tool_calls": [opening]}))
        for piece in pieces(made["function"]["arguments"], size):
            events.append(event({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}))
    finish = finish or ("tool_calls" if message.get("tool_calls") else "stop")
    return [*events, event({}, finish), b"data: [DONE]\n\n"]


def as_bytes(body):
    if isinstance(body, list) and body and isinstance(body[0], bytes):
        return b"".join(body)
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def exchange(sent=None, reply=None, status=200, at_s=None, **fields):
    """`reply` is a message, a body, or a list of events. Exchanges start a second apart, in order."""
    reply = assistant(None, call()) if reply is None else reply
    if isinstance(reply, dict) and "role" in reply:
        reply = completion(reply)
    started = T0 + int((next(_ticks) if at_s is None else at_s) * 10**6)
    return Exchange(
        new_id(started),
        started,
        request_body=as_bytes(request() if sent is None else sent),
        response_body=as_bytes(reply),
        status=status,
        **{"path": CHAT, "ending": "complete", **fields},
    )


def error(message):
    return {"error": {"message": message}}


DATA = Path(__file__).parents[1] / "data"
CORPUS = {
    name: [json.loads(line) for line in (DATA / f"{name}.jsonl").read_bytes().splitlines()]
    for name in ("captured", "modelled")
}
RECORDS = {record["id"]: record for records in CORPUS.values() for record in records}


def recorded(record_id):
    """A corpus exchange, with nothing but its bytes to say which stack it came from."""
    record = {key: value for key, value in RECORDS[record_id].items() if not key.startswith("stack")}
    return read_capture(record, new_id(T0), T0)
