"""Rewrites a Responses request."""

from collections.abc import Iterator

from toolglass_adapters.protocols.base import is_json_format, text_of
from toolglass_adapters.protocols.editing import Callers, Editor, RewriteError, Wording
from toolglass_adapters.protocols.responses.items import calls_in, is_call, is_result, kind_of, result_content
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_text

_ABOUT_TOOLS = ("additional_tools", "mcp_list_tools", "mcp_approval_response")


def _said(text: str) -> JsonObject:
    """In its full form: llama.cpp refuses an assistant item that has no type."""
    part = {"type": "output_text", "text": text, "annotations": []}
    return {"type": "message", "role": "assistant", "content": [part]}


class ResponsesEditor(Editor):
    messages_key = "input"
    text_part = "input_text"

    @property
    def messages(self) -> list[JsonObject]:
        if isinstance(self.body.get("input"), str):
            self.body["input"] = [{"role": "user", "content": self.body["input"]}]
        return super().messages

    def as_text(self, wording: Wording) -> Iterator[tuple[JsonObject, bool]]:
        callers = Callers()
        for item in self.messages:
            kind = kind_of(item)
            if is_call(kind):
                callers.add(calls := calls_in([item]))
                yield _said(wording.calls(calls)), True
            if is_result(kind) or (is_call(kind) and item.get("output")):  # the server's calls hold their own
                result = self.worded_result(
                    wording, callers.name_for(item.get("call_id") or ""), result_content(item)
                )
                yield {"role": "user", "content": result}, True
            elif not (is_call(kind) or kind in _ABOUT_TOOLS):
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
