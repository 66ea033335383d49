"""A plain tool loop on the OpenAI SDK, which knows nothing of Toolglass."""

import json

import openai

from tests.support.wire import tool

SYSTEM = "You are a harbour assistant. Use a tool to answer."
TOOLS = [
    tool("get_tide", "Get the tide height at a harbour", ["harbour"], harbour={"type": "string"}),
    tool(
        "book_berth",
        "Book a berth",
        ["boat", "nights", "size"],
        boat={"type": "string"},
        nights={"type": "integer", "minimum": 1, "maximum": 14},
        size={"type": "string", "enum": ["small", "large"]},
    ),
]
PROMPTS = [
    "What is the tide at Oban?",
    "Book a small berth for Petrel for 3 nights.",
    "How high is the tide in Whitby harbour?",
    "Reserve a large berth for Skua, 2 nights.",
    "Check the tide at Dover.",
    "I need a small berth for the boat Tern for 5 nights.",
    "Tell me the tide height at Falmouth.",
    "Please book a large berth for Gannet for 1 night.",
]
RESULTS = {"get_tide": {"height_m": 3.71}, "book_berth": {"booked": True, "berth": "B12"}}


def _streamed(chunks):
    content, calls = "", {}
    for delta in (choice.delta for chunk in chunks for choice in chunk.choices):
        content += delta.content or ""
        for piece in delta.tool_calls or []:
            call = calls.setdefault(
                piece.index, {"id": piece.id, "type": "function", "function": {"name": "", "arguments": ""}}
            )
            call["function"]["name"] += piece.function.name or ""
            call["function"]["arguments"] += piece.function.arguments or ""
    return {
        "role": "assistant",
        "content": content,
        **({"tool_calls": list(calls.values())} if calls else {}),
    }


def run_episode(base_url, model, prompt, streamed, turns=3, tools=TOOLS, system=SYSTEM):
    """Returns the conversation. An HTTP error ends it, and is its last item."""
    messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
    with openai.OpenAI(base_url=base_url, api_key="none") as client:
        for _ in range(turns):
            try:
                reply = client.chat.completions.create(
                    model=model, messages=messages, tools=tools, temperature=0, max_tokens=80, stream=streamed
                )
            except openai.APIStatusError as error:
                return [*messages, error]
            messages.append(_streamed(reply) if streamed else reply.choices[0].message.to_dict())
            calls = messages[-1].get("tool_calls")
            if not calls:
                break
            for call in calls:
                result = RESULTS.get(call["function"]["name"], {"ok": True})
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
    return messages
