"""Passes on the part of a reply that no check can change, and holds the rest until it has been checked."""

from collections.abc import Sequence

from toolglass.channels.restore import CallRestorer, with_fresh_ids
from toolglass_adapters.model.turn import Call, Reply, Request
from toolglass_adapters.protocols import Protocol
from toolglass_adapters.protocols.base import error_in
from toolglass_adapters.protocols.restoring import NewRestorer, Restorer
from toolglass_adapters.protocols.writing import ReplyWriter
from toolglass_adapters.wire.jsonio import JsonObject, dumps, load_object


class _Decidable:
    """A restorer whose ending can be replaced."""

    def __init__(self, restorer: Restorer) -> None:
        self._restorer, self.passed = restorer, list[str]()
        self.decided: Reply | None = None
        self.held_size = 0

    def feed(self, text: str) -> str:
        if passed := self._restorer.feed(text):
            self.passed.append(passed)
        self.held_size += len(text) - len(passed)
        return passed

    def before_a_call(self) -> str:
        if passed := self._restorer.before_a_call():
            self.passed.append(passed)
        self.held_size -= len(passed)
        return passed

    def abandon(self) -> str:
        return self._restorer.abandon()

    def rest_of(self, content: str) -> str | None:
        """What a text adds to what has been passed on. None if it says something else."""
        passed = "".join(self.passed).lstrip()
        content = content.lstrip() if self.passed else content
        return content[len(passed) :] if content.startswith(passed.rstrip()) else None

    def finish(
        self, text: str, reasoning: str, native: Sequence[Call], *, cut: bool
    ) -> tuple[str, list[Call]]:
        self.held_size = 0
        if self.decided is None:
            return self._restorer.finish(text, reasoning, native, cut=cut)
        return self.rest_of(self.decided.content) or "", with_fresh_ids(self.decided.calls)


def _decided(reply: Reply) -> _Decidable:
    restorer = _Decidable(CallRestorer(Request(), takes_calls=False))
    restorer.decided = reply
    return restorer


def written_whole(protocol: Protocol, writer: ReplyWriter, reply: Reply) -> bytes:
    body = writer.whole(reply)
    protocol.restore_whole(body, lambda: _decided(reply))
    return dumps(body)


def written_as_stream(protocol: Protocol, writer: ReplyWriter, reply: Reply) -> bytes:
    events = writer.start() + (writer.reasoning(reply.reasoning) if reply.reasoning else b"")
    stream = protocol.restore_stream(lambda: _decided(reply))
    return stream.feed(events + writer.end(reply)) + stream.close()


def _parsed(protocol: Protocol, event: bytes) -> JsonObject:
    return load_object(protocol.name_and_data(event)[1]) or {}


class RestoredStream:
    """Passes a stream on, and holds only the text that may be a call."""

    def __init__(self, protocol: Protocol, new_restorer: NewRestorer) -> None:
        self._protocol, self._new_restorer, self._restorers = protocol, new_restorer, list[_Decidable]()
        self._stream, self._framer = protocol.restore_stream(self._followed), protocol.framer()
        self._first: JsonObject = {}

    def _followed(self) -> Restorer:
        self._restorers.append(_Decidable(self._new_restorer()))
        return self._restorers[-1]

    def feed(self, data: bytes) -> bytes:
        if not self._first:
            events = (_parsed(self._protocol, raw) for raw in self._framer.feed(data))
            self._first = next(filter(None, events), {})
        return self._stream.feed(data)

    def keep_alive(self) -> bytes:
        """An empty event, if anything is being held."""
        is_holding = any(one.held_size for one in self._restorers)
        return self._stream.insert(self._protocol.empty_event(self._first)) if is_holding else b""

    def close(self) -> bytes:
        return self._stream.close()


class HeldStream:
    """Passes reasoning and prose on, and holds calls, errors and the finish.

    Until it has passed any, it holds the opening events too, so that another reply can still take its place.
    """

    def __init__(self, protocol: Protocol, new_restorer: NewRestorer, *, holds_all: bool = False) -> None:
        self._protocol, self._framer, self._restorer = protocol, protocol.framer(), _Decidable(new_restorer())
        self._stream = protocol.restore_stream(lambda: self._restorer)
        self._opening, self._held = bytearray(), bytearray()
        self._holds_all, self._has_reasoned, self._is_released = holds_all, False, False
        self._first: JsonObject = {}
        self._is_kept_alive = False

    @property
    def has_spoken(self) -> bool:
        return self._has_reasoned or self._is_kept_alive or bool(self._restorer.passed)

    def _holds(self, raw: bytes) -> bool:
        if self._holds_all and self._held:
            return True
        name, data = self._protocol.name_and_data(raw)
        event = load_object(data) or {}
        is_over = data == b"[DONE]" or name == b"error" or error_in(event)
        part = "end" if is_over else self._protocol.part_of(event)
        self._first = self._first or event
        if self._holds_all:
            return bool(event) and part != "start"
        self._has_reasoned |= part == "reasoning"
        keeps_its_place = part == "call" and (
            self._protocol.has_blocks or self._protocol.read_reply(raw).content
        )
        self._holds_all = part == "end" or bool(keeps_its_place)
        return part in ("call", "end")

    def feed(self, data: bytes) -> bytes:
        """What can be passed on now."""
        if self._is_released:
            return self._stream.feed(data)
        for raw in self._framer.feed(data):
            if self._holds(raw):
                self._held += raw
            else:
                self._opening += self._stream.feed(raw)
        passed = bytes(self._opening) if self.has_spoken else b""
        del self._opening[: len(passed)]
        return passed

    def keep_alive(self, *, is_waiting: bool) -> bytes:
        """An empty event, if anything is being held, or the harness `is_waiting` for another attempt."""
        if not (self._first and (is_waiting or self._opening or self._held or self._restorer.held_size)):
            return b""
        opening, self._opening, self._is_kept_alive = bytes(self._opening), bytearray(), True
        return opening + self._stream.insert(self._protocol.empty_event(self._first))

    def release(self) -> bytes:
        """All that is held, as the stack sent it. Nothing more is held after this."""
        held, self._is_released = bytes(self._held) + self._framer.rest(), True
        opening, self._opening, self._held = bytes(self._opening), bytearray(), bytearray()
        return opening + self._stream.feed(held)

    def close(self) -> bytes:
        return self.release() + self._stream.close()

    def agrees_with(self, reply: Reply) -> bool:
        """Whether a reply's text starts with what has been passed on."""
        return self._restorer.rest_of(reply.content) is not None

    def end_with(self, reply: Reply, writer: ReplyWriter) -> bytes:
        """Another ending: the reply's calls, and its text as far as that goes on from what was passed."""
        self._restorer.decided = reply
        return self._stream.feed(writer.end(reply)) + self._stream.close()

    def end_in_error(self, body: JsonObject, writer: ReplyWriter) -> bytes:
        return self._stream.feed(writer.error(body)) + self._stream.close()
