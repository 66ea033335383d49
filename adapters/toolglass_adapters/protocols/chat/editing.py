"""Rewrites a Chat Completions request."""

from collections.abc import Iterator

from toolglass_adapters.protocols.base import is_json_format
from toolglass_adapters.protocols.chat.request import read_message
from toolglass_adapters.protocols.editing import Callers, Editor, RewriteError, Wording
from toolglass_adapters.wire.jsonio import JsonObject


def without(message: JsonObject, *keys: str) -> JsonObject:
    return {key: value for key, value in message.items() if key not in keys}


class ChatEditor(Editor):
    def check(self) -> None:
        if self.body.get("functions"):
            raise RewriteError("it uses the retired `functions` field; send `tools`")
        super().check()

    def as_text(self, wording: Wording) -> Iterator[tuple[JsonObject, bool]]:
        callers = Callers()
        for message in self.messages:
            role, content = message.get("role"), message.get("content")
            if role in ("tool", "function"):
                name = callers.name_for(
                    message.get("tool_call_id"), message.get("name") or message.get("tool_name")
                )
                kept = without(message, "tool_call_id", "name", "tool_name")
                yield {**kept, "role": "user", "content": self.worded_result(wording, name, content)}, True
            elif role == "assistant" and (calls := read_message(message).calls):
                callers.add(calls)
                kept = without(message, "tool_calls", "function_call")
                yield {**kept, "content": self.joined(content, wording.calls(calls), separator="\n")}, True
            else:
                yield without(message, "tools"), False

    def constrain(self, schema: JsonObject) -> None:
        if is_json_format(self.body.get("response_format")):
            raise RewriteError("it has a `response_format` of its own")
        self.body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": schema},
        }
