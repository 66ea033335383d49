"""OpenAI's Chat Completions, whole and streamed."""

from toolglass_adapters.protocols.base import Protocol
from toolglass_adapters.protocols.chat.editing import ChatEditor
from toolglass_adapters.protocols.chat.reading import read_reply, read_request
from toolglass_adapters.protocols.chat.restoring import ChatStream, restore_whole
from toolglass_adapters.wire.jsonio import JsonObject


def error_body(code: str, message: str) -> JsonObject:
    return {"error": {"message": message, "type": "toolglass_error", "param": None, "code": code}}


CHAT = Protocol(
    name="chat",
    path_suffix="/chat/completions",
    base_path="/v1",
    end_markers=(b"[DONE]",),
    read_request=read_request,
    read_reply=read_reply,
    error_body=error_body,
    editor=ChatEditor,
    restore_whole=restore_whole,
    restore_stream=ChatStream,
)
