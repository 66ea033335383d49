"""Rewrites a Responses request."""

from collections.abc import Iterator

from toolglass_adapters.protocols.base import is_json_format, text_of
from toolglass_adapters.protocols.editing import Callers, Editor, RewriteError, Wording
from toolglass_adapters.protocols.responses.items import calls_in, kind_of
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_text


def _said(text: str) -> JsonObject:
    """In its full form: llama.cpp refuses an assistant item that has no type."""
    part = {"type": "output_text", "text": text, "annotations": []}
    return {"type": "message", "role": "assistant", "content": [part]}


class ResponsesEditor(Editor):
    messages_key = "input"
    text_part = "input_text"

    def is_function(self, tool: JsonObject) -> bool:
        return bool(tool.get("name")) and tool.get("type") == "function"

    @property
    def messages(self) -> list[JsonObject]:
        if isinstance(self.body.get("input"), str):
            self.body["input"] = [{"role": "user", "content": self.body["input"]}]
        return super().messages

    def as_text(self, wording: Wording) -> Iterator[tuple[JsonObject, bool]]:
        callers = Callers()
        for item in self.messages:
            kind = kind_of(item)
            if kind == "function_call":
                callers.add(calls := calls_in([item]))
                yield _said(wording.calls(calls)), True
            elif kind == "function_call_output":
                name = callers.name_for(item.get("call_id"))
                yield {"role": "user", "content": self.worded_result(wording, name, item.get("output"))}, True
            elif kind.endswith(("_call", "_call_output")):
                raise RewriteError(f"its history has a {kind}, which has no wording in text")
            else:
                yield item, False

    def merged(self, first: JsonObject, second: JsonObject) -> JsonObject:
        if first.get("role") != "assistant":
            return super().merged(first, second)
        # Made anew, since an item with an id would stand for the stored one.
        return _said("\n".join(filter(None, (text_of(item.get("content")) for item in (first, second)))))

    def add_to_system(self, text: str) -> None:
        first = self.messages[:1]
        if not self.body.get("instructions") and first and first[0].get("role") in ("system", "developer"):
            super().add_to_system(text)
        else:
            self.body["instructions"] = self.joined(as_text(self.body.get("instructions")), text)

    def constrain(self, schema: JsonObject) -> None:
        text = as_object(self.body.get("text"))
        if is_json_format(text.get("format")):
            raise RewriteError("it has a `text.format` of its own")
        self.body["text"] = {
            **text,
            "format": {"type": "json_schema", "name": "reply", "schema": schema, "strict": False},
        }
