"""An error that a stack gave to one of the relay's own requests, as a reply that the harness reads."""

from toolglass.relay.stack_client import StackError
from toolglass.relay.witnessed_reply import Head
from toolglass.util.text import one_line
from toolglass_adapters.protocols import CHAT, Protocol
from toolglass_adapters.protocols.base import error_in
from toolglass_adapters.wire.jsonio import as_object, dumps, load_object


class ErrorReply:
    """It stands in for an upstream's reply."""

    has_all_arrived = True

    def __init__(self, protocol: Protocol, error: StackError) -> None:
        found = load_object(error.body) or {}
        message = error_in(found) or one_line(error.body.decode(errors="replace"), 1000)
        is_in_shape = protocol is CHAT and as_object(found.get("error"))
        self.body = dumps(found if is_in_shape else protocol.error_body("upstream_failed", message))
        self.head = Head(error.status, [(b"content-type", b"application/json")]).for_new_body(self.body)

    @property
    def is_all_read(self) -> bool:
        return not self.body

    async def next_chunk(self) -> bytes:
        chunk, self.body = self.body, b""
        return chunk

    def close(self) -> None:
        """The stack's answer is already closed."""
