"""Writes one reply: a stack's own events, what Toolglass adds to them, or all of it afresh."""

import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from toolglass_adapters.model.events import Event
from toolglass_adapters.model.turn import Call, Reply
from toolglass_adapters.wire.jsonio import JsonObject, dumps


class Encoder(ABC):
    """It keeps track of what it has written, so that the stream stays well formed whatever is mixed in.

    A stream that is only passed to `write` keeps its bytes.
    """

    def __init__(
        self, asked: JsonObject, reasoning_key: str = "reasoning_content", choice: int = 0, reply_id: str = ""
    ) -> None:
        self._asked, self._reasoning_key, self._choice = asked, reasoning_key, choice
        self._model, self._created, self._serial = asked.get("model"), int(time.time()), secrets.token_hex(12)
        self._reply_id = reply_id
        self._set_up()

    @abstractmethod
    def _set_up(self) -> None: ...

    def follow(self, first: JsonObject) -> None:  # noqa: B027 (not every protocol's events repeat any of it)
        """Takes the id and the like from the first event of a stack's stream."""

    def write(self, event: Event) -> bytes:
        """One of the stack's events."""
        return event.raw

    @abstractmethod
    def without_text(self, event: Event) -> bytes:
        """The same, once the stream's text is being replaced."""

    @abstractmethod
    def finish_with(self, ending: Event, calls: Sequence[Call]) -> bytes:
        """Further calls, and then the stack's ending, without its text. A token limit is never hidden."""

    @abstractmethod
    def amend(self, body: JsonObject, text: str, calls: Sequence[Call]) -> None:
        """Gives a whole reply another text, and further calls."""

    @abstractmethod
    def start(self) -> bytes: ...

    @abstractmethod
    def reasoning(self, text: str) -> bytes: ...

    @abstractmethod
    def text(self, text: str) -> bytes: ...

    @abstractmethod
    def keep_alive(self) -> bytes:
        """An event that says nothing. Agents do not count comments."""

    @abstractmethod
    def finish(self, reply: Reply) -> bytes:
        """A reply's calls, its finish and its counts."""

    @abstractmethod
    def fail(self, body: JsonObject) -> bytes:
        """`body` is an error in this protocol's shape."""

    @abstractmethod
    def _without_calls(self, reply: Reply) -> JsonObject: ...

    def whole(self, reply: Reply) -> bytes:
        body = self._without_calls(reply)
        self.amend(body, reply.content, reply.calls)
        return dumps(body)

    def stream(self, reply: Reply) -> bytes:
        events = self.start() + (self.reasoning(reply.reasoning) if reply.reasoning else b"")
        return events + (self.text(reply.content) if reply.content else b"") + self.finish(reply)


def arguments_of(call: Call) -> str:
    """As JSON text. Those that do not parse stay as they came."""
    return call.raw if call.arguments is None else dumps(call.arguments).decode()
