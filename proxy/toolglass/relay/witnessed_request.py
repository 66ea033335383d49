"""Sends one request with the witness's addition, or again without it if that is what failed it."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from typing import TypeAlias

import aiohttp
from multidict import CIMultiDict

from toolglass.relay import headers, slots
from toolglass.relay.refusals import NotHttpError
from toolglass.relay.replay_queue import Turn
from toolglass.relay.stack_client import StackClient
from toolglass.relay.upstream import UpstreamReply
from toolglass.relay.upstream_profile import UpstreamProfile
from toolglass.relay.witnessed_reply import WitnessedReply
from toolglass.witness.asking import Asking
from toolglass.witness.reading import ReplyReader
from toolglass_adapters import stacks
from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.stacks import Stack
from toolglass_adapters.wire.jsonio import dumps

SendUpstream: TypeAlias = Callable[[CIMultiDict[str], bytes], Awaitable[UpstreamReply]]
_BUSY_OR_LOCKED = (401, 408, 429, 503, 504)
_PATIENCE_S = 2
_MOST_HANG_UPS = 2
_LEAST_DEADLINE_S = 10
_SILENT_S = 120
_REFUSED = "the stack refused to show the raw output"
_WENT_PLAIN = "the request went without the witness's addition, after a failure"


class _HangsError(Exception):
    """The stack hangs on the addition."""


class WitnessedRequest:
    """One witnessed request, from sending it until its reply has passed."""

    def __init__(
        self,
        stack: Stack,
        asking: Asking,
        profile: UpstreamProfile,
        client: StackClient,
        path: str,
        is_seeded: bool,
    ) -> None:
        self.asking, self.profile, self.client, self.path = asking, profile, client, path
        self.stack, self.version, self._is_seeded = stack, profile.version, is_seeded
        self._kind = asking.request.model, asking.protocol.name, asking.request.stream
        self.reader = ReplyReader(asking)
        self.turn: Turn | None = None
        self.why_missing: str | None = None
        self.silent_for_s: float | None = None
        """How long a second sending got no answer."""
        self.observations: list[Observation] | None = None
        """Not None if `auto` sees to the evidence, so that the request is never sent again for that."""

    def _refusal_in(self, status: int, body: bytes) -> str | None:
        """The message of a whole reply that the addition may have caused: any error but a parser's."""
        reply = self.asking.protocol.read_reply(body)
        if status == 200 and reply.is_api and reply.error is None:
            return None
        message = reply.error or body[:2000].decode(errors="replace")
        known = stacks.known_error(message, status, self.asking.request)
        if known and known.signature.outcome == Outcome.SERVER_PARSE_FAILURE:  # so the model did run
            return None
        is_busy = status in _BUSY_OR_LOCKED and self.profile.accepts(self._kind)
        return None if is_busy and not self._names_the_addition(message) else message

    def _names_the_addition(self, message: str) -> bool:
        tap = self.asking.tap
        added = [*self.asking.added_fields, *(tap.headers if self.asking.adds else ())]
        return any(re.search(rf"\b{name}\b", message) for name in [*added, *["seed"] * self._is_seeded])

    async def _with_addition(
        self, send: SendUpstream, sent: CIMultiDict[str], body: bytes, limit: int
    ) -> WitnessedReply:
        asking, sent = self.asking, sent.copy()
        if self._is_seeded or asking.added_fields:
            body = dumps(asking.with_addition())
            headers.drop_body_headers(sent)
        if asking.adds:
            sent.update(asking.tap.headers)
        sent["accept-encoding"] = "identity"
        reply = WitnessedReply(await send(sent, body), self.reader)
        may_fail_in_the_stream = asking.tap.starts_streams_early or not self.profile.accepts(self._kind)
        try:
            await reply.begin(limit, wait_for_content=asking.adds and may_fail_in_the_stream)
        except BaseException:
            reply.close()
            raise
        return reply

    async def _hangs_on_the_addition(self) -> bool:
        """Tells a stack that hangs from a slow one: it answers a tiny request, but not with the addition."""
        await asyncio.sleep(_PATIENCE_S)
        asking, plain_status = self.asking.smallest(), 0
        try:
            # Left waiting for a busy slot, it would push the real prompt out of the stack's cache.
            async with asyncio.timeout(_PATIENCE_S / 2):
                plain_status, _ = await self.client.send(self.path, asking.body)
            async with asyncio.timeout(2 * _PATIENCE_S):
                await self.client.send(self.path, asking.with_addition(), asking.tap.headers)
        except TimeoutError:
            return plain_status == 200
        return False

    async def _unless_it_hangs(self, reply: Awaitable[WitnessedReply]) -> WitnessedReply:
        """Raises `_HangsError` in place of waiting for ever."""
        try:
            async with asyncio.timeout(None) as deadline:

                async def watch() -> None:
                    if await self._hangs_on_the_addition():
                        deadline.reschedule(0)

                watching = asyncio.create_task(watch())
                try:
                    return await reply
                finally:
                    watching.cancel()
        except TimeoutError:
            if deadline.expired():
                raise _HangsError from None
            raise

    async def is_busy(self) -> bool:
        """Whether another client is why the stack gave no answer, and not a lost slot."""
        stack, request = self.stack, self.asking.request
        return stack.loses_slots and await slots.state_of(self.client, stack, request) == "busy"

    async def _for_its_error(
        self, send: SendUpstream, sent: CIMultiDict[str], first: WitnessedReply, took_s: float
    ) -> UpstreamReply | WitnessedReply:
        """Gets the error that the addition turned into a stream with nothing in it."""
        sent, deadline_s = sent.copy(), max(_LEAST_DEADLINE_S, 3 * took_s)
        headers.drop_body_headers(sent)
        try:
            async with asyncio.timeout(deadline_s):
                return await send(sent, dumps(self.asking.body))
        except TimeoutError:
            self.silent_for_s = None if await self.is_busy() else deadline_s
        return self._as_error(first, "the server ended its reply with no content, and then stopped answering")

    def _as_error(self, reply: WitnessedReply, otherwise: str) -> WitnessedReply:
        body = self.asking.protocol.error_body("upstream_failed", self.reader.error or otherwise)
        reply.become_error(500, dumps(body))
        return reply

    async def _as_it_came(
        self, send: SendUpstream, sent: CIMultiDict[str], body: bytes, *, is_sure: bool = False
    ) -> UpstreamReply:
        """`is_sure` says that the failure before is known to be the addition's, if this request works."""
        self.reader, self.why_missing = ReplyReader(self.asking), _WENT_PLAIN
        reply = await send(sent, body)
        if reply.head.code == 200:
            self.profile.note_refused(self._kind, is_sure=is_sure)
        if self.profile.refuses(self._kind):
            self.why_missing = _REFUSED
        return reply

    async def _after_a_refusal(
        self, send: SendUpstream, sent: CIMultiDict[str], body: bytes, first: WitnessedReply, took_s: float
    ) -> UpstreamReply | WitnessedReply:
        message = self._refusal_in(first.head.code, first.body or b"")
        if message is None:
            return first
        is_named = self._names_the_addition(message)
        # An error that is not known may still be a parser's, after which such a stack can be silent for good.
        may_hang = self.stack.loses_slots and first.head.code == 500 and not is_named
        first.close()
        try:
            async with asyncio.timeout(_SILENT_S + 3 * took_s if may_hang else None) as deadline:
                return await self._as_it_came(send, sent, body, is_sure=is_named)
        except TimeoutError:
            if deadline.expired():
                return first
            raise

    async def ask(
        self, send: SendUpstream, sent: CIMultiDict[str], body: bytes, limit: int
    ) -> UpstreamReply | WitnessedReply:
        """The reply for the harness. `sent` and `body` are the request as it would go without the witness."""
        profile, kind = self.profile, self._kind
        if profile.refuses(kind):
            self.why_missing = _REFUSED
            return await send(sent, body)
        if profile.hang_ups[kind] >= _MOST_HANG_UPS:  # in case the stack hangs on the addition
            del profile.hang_ups[kind]
            return await self._as_it_came(send, sent, body)
        began, is_changed = time.monotonic(), self.asking.adds or self._is_seeded
        is_untried = is_changed and not profile.accepts(kind)
        try:
            sending = self._with_addition(send, sent, body, limit)
            reply = await (self._unless_it_hangs(sending) if is_untried and self.asking.adds else sending)
        except asyncio.CancelledError:
            profile.hang_ups[kind] += is_untried
            raise
        except (
            aiohttp.ServerDisconnectedError,
            aiohttp.SocketTimeoutError,
            NotHttpError,
            _HangsError,
        ) as error:
            if not is_untried:
                raise
            return await self._as_it_came(send, sent, body, is_sure=isinstance(error, _HangsError))
        if reply.body is not None and is_changed:
            took_s = time.monotonic() - began
            if reply.is_stream and self.reader.pieces and not self.reader.has_content:
                profile.note_accepted(kind)
                if self.observations is not None:
                    return self._as_error(reply, "the server ended its reply with no content")
                return await self._for_its_error(send, sent, reply, took_s)
            answer = await self._after_a_refusal(send, sent, body, reply, took_s)
            if answer is not reply:
                return answer
        if reply.head.code == 200:
            profile.note_accepted(kind)
        return reply
