"""The copy of one exchange that goes to the spool."""

import time
from typing import Any

from toolglass.relay.headers import RawHeaders, decoded
from toolglass.spool.writer import Entry, Spool
from toolglass.util.clock import new_id, now_us
from toolglass_adapters.model.exchange import BODIES, Ending
from toolglass_adapters.wire.credentials import mask_headers

REQUEST, RESPONSE, SENT, DELIVERED = range(len(BODIES))
_HELD_BYTES = 2**20


class Recording:
    """Gathers fields and body bytes, and writes them out in a few records."""

    __slots__ = ("_bodies", "_entry", "_fields", "_limit", "_sizes", "_started", "id", "is_oversize")

    def __init__(self, spool: Spool, limit: int) -> None:
        self._started, started_us = time.perf_counter(), now_us()
        self.id = new_id(started_us)
        self._entry, self._limit = Entry(spool, self.id), limit
        self._fields: dict[str, Any] = {"started_us": started_us}
        self._bodies = (bytearray(), bytearray(), bytearray(), bytearray())
        self._sizes = [0] * len(BODIES)
        self.is_oversize = False

    def elapsed_ms(self) -> float:
        return round((time.perf_counter() - self._started) * 1000, 3)

    def note(self, **fields: Any) -> None:
        """Fields of `Exchange`."""
        self._fields.update(fields)

    def note_reply(self, status: int, headers: RawHeaders) -> None:
        self._fields.update(status=status, response_headers=mask_headers(decoded(headers)))

    def add(self, body: int, data: bytes) -> None:
        size = self._sizes[body] = self._sizes[body] + len(data)
        if size > self._limit:
            self._fields["oversize"] = self.is_oversize = True
            return
        self._bodies[body].extend(data)
        if len(self._bodies[body]) > _HELD_BYTES:
            self.flush()

    def flush(self, *, last: bool = False) -> None:
        """What is flushed survives the death of this process."""
        self._entry.append(self._fields, self._bodies, last)
        if not last:
            self._fields = {}
            for body in self._bodies:
                body.clear()

    def finish(self, ending: Ending, error: str | None = None) -> None:
        """Writes the last record. Only the first call counts."""
        self._fields.update(ending=ending, error=error, duration_ms=self.elapsed_ms())
        self.flush(last=True)
