"""The copy of one exchange that goes to the spool."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, fields
from typing import Any

from toolglass.relay.headers import RawHeaders, decoded
from toolglass.spool.writer import Entry, Spool, encode_record
from toolglass.util.clock import new_id, now_us
from toolglass_adapters.model.exchange import BODIES, Ending, Exchange
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.wire.credentials import mask_headers, without_echoes
from toolglass_adapters.wire.headers import Headers
from toolglass_adapters.wire.jsonio import JsonObject

REQUEST, RESPONSE, SENT, DELIVERED = range(len(BODIES))
_HELD_BYTES = 2**20
_OF_THE_REQUEST = (
    *(
        "method",
        "path",
        "query",
        "request_headers",
        "base_url",
        "upstream",
        "upstream_url",
        "held_credential",
    ),
    *("channel", "run", "episode", "case", "probe", "replay_of", "client", "harness", "session", "wrapped"),
    "has_witness",
)


class Recording:
    """Gathers fields and body bytes, and writes them out in a few records."""

    def __init__(self, spool: Spool, limit: int) -> None:
        self._started, started_us = time.perf_counter(), now_us()
        self.id = new_id(started_us)
        self._spool, self._entry, self._limit = spool, Entry(spool, self.id), limit
        self._fields: dict[str, Any] = {"started_us": started_us}
        self._bodies = (bytearray(), bytearray(), bytearray(), bytearray())
        self._sizes = [0] * len(BODIES)
        self._is_held = False
        self.may_echo: Callable[[int, bytearray], set[str]] | None = None
        """Gives the secrets that a reply with a given status and body must not be recorded with."""
        self._reply: tuple[int, Headers] | None = None
        self._retained: tuple[dict[str, Any], list[bytearray]] | None = None

    def elapsed_ms(self) -> float:
        return round((time.perf_counter() - self._started) * 1000, 3)

    def note(self, **fields: Any) -> None:
        """Fields of `Exchange`."""
        self._fields.update(fields)

    def note_reply(self, status: int, headers: RawHeaders) -> None:
        self._fields.update(status=status, response_headers=(masked := mask_headers(decoded(headers))))
        self._reply = status, masked

    def note_prefill(self, reply: Reply) -> None:
        """For a reply that is recorded in another form, which has no place for these."""
        self.note(prefill_ms=reply.prefill_ms, cached_tokens=reply.cached_tokens)

    def _mask_echoes(self, secrets: set[str], headers: Headers) -> None:
        for body, own in ((RESPONSE, headers), (DELIVERED, [])):
            if found := without_echoes(secrets, own, data := bytes(self._bodies[body])):
                self._bodies[body][:] = found[1]
                self._fields |= {"response_headers": found[0]} if own else {}
                self._fields |= {"redacted": True} if found[1] != data else {}

    def add(self, body: int, data: bytes) -> None:
        size = self._sizes[body] = self._sizes[body] + len(data)
        if size > self._limit:
            self._fields["oversize"] = True
            return
        self._bodies[body].extend(data)
        if len(self._bodies[body]) > _HELD_BYTES:
            self.flush()

    def flush(self, *, last: bool = False) -> None:
        """What is flushed survives the death of this process."""
        if self._reply and self.may_echo:
            (status, headers), delivered = self._reply, self._bodies[DELIVERED]  # it may be another attempt's
            if secrets := self.may_echo(status, self._bodies[RESPONSE]) or self.may_echo(status, delivered):
                self._mask_echoes(secrets, headers)
        self._entry.append(self._fields, self._bodies, last)
        if not last:
            if self._retained:
                self._retained[0].update(self._fields)
                for kept, body in zip(self._retained[1], self._bodies, strict=True):
                    kept += body
            self._fields = {}
            for body in self._bodies:
                body.clear()

    def finish(self, ending: Ending, error: str | None = None) -> None:
        """Writes how the exchange ended. Only the first call counts."""
        if self._is_held and self._retained and "ending" in self._retained[0]:
            return
        self._fields.update(ending=ending, error=error, duration_ms=self.elapsed_ms())
        self.flush(last=not self._is_held)

    def retain(self) -> None:
        """Keeps a copy of all that is written from now on, for the witness."""
        self._retained = {}, [bytearray() for _ in BODIES]

    def hold(self) -> None:
        """Leaves the record open after `finish`, until `release`. It is already safe if the process dies."""
        self._is_held = True

    def for_next_attempt(self, request_body: bytes) -> "Recording":
        """A new, held recording of the same request. This one must be retained."""
        assert self._retained is not None
        again, known = Recording(self._spool, self._limit), self._retained[0] | self._fields
        again.may_echo = self.may_echo
        again.retain()
        again.hold()
        again.note(**{name: known[name] for name in _OF_THE_REQUEST if name in known})
        again.add(REQUEST, request_body)
        return again

    @property
    def is_a_probe(self) -> bool:
        """Only a retained one knows."""
        return bool(self._retained and (self._retained[0] | self._fields).get("probe"))

    def as_exchange(self) -> Exchange:
        """The retained copy of an exchange that has finished."""
        assert self._retained is not None
        described, bodies = self._retained
        return Exchange(self.id, **described, **dict(zip(BODIES, map(bytes, bodies), strict=True)))  # type: ignore[arg-type]

    def release(self, evidence: JsonObject) -> None:
        """Ends a held record with further fields."""
        self._fields, self._retained, self._is_held = self._fields | evidence, None, False
        self.flush(last=True)


def spool_revision(spool: Spool, exchange: Exchange) -> None:
    """Spools an exchange again with its new evidence. It goes whole, since the store may keep no bodies."""
    apart = ("id", "observations", *BODIES)
    described = {one.name: getattr(exchange, one.name) for one in fields(Exchange) if one.name not in apart}
    described |= {"is_revision": True, "observations": list(map(asdict, exchange.observations))}
    with suppress(OSError):  # the exchange itself is recorded, so this is no gap
        file = spool.acquire()
        try:
            spool.write(
                file,
                encode_record(exchange.id, described, [getattr(exchange, name) for name in BODIES], True),
            )
        finally:
            spool.release(file)
