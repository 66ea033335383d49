"""Passes on the events of a reply that nothing can change any more, and holds the others in their order.

Events are held whole, so a reply that turns out to need no change keeps its bytes.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, TypeAlias

from toolglass.channels.restore import Restorer, with_fresh_ids
from toolglass_adapters.model.as_functions import function_arguments
from toolglass_adapters.model.events import ENDINGS, Event, EventKind
from toolglass_adapters.model.turn import CUT, Call, Reply
from toolglass_adapters.protocols import Protocol
from toolglass_adapters.protocols.decoding import Decoder
from toolglass_adapters.protocols.encoding import Encoder
from toolglass_adapters.wire.jsonio import JsonObject, dumps

Holding: TypeAlias = Literal["text", "calls", "all"]
"""Only text that may be a call; native calls and the ending too, until `release`; or everything."""
_OPENINGS: frozenset[EventKind] = frozenset({"start", "empty"})
_CALLS_AND_ENDINGS: frozenset[EventKind] = ENDINGS.union(["call"])
_BEFORE_TEXT = _OPENINGS | {"reasoning", "opaque"}


def _count_until(events: Sequence[Event], stops: Callable[[Event], bool]) -> int:
    return next((position for position, event in enumerate(events) if stops(event)), len(events))


class Hold:
    """Follows one choice of one reply, whose events `decoder` has read."""

    def __init__(self, decoder: Decoder, encoder: Encoder, restorer: Restorer, holding: Holding) -> None:
        self._decoder, self._encoder, self._restorer, self._holding = decoder, encoder, restorer, holding
        self._stops_at = ENDINGS if holding == "text" else _CALLS_AND_ENDINGS
        self._held: list[Event] = []
        self._ending: Event | None = None
        self._cleared = ""
        """Text that the restorer has let go, and that has yet to be passed on."""
        self._passed: list[str] = []
        self._has_begun = self._is_released = False
        self._is_committed = holding == "text"
        """Until then the opening events wait too, so that another reply can still take this one's place."""
        self.is_changed = False

    def feed(self, events: Sequence[Event]) -> bytes:
        """What can be passed on now."""
        if self._is_released:
            return b"".join(map(self._encoder.write, events))
        if not self._has_begun and (first := next((event.data for event in events if event.data), None)):
            self._has_begun = True
            self._encoder.follow(first)
        self._held += events
        if self._ending is None:
            self._follow(events)
        if self._ending and self._holding == "text":
            return self.release()
        return b"" if self._holding == "all" else self._pass_on()

    def _follow(self, events: Sequence[Event]) -> None:
        """Shows the restorer the text, up to the reply's ending."""
        text = ""
        for event in events:
            if event.kind == "reasoning":
                self._cleared += (self._restorer.feed(text) if text else "") + self._restorer.white_space()
                text = ""
            text += event.text if event.kind != "whole" else ""
            if event.kind == "call":
                self._cleared += (self._restorer.feed(text) if text else "") + self._restorer.before_a_call()
                text = ""
            elif event.kind in ENDINGS:
                self._ending = event
                break
        self._cleared += self._restorer.feed(text) if text else ""

    def _take(self, count: int) -> list[Event]:
        taken, self._held = self._held[:count], self._held[count:]
        return taken

    def _take_until(self, kinds: frozenset[EventKind]) -> list[Event]:
        return self._take(_count_until(self._held, lambda event: event.kind in kinds))

    def _pass_on(self) -> bytes:
        """The longest run of events whose text is cleared. Edges of blocks go only with what follows them."""
        count = size = 0
        self.is_changed |= self._decoder.is_misnumbered
        for position, event in enumerate(self._held, 1):
            if event.kind in self._stops_at or self.is_changed:
                break
            if not self._cleared.startswith(event.text, size):
                self.is_changed = not event.text.startswith(self._cleared[size:])
                break
            size += len(event.text)
            if event.text or event.kind == "reasoning" or (self._is_committed and event.kind != "text_edge"):
                count, self._is_committed = position, True
        if size:
            self._passed.append(self._cleared[:size])
            self._cleared = self._cleared[size:]
        passed = b"".join(map(self._encoder.write, self._take(count)))
        if not self.is_changed:
            return passed
        text, self._cleared, self._is_committed = self._cleared, "", True
        return passed + self._with_text(self._take_until(self._stops_at), text)

    def _with_text(self, events: Sequence[Event], text: str) -> bytes:
        """Events with another text in the place of their own. Part of an event can only come last."""
        place = _count_until(events, lambda one: one.kind not in _BEFORE_TEXT or one.raw[-1:] not in b"\r\n")
        self._passed.append(text)
        written = b"".join(map(self._encoder.without_text, events[:place]))
        written += self._encoder.text(text) if text else b""
        return written + b"".join(map(self._encoder.without_text, events[place:]))

    def keep_alive(self, *, is_waiting: bool) -> bytes:
        """An empty event, if anything is being held, or the harness `is_waiting` for another reply."""
        if self._is_released or not (self._has_begun and (is_waiting or self._held or self.is_changed)):
            return b""
        self._is_committed = True
        opening = self._take(_count_until(self._held, lambda event: event.kind not in _OPENINGS))
        return b"".join(map(self._encoder.write, opening)) + self._encoder.keep_alive()

    @cached_property
    def _rest(self) -> tuple[str, list[Call]]:
        """The text that is left to pass on, and the calls that were in it."""
        if self._ending is None or self._ending.kind == "failure":
            return self._cleared + self._restorer.abandon(), []
        reply, whole = self._decoder.reply(), self._ending.text if self._ending.kind == "whole" else ""
        text, calls = self._restorer.finish(whole, reply.reasoning, reply.calls, cut=reply.finish in CUT)
        return self._cleared + text, calls

    @cached_property
    def restored(self) -> Reply:
        """The reply that `release` completes. Ask only once all of it has come."""
        reply, (text, calls) = self._decoder.reply(), self._rest
        native = map(function_arguments, reply.calls_to_run)
        return replace(reply, content="".join(self._passed) + text, calls=[*native, *calls])

    def release(self) -> bytes:
        """All that is held, with any calls restored. Nothing is held after this."""
        if self._is_released:
            return b""
        self._is_released, ending, (text, calls) = True, self._ending, self._rest
        events, last = self._take_until(ENDINGS), self._take(1)
        own_text = "".join([event.text for event in events + last])
        self.is_changed |= bool(calls) or text != own_text or self._decoder.is_misnumbered
        if not self.is_changed:
            return self.feed(events + last + self._held)
        if ending is None or ending.kind == "failure":
            return self._with_text(events + last, text) + self.feed(self._held)
        if ending.kind == "whole":
            self._encoder.amend(ending.data, text, calls)
            return dumps(ending.data)
        written = self._with_text(events, text) + self._encoder.finish_with(ending, calls)
        return written + self.feed(self._held)

    def _before_the_calls(self, text: str) -> bytes:
        """Reasoning that waited only behind some text, and another text in place of that."""
        events = self._take_until(self._stops_at) if self._holding == "calls" else []
        return self._with_text([event for event in events if event.data], text)

    def rest_of(self, content: str) -> str | None:
        """What a text adds to what has been passed on. None if it says something else."""
        if not (passed := "".join(self._passed)):
            return content
        passed, content = passed.lstrip(), content.lstrip()
        return content[len(passed) :] if content.startswith(passed.rstrip()) else None

    def end_with(self, reply: Reply) -> bytes:
        """In place of what is held: a reply's calls, and its text if that goes on from what has passed."""
        written = self._before_the_calls(self.rest_of(reply.content) or "")
        return written + self._encoder.finish(replace(reply, calls=with_fresh_ids(reply.calls)))

    def end_in_error(self, body: JsonObject) -> bytes:
        text = self._cleared + self._restorer.abandon() if self._holding == "calls" else ""
        return self._before_the_calls(text) + self._encoder.fail(body)


