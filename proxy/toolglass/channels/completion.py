"""Reads a streamed completion into reasoning and text, and writes those as a reply of the harness's API."""

from collections.abc import Iterator
from dataclasses import replace

from toolglass_adapters.dialects.reasoning import ReasoningSplitter
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.protocols.decoding import note_error
from toolglass_adapters.protocols.encoding import Encoder
from toolglass_adapters.protocols.framing import JSON_LINES
from toolglass_adapters.stacks.generating import Generation
from toolglass_adapters.wire.jsonio import load_object


class CompletionReader:
    """Follows one completion, whose events are lines of JSON, bare or as server-sent events."""

    def __init__(self, generation: Generation, prompt: str, encoder: Encoder) -> None:
        self._generation, self._encoder, self._splitter = generation, encoder, ReasoningSplitter(prompt)
        self._framer, self._last_id = JSON_LINES.framer(), list[int]()
        self._said, self._reasoning, self._content = list[str](), list[str](), list[str]()
        self._reply = Reply()

    @property
    def said(self) -> str:
        """The raw output so far."""
        return "".join(self._said)

    @property
    def reply(self) -> Reply:
        return replace(self._reply, reasoning="".join(self._reasoning), content="".join(self._content))

    def pieces(self, data: bytes) -> Iterator[str | int]:
        """The text in more of the stream, and the ids of tokens that have none. No data means its end."""
        for line in self._framer.feed(data) if data else [self._framer.rest()]:
            if not (event := load_object(line.removeprefix(b"data:"))):
                continue
            note_error(self._reply, event)
            if not self._reply.error and (piece := self._generation.read(event, self._reply)) != "":
                # An id waits for the next piece, since the last is that of the end token.
                yield from self._last_id
                self._last_id = [piece] if isinstance(piece, int) else []
                yield from [] if self._last_id else [piece]

    def write(self, text: str, *, final: bool = False) -> bytes:
        """The events for more of the raw output."""
        reasoning, content = self._splitter.feed(text, final=final)
        self._said.append(text)
        self._reasoning.append(reasoning)
        self._content.append(content)
        events = self._encoder.reasoning(reasoning) if reasoning else b""
        return events + (self._encoder.text(content) if content else b"")
