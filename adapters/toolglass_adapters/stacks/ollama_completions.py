"""Ollama's completions of a rendered prompt.

From 0.30 they lack control tokens, which some families mark their calls with. Only a count shows that.
"""

from functools import partial

from toolglass_adapters.model.turn import Reply, Request
from toolglass_adapters.protocols import protocol_for
from toolglass_adapters.protocols.ollama.decoding import note_usage
from toolglass_adapters.stacks.generating import Generation
from toolglass_adapters.stacks.ollama_chat import options_for
from toolglass_adapters.stacks.revealing import Prompt, logprob_pieces
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_text

DROPPED_MARKERS = "Ollama's raw completion left out some of the model's tokens"
START_TOKENS = ("<|startoftext|>", "<｜begin▁of▁sentence｜>", "<BOS_TOKEN>", "<|begin_of_text|>", "〈|EOS|〉")
"""Those that its renderers write. From 0.30 it takes them off a chat's prompt, but not off a raw one."""


class _TokenCount:
    """The most tokens that the text of a completion can stand for."""

    def __init__(self, request: Request) -> None:
        self._most = 1 + max(map(len, request.stop), default=0)  # the end token, or a stop string's

    def add(self, event: JsonObject) -> None:
        text = as_text(event.get("response"))
        shown = [piece for piece in logprob_pieces(event.get("logprobs")) if isinstance(piece, bytes)]
        size = len(text.encode(errors="replace"))
        # The start of a character, or of a stop string, is held back and sent with a later token.
        if shown:
            self._most += len(shown) + max(size - sum(map(len, shown)), size - len(text))
        elif text:
            self._most += 1 + size - len(text)

    def lacks_some(self, last: JsonObject) -> bool:
        return (as_count(last.get("eval_count")) or 0) > self._most


def _asked(prompt: str, path: str, body: JsonObject, request: Request, is_counted: bool) -> JsonObject:
    protocol = protocol_for("POST", path)
    options = options_for(protocol.name if protocol else "", body, request)
    # Without `think`, it would move the reasoning and its markers out of the text.
    asked = {"model": request.model, "prompt": prompt, "raw": True, "think": False, "options": options}
    kept = {key: body[key] for key in ("keep_alive",) if key in body}
    return asked | kept | ({"logprobs": True} if is_counted else {})


def generate(
    prompt: Prompt, path: str, body: JsonObject, request: Request, *, is_counted: bool = True
) -> Generation:
    count = _TokenCount(request)

    def read(event: JsonObject, reply: Reply) -> str:
        count.add(event)
        if event.get("done") is True:
            reply.finish = "length" if event.get("done_reason") == "length" else "stop"
            note_usage(reply, event)
            reply.error = DROPPED_MARKERS if is_counted and count.lacks_some(event) else None
        return as_text(event.get("response"))

    # Ollama would cut a prompt here that its chat API refuses as too long.
    asked = _asked(prompt.text, path, body, request, is_counted) | {"stream": True, "truncate": False}
    return Generation("/api/generate", asked, read)


WITH_ALL_TOKENS = {
    "generate": partial(generate, is_counted=False),
    "may_drop_markers": False,
}
"""The fields of the releases whose completions are whole."""
