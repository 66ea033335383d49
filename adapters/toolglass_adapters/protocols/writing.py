"""Writes a reply that Toolglass has put together itself. Its calls are added as restored ones are."""

import secrets
import time
from abc import ABC, abstractmethod

from toolglass_adapters.model.turn import Reply
from toolglass_adapters.wire.jsonio import JsonObject


class ReplyWriter(ABC):
    """Writes one reply: with `whole`, or as `start`, any reasoning, any text, and `end` or `error`."""

    def __init__(self, asked: JsonObject, reasoning_key: str, reply_id: str = "") -> None:
        self.asked, self.reasoning_key, self.reply_id = asked, reasoning_key, reply_id
        self.model, self.created, self.serial = asked.get("model"), int(time.time()), secrets.token_hex(12)

    @abstractmethod
    def start(self) -> bytes: ...

    @abstractmethod
    def reasoning(self, text: str) -> bytes: ...

    @abstractmethod
    def text(self, text: str) -> bytes: ...

    @abstractmethod
    def end(self, reply: Reply) -> bytes:
        """It reads only the reply's finish and its counts, so it can also end a stream that a stack began."""

    @abstractmethod
    def error(self, body: JsonObject) -> bytes:
        """`body` is an error in this protocol's shape."""

    @abstractmethod
    def whole(self, reply: Reply) -> JsonObject: ...
