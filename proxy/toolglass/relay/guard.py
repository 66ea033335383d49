"""Refuses a request whose own history shows a runaway episode. If that cannot be told quickly, it goes on."""

import asyncio
import logging

from toolglass.config.sections import Guard
from toolglass.episodes.guard import Decision, by_history, signals_of
from toolglass.relay.refusals import RefusalError
from toolglass_adapters.protocols import Protocol
from toolglass_adapters.wire.codings import decode_body
from toolglass_adapters.wire.headers import Headers, header
from toolglass_adapters.wire.jsonio import load_object

_QUICK_BYTES = 2**18
_LARGEST_BYTES = 16 * 2**20
_TIMEOUT_S = 0.25

log = logging.getLogger(__name__)


def _decision(limits: Guard, protocol: Protocol, body: bytes, headers: Headers) -> Decision:
    request = protocol.read_request(load_object(decode_body(body, headers, _LARGEST_BYTES)) or {})
    return by_history(signals_of(request.messages), limits)


async def enforce(limits: Guard, protocol: Protocol, body: bytes, headers: Headers) -> None:
    if len(body) > _LARGEST_BYTES:
        return
    try:
        if len(body) <= _QUICK_BYTES and header(headers, "content-encoding") is None:
            found = _decision(limits, protocol, body, headers)
        else:
            found = await asyncio.wait_for(
                asyncio.to_thread(_decision, limits, protocol, body, headers), _TIMEOUT_S
            )
    except Exception as error:
        log.warning("the guard raised %s, so a request went on unchecked", type(error).__name__)
        return
    if found.decision == "stop":
        raise RefusalError("guard_stop", f"the guard stopped this episode, because {found.reason}")
