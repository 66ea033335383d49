"""Rewrites a Messages request."""

from collections.abc import Iterator

from toolglass_adapters.protocols.editing import Callers, Editor, RewriteError, Wording
from toolglass_adapters.protocols.messages.request import calls_in
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text, dumps


def _result_content(block: JsonObject) -> object:
    """The server's own results, and references to tools, are in no form that a message can hold."""
    content = block.get("content")
    refers = any(part.get("type") == "tool_reference" for part in as_objects(content))
    return dumps(content).decode() if refers or block.get("type") != "tool_result" else content


class MessagesEditor(Editor):
    def _as_blocks(self, block: JsonObject, wording: Wording, callers: Callers) -> list[JsonObject]:
        kind = as_text(block.get("type"))
        if kind.endswith("tool_use"):
            found = [{"type": "text", "text": wording.calls(calls_in([block]))}]
        elif kind.endswith("tool_result"):
            name = callers.name_for(block.get("tool_use_id"))
            if block.get("is_error") is True:
                name += " (an error)"
            content = self.worded_result(wording, name, _result_content(block))
            found = [{"type": "text", "text": content}] if isinstance(content, str) else as_objects(content)
        else:
            return [block]
        if "cache_control" in block:
            found[-1] = {**found[-1], "cache_control": block["cache_control"]}
        return found

    def as_text(self, wording: Wording) -> Iterator[tuple[JsonObject, bool]]:
        callers = Callers()
        for message in self.messages:
            blocks = as_objects(message.get("content"))
            if calls := calls_in(blocks):
                callers.add(calls)
            content: list[JsonObject] = []
            for block in blocks:
                written = self._as_blocks(block, wording, callers)
                if content and written != [block]:  # stacks join text blocks with nothing between them
                    written[0] = written[0] | {"text": "\n" + written[0]["text"]}
                content += written
            yield (message, False) if content == blocks else ({**message, "content": content}, True)

    def add_to_system(self, text: str) -> None:
        self.body["system"] = self.joined(self.body.get("system"), text)

    def constrain(self, schema: JsonObject) -> None:
        config = as_object(self.body.get("output_config"))
        if config.get("format") or self.body.get("output_format"):
            raise RewriteError("it has an output format of its own")
        self.body["output_config"] = {**config, "format": {"type": "json_schema", "schema": schema}}
