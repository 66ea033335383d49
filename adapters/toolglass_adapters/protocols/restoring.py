"""What a protocol needs in order to put calls that were written as text back into a reply."""

import typing
from collections.abc import Callable, Sequence
from typing import TypeAlias

from toolglass_adapters.turn import Call


class Restorer(typing.Protocol):
    """Follows the text of one choice. All that it returns, in order, is the content for the harness."""

    def feed(self, text: str) -> str:
        """The text that can be passed on now."""

    def finish(self, reasoning: str, native: Sequence[Call]) -> tuple[str, list[Call]]:
        """The rest of the text, and the calls that were taken out of it, each with a fresh id."""

    def abandon(self) -> str:
        """The reply failed, so whatever was held back stays text."""


NewRestorer: TypeAlias = Callable[[], Restorer]


class StreamFilter(typing.Protocol):
    def feed(self, data: bytes) -> bytes:
        """The bytes to pass on for these. Events that need no change keep their bytes."""

    def close(self) -> bytes:
        """The bytes to pass on when the stream has ended, well or badly."""