class HoldPerChoice:
    """For a reply with several choices, each of which is restored as if it were a reply of its own."""

    def __init__(self, protocol: Protocol, new_hold: Callable[[Decoder, int], Hold]) -> None:
        self._protocol, self._new_hold = protocol, new_hold
        self._choices: dict[int, tuple[Decoder, Hold]] = {}

    @property
    def is_changed(self) -> bool:
        return any(hold.is_changed for _, hold in self._choices.values())

    def _feed_one(self, index: int, event: Event) -> bytes:
        if index not in self._choices:
            decoder = self._protocol.decoder(index)
            self._choices[index] = decoder, self._new_hold(decoder, index)
        decoder, hold = self._choices[index]
        return hold.feed([decoder.read(event)])

    def _route(self, event: Event) -> bytes:
        parts, framing = self._protocol.by_choice(event.data), self._protocol.framing
        if event.kind == "whole":  # each amends the same body, so the last that does has it all
            amended = [self._feed_one(index, replace(event)) for index in range(len(parts))]
            return next((body for body in reversed(amended) if body != event.raw), event.raw)
        if len(parts) == 1:
            return self._feed_one(parts[0][0], event)
        if parts:
            return b"".join(self._feed_one(at, Event(framing.write(data), data)) for at, data in parts)
        ended = [Event(b"", {}, kind=event.kind)] if event.kind in ENDINGS else []
        return b"".join(hold.feed(ended) for _, hold in self._choices.values()) + event.raw

    def feed(self, events: Sequence[Event]) -> bytes:
        return b"".join(map(self._route, events))

    def keep_alive(self, *, is_waiting: bool) -> bytes:
        return b"".join(hold.keep_alive(is_waiting=is_waiting) for _, hold in self._choices.values())

    def release(self) -> bytes:
        return b"".join(hold.release() for _, hold in self._choices.values())
