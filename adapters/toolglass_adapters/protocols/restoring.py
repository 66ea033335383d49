"""What a protocol needs in order to put calls that were written as text back into a reply."""

import typing
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeAlias

from toolglass_adapters.model.turn import Call
from toolglass_adapters.protocols.sse import Framer
from toolglass_adapters.wire.jsonio import JsonObject


class Restorer(typing.Protocol):
    """Follows the text of one choice. All that it returns, in order, is the content for the harness."""

    def feed(self, text: str) -> str:
        """The text that can be passed on now."""

    def finish(
        self, text: str, reasoning: str, native: Sequence[Call], *, cut: bool
    ) -> tuple[str, list[Call]]:
        """The rest of the text, and the calls that were taken out of it, each with a fresh id.

        `text` is all of a whole reply, and nothing in a stream.
        """

    def before_a_call(self) -> str:
        """A native call comes next. Gives what was held, unless that can still be a call."""

    def abandon(self) -> str:
        """The reply failed, so whatever was held back stays text."""


NewRestorer: TypeAlias = Callable[[], Restorer]


class FramedStream(ABC):
    """Filters a stream event by event. Events that need no change keep their bytes."""

    def __init__(self, framer: Framer) -> None:
        self._framer = framer

    @abstractmethod
    def _event(self, raw: bytes) -> bytes:
        """What to pass on for one event."""

    @abstractmethod
    def _give_up(self) -> bytes:
        """Whatever is held back, as text, because the reply will not finish."""

    def feed(self, data: bytes) -> bytes:
        return b"".join([self._event(raw) for raw in self._framer.feed(data)])

    def insert(self, event: bytes) -> bytes:
        """Passes on a whole event of Toolglass's own, ahead of any that has only begun to arrive."""
        return self._event(event)

    def close(self) -> bytes:
        """The stream has ended, well or badly. Its last event may lack its ending, or be cut short."""
        rest = self._framer.rest()
        passed = self._event(rest)
        return self._give_up() + passed if passed == rest else passed + self._give_up()


def with_text(blocks: list[JsonObject], text: str) -> list[JsonObject]:
    """The first text block gets all the text that is left, and text blocks with none go."""
    first = next((block for block in blocks if "text" in block), None) if text else None
    kept = (block for block in blocks if "text" not in block or block is first)
    return [{**block, "text": text} if block is first else block for block in kept]
