"""Reads a reply's bytes into events, and folds those into a `Reply`. Each event is parsed once."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar, TypeAlias

from toolglass_adapters.model.events import Event, EventKind
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.protocols.framing import SSE, Framer, Framing
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text, dumps, load_object

Meaning: TypeAlias = tuple[EventKind, str]
"""An event's kind and text."""
_ERROR_HOLDERS = (
    "error",
    "errors",
    "metadata",
    "raw",
    "details",
    "detail",
    "innererror",
    "inner_error",
    "cause",
)
_DEEPEST_ERROR = 5


class Decoder(ABC):
    """Follows one choice of one reply. An event can be edited between `parse` and `read`."""

    framing: ClassVar[Framing] = SSE

    def __init__(self, choice: int = 0) -> None:
        self._choice = choice
        self._reply, self._is_built = Reply(streamed=True), False
        self.is_misnumbered = False
        """Two blocks have one number, as Ollama gives text and the call after it. SDKs fail on that."""

    @cached_property
    def _framer(self) -> Framer:
        return self.framing.framer()

    @abstractmethod
    def _add(self, name: str, data: JsonObject) -> Meaning:
        """Folds in one event of a stream."""

    @abstractmethod
    def _add_whole(self, body: JsonObject) -> Meaning:
        """Folds in a reply that was not streamed."""

    @abstractmethod
    def _build(self) -> None:
        """Brings `_reply` up to date."""

    def parse(self, data: bytes) -> list[Event]:
        """The events that more of a stream completes. No data means its end."""
        frames = self._framer.feed(data) if data else [rest for rest in [self._framer.rest()] if rest]
        return self.framing.events(frames)

    def parse_body(self, body: bytes) -> list[Event]:
        """All the events of a body, which may be a stream though nothing said so."""
        if self.framing.is_stream(body):
            return self.parse(body) + self.parse(b"")
        return [Event(body, load_object(body) or {}, kind="whole")]

    def read(self, event: Event) -> Event:
        """Folds a parsed event in, and gives it its kind and text."""
        self._is_built = False
        if event.kind == "whole":
            self._reply.streamed = False
            event.kind, event.text = self._add_whole(event.data)
        elif event.kind != "empty":
            event.kind, event.text = self._add(event.name, event.data)
        return event

    def feed(self, data: bytes) -> list[Event]:
        return [self.read(event) for event in self.parse(data)]

    def reply(self) -> Reply:
        """What the events so far amount to."""
        if not self._is_built:
            self._build()
            self._is_built = True
        return self._reply

    def read_body(self, body: bytes) -> Reply:
        """The reply in a body. It is quicker than `feed`, as it keeps no events."""
        if self.framing.is_stream(body):
            for name, data in self.framing.contents(body):
                self._add(name, data)
        else:
            self._reply.streamed = False
            self._add_whole(load_object(body) or {})
        return self.reply()


def type_of(name: str, data: JsonObject) -> str:
    """For protocols whose events have a type."""
    return "error" if data.get("error") else as_text(data.get("type")) or name


def error_in(body: JsonObject) -> str | None:
    """The error that an object reports, in any of the shapes that stacks use."""
    error = body.get("error")
    if not error and "error" in (body.get("object"), body.get("type")):
        error = body
    if not error:
        return None
    if isinstance(error, str):
        return error
    return as_text(as_object(error).get("message")) or dumps(error).decode()


def nested_error(body: JsonObject) -> str | None:
    """What a gateway passes on of its backend's error, beside a message of its own."""
    found, waiting = None, [body]
    for _ in range(_DEEPEST_ERROR):
        inner = [one.get(key) for one in waiting for key in _ERROR_HOLDERS]
        waiting = [
            part
            for one in inner
            for part in as_objects(one) or [load_object(as_text(one)) or as_object(one)]
            if part
        ]
        plain = [one for one in inner if isinstance(one, str) and not load_object(one)]
        texts = [*plain, *(as_text(one.get(key)) for one in waiting for key in ("message", "reason", "msg"))]
        found = next((text for text in texts if " " in text), found)
    return found


def note_error(reply: Reply, body: JsonObject) -> bool:
    """Says whether an object is an error. The first counts.

    Some stacks put its meaning in a code, beside a message that varies.
    """
    message = error_in(body)
    if message and reply.error is None:
        reply.error, reply.error_code = message, as_text((as_object(body.get("error")) or body).get("code"))
    return bool(message)
