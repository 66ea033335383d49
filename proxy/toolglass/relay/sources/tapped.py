"""Sends one request with the witness's addition, or again without it if that is what failed it."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from toolglass.channels.incoming import Incoming
from toolglass.relay.http.failures import DROPPED
from toolglass.relay.sources.answer import Answer
from toolglass.upstream.evidence import Evidence
from toolglass.witness.reading import TapReader
from toolglass_adapters import stacks
from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.wire.jsonio import dumps

SendUpstream: TypeAlias = Callable[[Incoming, TapReader | None], Awaitable[Answer]]
_BUSY_OR_LOCKED = (401, 408, 429, 503, 504)
_PATIENCE_S = 2
_MOST_HANG_UPS = 2
_LEAST_DEADLINE_S = 10
_SILENT_S = 120
_REFUSED = "the stack refused to show the raw output"
_WENT_PLAIN = "the request went without the witness's addition, after a failure"


class _HangsError(Exception):
    """The stack hangs on the addition."""


class TappedSource:
    def __init__(self, evidence: Evidence, send: SendUpstream, plain: Incoming) -> None:
        """`plain` is the request as it would go without the witness."""
        self._evidence, self._send, self._plain = evidence, send, plain
        self._tapped, self._session = tapped, session = evidence.tapped, evidence.session
        self._record = session.state.taps[tapped.kind]

    def _refusal_in(self, answer: Answer, body: bytes) -> str | None:
        """The message of a whole reply that the addition may have caused: any error but a parser's."""
        reply = answer.reply or self._tapped.protocol.read_reply(body)
        if answer.status == 200 and reply.is_api and reply.error is None:
            return None
        message = reply.error or body[:2000].decode(errors="replace")
        known = stacks.known_error(message, answer.status, self._tapped.request)
        if known and known.signature.outcome == Outcome.SERVER_PARSE_FAILURE:  # so the model did run
            return None
        is_busy = answer.status in _BUSY_OR_LOCKED and self._record.is_accepted
        return None if is_busy and not self._names_the_addition(message) else message

    def _names_the_addition(self, message: str) -> bool:
        tapped = self._tapped
        added = [
            *tapped.added_fields,
            *(tapped.tap.headers if tapped.adds else ()),
            *["seed"] * tapped.is_seeded,
        ]
        return any(re.search(rf"\b{re.escape(name)}\b", message) for name in added)

    async def _with_addition(self) -> tuple[Answer, bytes | None]:
        """The reply, and its body if it has ended before any of it was passed on."""
        tapped, request = self._tapped, self._plain
        if tapped.is_seeded or tapped.added_fields:
            request = request.with_body(tapped.with_addition())
        request = request.with_headers(
            {"accept-encoding": "identity", **(tapped.tap.headers if tapped.adds else {})}
        )
        answer = await self._send(request, self._evidence.reader)
        may_fail_in_the_stream = tapped.adds and (
            tapped.tap.starts_streams_early or not self._record.is_accepted
        )
        try:
            return (
                answer,
                await answer.look_ahead() if may_fail_in_the_stream or not answer.is_stream else None,
            )
        except BaseException:
            answer.close()
            raise

    async def _hangs_on_the_addition(self) -> bool:
        """Tells a stack that hangs from a slow one: it answers a tiny request, but not with the addition."""
        await asyncio.sleep(_PATIENCE_S)
        tiny, plain_status = self._tapped.smallest(), 0
        try:
            # Left waiting for a busy slot, it would push the real prompt out of the stack's cache.
            async with asyncio.timeout(_PATIENCE_S / 2):
                plain_status, _ = await self._session.send(tiny.path, tiny.body)
            async with asyncio.timeout(2 * _PATIENCE_S):
                await self._session.send(tiny.path, tiny.with_addition(), tiny.tap.headers)
        except TimeoutError:
            return plain_status == 200
        return False

    async def _unless_it_hangs(self) -> tuple[Answer, bytes | None]:
        """Raises `_HangsError` in place of waiting for ever."""
        try:
            async with asyncio.timeout(None) as deadline:

                async def watch() -> None:
                    if await self._hangs_on_the_addition():
                        deadline.reschedule(0)

                watching = asyncio.create_task(watch())
                try:
                    return await self._with_addition()
                finally:
                    watching.cancel()
        except TimeoutError:
            if deadline.expired():
                raise _HangsError from None
            raise

    def _as_error(self, first: Answer, otherwise: str) -> Answer:
        """Turns a stream that ended with nothing into the error that it would have been."""
        protocol = self._tapped.protocol
        body = protocol.error_body("upstream_failed", first.decoder.reply().error or otherwise)
        return Answer.written(protocol, 500, dumps(body))

    async def _for_its_error(self, first: Answer, took_s: float) -> Answer:
        """Gets the error that the addition turned into a stream with nothing in it."""
        deadline_s = max(_LEAST_DEADLINE_S, 3 * took_s)
        try:
            async with asyncio.timeout(deadline_s):
                return await self._send(self._plain.with_body(self._tapped.body), None)
        except TimeoutError:
            if not await self._evidence.is_busy():
                self._evidence.silent_for_s = deadline_s
        return self._as_error(first, "the server ended its reply with no content, and then stopped answering")

    async def _as_it_came(self, *, is_sure: bool = False) -> Answer:
        """`is_sure` says that the failure before is known to be the addition's, if this request works."""
        self._evidence.reader.give_up(_WENT_PLAIN)
        answer = await self._send(self._plain, None)
        if answer.status == 200:
            self._record.note_refused(is_sure=is_sure)
        if self._record.is_refused:
            self._evidence.reader.give_up(_REFUSED)
        return answer

    async def _after_a_refusal(self, first: Answer, message: str, took_s: float) -> Answer:
        is_named = self._names_the_addition(message)
        # An error that is not known may still be a parser's, after which such a stack can be silent for good.
        may_hang = self._evidence.stack.loses_slots and first.status == 500 and not is_named
        try:
            async with asyncio.timeout(_SILENT_S + 3 * took_s if may_hang else None) as deadline:
                return await self._as_it_came(is_sure=is_named)
        except TimeoutError:
            if deadline.expired():
                return first
            raise

    async def open(self, *, is_checked: bool) -> Answer:
        """A reply that `is_checked` is not asked for again just for its error: `auto` goes on from it."""
        tapped, record = self._tapped, self._record
        if record.is_refused:
            self._evidence.reader.give_up(_REFUSED)
            return await self._send(self._plain, None)
        if record.hang_ups >= _MOST_HANG_UPS:  # in case the stack hangs on the addition
            record.hang_ups = 0
            return await self._as_it_came()
        began, is_changed = time.monotonic(), tapped.adds or tapped.is_seeded
        is_untried = is_changed and not record.is_accepted
        try:
            answer, body = await (
                self._unless_it_hangs() if is_untried and tapped.adds else self._with_addition()
            )
        except asyncio.CancelledError:
            record.hang_ups += is_untried
            raise
        except (*DROPPED, _HangsError) as error:
            if not is_untried:
                raise
            return await self._as_it_came(is_sure=isinstance(error, _HangsError))
        if body is not None and is_changed:
            answer.close()
            took_s = time.monotonic() - began
            if answer.is_stream and self._evidence.reader.pieces and not answer.has_content:
                record.note_accepted()
                if is_checked:
                    return self._as_error(answer, "the server ended its reply with no content")
                return await self._for_its_error(answer, took_s)
            if (message := self._refusal_in(answer, body)) is not None:
                return await self._after_a_refusal(answer, message, took_s)
        if answer.status == 200:
            record.note_accepted()
        return answer
