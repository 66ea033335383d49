"""Rewrites a request to /api/chat."""

from toolglass_adapters.protocols.chat.editing import ChatEditor
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.wire.jsonio import JsonObject


class OllamaEditor(ChatEditor):
    def merged(self, first: JsonObject, second: JsonObject) -> JsonObject:
        images = [
            image for one in (first, second) if isinstance(one.get("images"), list) for image in one["images"]
        ]
        return super().merged(first, second) | ({"images": images} if images else {})

    def constrain(self, schema: JsonObject) -> None:
        if self.body.get("format"):
            raise RewriteError("it has a `format` of its own")
        self.body["format"] = schema
