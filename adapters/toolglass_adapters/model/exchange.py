"""One HTTP exchange as it was recorded, before anything is read into it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, TypeAlias

from toolglass_adapters.model.observation import Observation
from toolglass_adapters.wire.credentials import without_echoes
from toolglass_adapters.wire.headers import Headers

_BASE_URL = re.compile(r"http://[\w.\-:\[\]]{1,200}(?:/[\w.\-%/]{1,500})?", re.ASCII)


Ending: TypeAlias = Literal["complete", "refused", "transport_error", "client_abort", "cut_off"]
"""How the exchange ended. `refused` is by Toolglass itself; `cut_off` means that the relay died."""


@dataclass(slots=True)
class Exchange:
    id: str
    started_us: int
    """Microseconds since the Unix epoch."""
    method: str = "POST"
    path: str = "/"
    query: str = ""
    request_headers: Headers = field(default_factory=list)
    request_body: bytes = b""
    status: int | None = None
    response_headers: Headers = field(default_factory=list)
    response_body: bytes = b""
    ending: Ending = "cut_off"
    error: str | None = None
    """Toolglass's own account of an ending other than `complete`."""
    own_reply: bool = False
    """Toolglass wrote the reply, because it refused the request or got no answer to it."""
    first_byte_ms: float | None = None
    duration_ms: float | None = None
    prefill_ms: float | None = None
    cached_tokens: int | None = None
    """The stack's own two figures, where Toolglass wrote its reply in another form."""
    run: str | None = None
    episode: str | None = None
    case: str | None = None
    channel: str = "native"
    traits: list[str] = field(default_factory=list)
    """What the channel did to this exchange, from `toolglass.channels.Trait`."""
    via: str | None = None
    """On `auto`, the channel that this attempt took."""
    has_witness: bool = False
    """The witness was on, whether or not it saw anything."""
    withheld: bool = False
    """On `auto`, another attempt followed, and the harness got that one's ending."""
    repaired: bool = False
    """On `auto`, the harness got a usable reply in place of this one."""
    avoids: str | None = None
    """On `auto`, the known fault of `native` that made it take another channel."""
    sent_request_body: bytes = b""
    """What went upstream, where the channel rewrote the request."""
    delivered_response_body: bytes = b""
    """What the harness got, where the channel may have changed the reply."""
    client: str | None = None
    """The name of the client key that it came with."""
    harness: str | None = None
    """The harness, where it is known from something other than this request."""
    session: str | None = None
    """For a request that names none itself."""
    wrapped: bool = False
    """It came through `wrap`, which sets the harness's base URL."""
    exit_status: int | None = None
    """That of a wrapped agent, if it failed and this was its last turn."""
    base_url: str | None = None
    """The relay's address as the harness used it, with its labels but for the channel."""
    upstream: str | None = None
    upstream_url: str | None = None
    replica: str | None = None
    """Which of the servers behind that address answered, as the reply's `replica_header` says."""
    held_credential: str | None = None
    """`key` or `login`, if Toolglass holds one for that upstream."""
    stack: str | None = None
    """The stack, where it is known from something other than this reply."""
    stack_version: str | None = None
    model_digest: str | None = None
    template_hash: str | None = None
    oversize: bool = False
    """A body is not held here: it passed the size limit, a file left it out, or it is not kept."""
    redacted: bool = False
    """Secrets were taken out of its bodies."""
    reconstructed: bool = False
    """It was made from a transcript, so its bytes show nothing about a stack."""
    timed: bool = True
    """False when `started_us` only keeps the order of a file that gave no times."""
    probe: str | None = None
    """Who sent it to test the stack. A probe is in no episode and no rate."""
    replay_of: str | None = None
    """The id of the exchange whose request it sends again."""
    observations: list[Observation] = field(default_factory=list)
    """What the witness saw, and what `explain` found out later."""
    is_revision: bool = False
    """In the spool: it repeats an earlier record, with the evidence of a replay."""


BODIES = ("request_body", "response_body", "sent_request_body", "delivered_response_body")
"""The fields of `Exchange` that hold bytes, in the order that the spool and the store rely on."""


_AN_ERROR = re.compile(rb'"error"(?! ?: ?null)|error: ')


def may_echo_a_key(status: int | None, body: bytes | bytearray, *, is_generation: bool) -> bool:
    """What a model writes is left as it is, even if its prompt held a key. A stream can end in an error."""
    return not is_generation or (status or 0) >= 300 or (b"error" in body and bool(_AN_ERROR.search(body)))


def mask_echoes(exchange: Exchange, secrets: Iterable[str]) -> None:
    """Takes the secrets out of its reply."""
    if found := without_echoes(secrets, exchange.response_headers, exchange.response_body):
        exchange.redacted |= found[1] != exchange.response_body
        exchange.response_headers, exchange.response_body = found


@lru_cache(maxsize=64)
def is_base_url(text: str) -> bool:
    """Whether it is plain enough to be quoted in a fix."""
    return _BASE_URL.fullmatch(text) is not None
