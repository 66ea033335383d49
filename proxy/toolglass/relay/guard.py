"""Refuses a request whose own history shows a runaway episode. If that cannot be told quickly, it goes on."""

import asyncio
import logging
from dataclasses import replace

from toolglass.channels.incoming import Incoming
from toolglass.config.sections import Guard
from toolglass.episodes.guard import Decision, by_history, signals_of
from toolglass.relay.refusals import RefusalError
from toolglass_adapters.wire.codings import decode_body
from toolglass_adapters.wire.headers import header

_QUICK_BYTES = 2**18
_LARGEST_BYTES = 16 * 2**20
_TIMEOUT_S = 0.25

log = logging.getLogger(__name__)


def _decision(limits: Guard, incoming: Incoming) -> Decision:
    return by_history(signals_of(incoming.request.messages), limits)


def _decision_apart(limits: Guard, incoming: Incoming) -> Decision:
    """It parses a copy, since its thread may go on after the request has gone."""
    plain = decode_body(incoming.body, incoming.headers, _LARGEST_BYTES)
    return _decision(limits, replace(incoming, body=plain, headers=[]))


async def enforce(limits: Guard, incoming: Incoming) -> None:
    if len(incoming.body) > _LARGEST_BYTES:
        return
    try:
        if len(incoming.body) <= _QUICK_BYTES and header(incoming.headers, "content-encoding") is None:
            found = _decision(limits, incoming)
        else:
            found = await asyncio.wait_for(asyncio.to_thread(_decision_apart, limits, incoming), _TIMEOUT_S)
    except Exception as error:
        log.warning("the guard raised %s, so a request went on unchecked", type(error).__name__)
        return
    if found.decision == "stop":
        raise RefusalError("guard_stop", f"the guard stopped this episode, because {found.reason}")
