"""Sends one request with the witness's addition, or again without it if that is what failed it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeAlias

import aiohttp
from multidict import CIMultiDict

from toolglass.relay import headers
from toolglass.relay.refusals import NotHttpError
from toolglass.relay.stack_client import StackClient
from toolglass.relay.upstream import UpstreamReply
from toolglass.relay.upstream_profile import UpstreamProfile
from toolglass.relay.witnessed_reply import WitnessedReply
from toolglass.witness.asking import Asking
from toolglass.witness.reading import ReplyReader
from toolglass_adapters import stacks
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.stacks import Stack
from toolglass_adapters.wire.jsonio import dumps

SendUpstream: TypeAlias = Callable[[CIMultiDict[str], bytes], Awaitable[UpstreamReply]]
_NOT_ABOUT_THE_BODY = (401, 403, 404, 408, 429, 502, 503, 504)
_PATIENCE_S = 2
_AFTER_A_HANG_S = 60
_LEAST_DEADLINE_S = 10
REFUSED = "the stack refused to show the raw output"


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
        self.why_missing: str | None = None
        self.silent_for_s: float | None = None
        """How long a second sending got no answer."""
        self.observations: list[Observation] | None = None
        """Not None if `auto` sees to the evidence, so that the request is never sent again for that."""

    def _blames_the_addition(self, status: int, body: bytes) -> bool:
        """Whether the addition may be why a whole reply is an error, or no reply of this API at all."""
        reply, tap = self.asking.protocol.read_reply(body), self.asking.tap
        if (status == 200 and reply.is_api and reply.error is None) or status in _NOT_ABOUT_THE_BODY:
            return False
        message = reply.error or body[:2000].decode(errors="replace")
        if stacks.known_error(message, status, self.asking.request):
            return False
        is_named = any(name in message for name in (*tap.fields, *tap.headers, "seed"))
        return is_named or not self.profile.accepts(self._kind)

    async def _with_addition(
        self, send: SendUpstream, sent: CIMultiDict[str], body: bytes, limit: int
    ) -> WitnessedReply:
        asking, sent = self.asking, sent.copy()
        if self._is_seeded or (asking.adds and asking.tap.fields):
            body = dumps(asking.with_addition())
            headers.drop_body_headers(sent)
        if asking.adds:
            sent.update(asking.tap.headers)
        sent["accept-encoding"] = "identity"
        reply = WitnessedReply(await send(sent, body), self.reader)
        try:
            await reply.begin(limit, wait_for_content=asking.adds and asking.tap.starts_streams_early)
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
            self.silent_for_s = deadline_s
        return self._as_error(first, "the server ended its reply with no content, and then stopped answering")

    def _as_error(self, reply: WitnessedReply, otherwise: str) -> WitnessedReply:
        body = self.asking.protocol.error_body("upstream_failed", self.reader.error or otherwise)
        reply.become_error(500, dumps(body))
        return reply

    async def _as_it_came(
        self, send: SendUpstream, sent: CIMultiDict[str], body: bytes, failed_with: int
    ) -> UpstreamReply:
        self.reader = ReplyReader(self.asking)
        reply = await send(sent, body)
        if reply.head.code == failed_with != 200:  # it fails anyway
            self.profile.note_accepted(self._kind)
        else:
            self.profile.note_refused(self._kind)
        self.why_missing = REFUSED if self.profile.refuses(self._kind) else None
        return reply

    async def ask(
        self, send: SendUpstream, sent: CIMultiDict[str], body: bytes, limit: int
    ) -> UpstreamReply | WitnessedReply:
        """The reply for the harness. `sent` and `body` are the request as it would go without the witness."""
        if self.profile.refuses(self._kind):
            self.why_missing = REFUSED
            return await send(sent, body)
        began, is_changed = time.monotonic(), self.asking.adds or self._is_seeded
        is_untried = is_changed and not self.profile.accepts(self._kind)
        try:
            sending = self._with_addition(send, sent, body, limit)
            reply = await (self._unless_it_hangs(sending) if is_untried and self.asking.adds else sending)
        except asyncio.CancelledError:
            if is_untried:  # in case the stack hangs on it, the harness's retry goes without
                self.profile.note_refused(self._kind, _AFTER_A_HANG_S)
            raise
        except (aiohttp.ServerDisconnectedError, aiohttp.SocketTimeoutError, NotHttpError, _HangsError):
            if not is_untried:
                raise
            return await self._as_it_came(send, sent, body, failed_with=0)
        if reply.body is not None and is_changed:
            if reply.is_stream and self.reader.pieces and not self.reader.has_content:
                self.profile.note_accepted(self._kind)
                if self.observations is not None:
                    return self._as_error(reply, "the server ended its reply with no content")
                return await self._for_its_error(send, sent, reply, time.monotonic() - began)
            if self._blames_the_addition(reply.head.code, reply.body):
                reply.close()
                return await self._as_it_came(send, sent, body, reply.head.code)
        if reply.head.code == 200:
            self.profile.note_accepted(self._kind)
        return reply
