"""Reads a request to /api/chat into the neutral model, and rewrites it."""

from toolglass_adapters.model.turn import Call, Request
from toolglass_adapters.protocols.chat import request as chat
from toolglass_adapters.protocols.chat.editing import ChatEditor
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_object


def read_request(body: JsonObject) -> Request:
    options = as_object(body.get("options"))
    shared = {key: body.get(key) for key in ("model", "messages", "tools")}
    sampling = {key: options.get(key) for key in ("seed", "stop", "temperature")}
    limits = {"max_tokens": options.get("num_predict"), "stream": body.get("stream") is not False}
    request = chat.read_request(shared | sampling | limits)
    request.format_field = "format" if body.get("format") else None
    request.context_size = as_count(options.get("num_ctx"))
    for message in request.messages:
        as_regular(message.calls)
    return request


def as_regular(calls: list[Call]) -> list[Call]:
    """Here, arguments are meant to be an object."""
    for call in calls:
        call.irregular = None
    return calls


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
