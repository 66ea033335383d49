"""Requests and replies in each of the four protocols. A call is `(id, name, arguments)`."""

import json

from tests.support import wire

PATHS = {"chat": wire.CHAT, "responses": "/v1/responses", "messages": "/v1/messages", "ollama": "/api/chat"}
_SPECS = [tool["function"] for tool in wire.TOOLS]
_USAGE = {"input_tokens": 900, "output_tokens": 20}


def request(protocol, with_history=False):
    """It asks about db1. The history has a call to ping, and its result."""
    ask, arguments = wire.user("Is db1 up?"), {"host": "db1"}
    if protocol == "responses":
        history = [
            {
                "type": "message",
                "id": "m",
                "role": "assistant",
                "content": [{"type": "output_text", "text": "Wait."}],
            },
            {"type": "function_call", "call_id": "c", "name": "ping", "arguments": json.dumps(arguments)},
            {"type": "function_call_output", "call_id": "c", "output": "up"},
        ]
        tools = [{"type": "function", **spec} for spec in _SPECS]
        return {
            "model": "m",
            "instructions": "Be brief.",
            "input": [ask, *history * with_history],
            "tools": tools,
        }
    if protocol == "messages":
        use = {"type": "tool_use", "id": "c", "name": "ping", "input": arguments}
        history = [
            {"role": "assistant", "content": [{"type": "text", "text": "Wait."}, use]},
            wire.user([{"type": "tool_result", "tool_use_id": "c", "content": "up"}]),
        ]
        tools = [
            {"name": s["name"], "description": s["description"], "input_schema": s["parameters"]}
            for s in _SPECS
        ]
        return {
            "model": "m",
            "system": "Be brief.",
            "messages": [ask, *history * with_history],
            "tools": tools,
        }
    history = [wire.assistant("Wait.", wire.call()), wire.result()]
    if protocol == "ollama":
        made = {"function": {"name": "ping", "arguments": arguments}}
        history = [wire.assistant("Wait.", made), {"role": "tool", "content": "up"}]
    return wire.request({"role": "system", "content": "Be brief."}, ask, *history * with_history)


def _typed(events):
    return [b"event: %s\ndata: %s\n\n" % (one["type"].encode(), json.dumps(one).encode()) for one in events]


def _chat(parts, calls, streamed):
    made = (wire.call(name, json.dumps(arguments), call_id) for call_id, name, arguments in calls)
    message = wire.assistant("".join(parts) or None, *made)
    if not streamed:
        return wire.completion(message, usage=(900, 20))
    first, *rest = wire.stream({**message, "content": None})
    return [first, *(wire.event({"content": part}) for part in parts), *rest]


def _ollama(parts, calls, streamed):
    def line(done=False, **message):
        last = {"done_reason": "stop", "prompt_eval_count": 900, "eval_count": 20} if done else {}
        message = {"role": "assistant", "content": "", **message}
        return {"model": "m", "created_at": "2026-01-01T00:00:00Z", "message": message, "done": done, **last}

    made = (
        {"tool_calls": [{"function": {"name": name, "arguments": given}} for _, name, given in calls]}
        if calls
        else {}
    )
    if not streamed:
        return line(True, content="".join(parts), **made)
    lines = [*(line(content=part) for part in parts), *[line(**made)] * bool(made), line(True)]
    return [json.dumps(one).encode() + b"\n" for one in lines]


def _messages(parts, calls, streamed):
    blocks = [{"type": "text", "text": "".join(parts)}] * bool(parts)
    blocks += [
        {"type": "tool_use", "id": call_id, "name": name, "input": given} for call_id, name, given in calls
    ]
    stop = {"stop_reason": "tool_use" if calls else "end_turn", "stop_sequence": None}
    message = {"id": "msg", "type": "message", "role": "assistant", "model": "m", "usage": _USAGE}
    if not streamed:
        return {**message, "content": blocks, **stop}
    events = [{"type": "message_start", "message": {**message, "content": []}}, {"type": "ping"}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": part} for part in parts]
        else:
            pieces = wire.pieces(json.dumps(block["input"]), 6)
            empty, deltas = (
                {"input": {}},
                [{"type": "input_json_delta", "partial_json": piece} for piece in pieces],
            )
        events.append({"type": "content_block_start", "index": index, "content_block": {**block, **empty}})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    return _typed(
        [*events, {"type": "message_delta", "delta": stop, "usage": _USAGE}, {"type": "message_stop"}]
    )


def _responses(parts, calls, streamed):
    part = {"type": "output_text", "text": "".join(parts), "annotations": []}
    items = [
        {"type": "message", "id": "msg", "role": "assistant", "status": "completed", "content": [part]}
    ] * bool(parts)
    items += [
        {
            "type": "function_call",
            "id": f"fc_{call_id}",
            "call_id": call_id,
            "name": name,
            "arguments": json.dumps(given),
        }
        for call_id, name, given in calls
    ]
    details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    response = {
        "id": "resp",
        "object": "response",
        "created_at": 1,
        "model": "m",
        "tools": [],
        "tool_choice": "auto",
    }
    whole = {
        **response,
        "status": "completed",
        "output": items,
        "usage": {**_USAGE, "total_tokens": 920, **details},
    }
    if not streamed:
        return whole
    events = [("created", {"response": {**response, "status": "in_progress", "output": []}})]
    for index, item in enumerate(items):
        at = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            at["content_index"] = 0
            inner = [("content_part.added", {"part": {**part, "text": ""}})]
            inner += [("output_text.delta", {"delta": piece, "logprobs": []}) for piece in parts]
            inner += [
                ("output_text.done", {"text": part["text"], "logprobs": []}),
                ("content_part.done", {"part": part}),
            ]
        else:
            inner = [
                ("function_call_arguments.delta", {"delta": piece})
                for piece in wire.pieces(item["arguments"], 6)
            ]
        empty = {"content": []} if item["type"] == "message" else {"arguments": ""}
        events.append(("output_item.added", {"output_index": index, "item": {**item, **empty}}))
        events += [(kind, {**at, **data}) for kind, data in inner]
        events.append(("output_item.done", {"output_index": index, "item": item}))
    numbered = enumerate([*events, ("completed", {"response": whole})])
    return _typed({"type": f"response.{kind}", "sequence_number": n, **data} for n, (kind, data) in numbered)


def reply(protocol, parts=(), calls=(), streamed=False):
    """A body, or a list of events. `parts` is the text, as its pieces are streamed."""
    build = {"chat": _chat, "ollama": _ollama, "messages": _messages, "responses": _responses}[protocol]
    return build(list(parts), calls, streamed)


def answer(peer, seen, text="", calls=()):
    protocol = next(name for name, path in PATHS.items() if seen.target.startswith(path))
    streamed = seen.json().get("stream", protocol == "ollama")
    body = reply(protocol, wire.pieces(text, 7), calls, streamed)
    kind = "application/x-ndjson" if protocol == "ollama" else "text/event-stream"
    peer.stream(body, headers=[("Content-Type", kind)]) if streamed else peer.reply(body)
