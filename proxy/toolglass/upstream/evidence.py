"""Asks a stack for the evidence that a reply does not hold: the text of tokens, the prompt, a replay."""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace

from toolglass.repair.remedies import parser_may_have_failed
from toolglass.upstream.session import StackSession
from toolglass.upstream.slots import state_of
from toolglass.util import clock
from toolglass.verdicts import Verdict
from toolglass.verdicts.outcomes import FINISHED
from toolglass.verdicts.said import accounts_for
from toolglass.witness.reading import TapReader, Tokens, adds_up, tokens_of
from toolglass.witness.replays import extends, is_quoted_in, is_same_reply
from toolglass.witness.tapping import TappedRequest
from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.stacks.revealing import Prompt

AFTERWARDS_S = 5
"""How long a stack may take over each of the questions that follow a reply."""
WAITING = "its replay was not run"
TOO_LATE = "the stack did not spell the tokens in time"
_TOO_FEW = "the stack showed fewer tokens than it counted, as it does under speculative decoding"
_DIFFERS = "a replay drew another sample, so it does not count"
_NO_REPLAY = "the stack gave no answer to the replay"
_MARKERS = re.compile(r"<\|[^<>]{1,60}\|>|\[/?[A-Z_]{3,40}\]")
_MORE_TOKENS = 4096


def missing(why: str) -> Observation:
    return Observation("missing", clock.now_us(), reply=why)


def silence(seconds: float) -> Observation:
    said = (
        f"after this failure, the next request got no answer in {seconds:.0f} s, though it was the only one"
    )
    return Observation("no_answer", clock.now_us(), reply=said)


class Evidence:
    """Gathers it for one tapped request."""

    def __init__(self, session: StackSession, tapped: TappedRequest) -> None:
        self.session, self.tapped, self.reader = session, tapped, TapReader(tapped)
        self.stack, self.version = session.stack, session.state.version
        self.silent_for_s: float | None = None
        """How long a second sending got no answer."""

    async def _spelled(self, tokens: Tokens) -> str | None:
        """The text of the model's tokens, or None if the stack will not spell their ids."""
        spellings = []
        for ids in tokens.unspelled:
            text = await self.session.spell(self.tapped.request.model or "", ids)
            if text is None and len(tokens.parts) == 1:
                return None
            spellings.append(text or "")
        return tokens.text(spellings)

    async def _from_the_tap(self, reply: Reply) -> Observation:
        pieces, counted = self.reader.pieces, reply.completion_tokens
        if pieces and not adds_up(pieces, self.tapped, counted or self.reader.counted):
            return missing(_TOO_FEW)
        tokens = tokens_of(pieces, self.tapped, reply)
        with suppress(TimeoutError):
            async with asyncio.timeout(AFTERWARDS_S):
                text = await self._spelled(tokens) if pieces or counted == 1 else None
            if text is None or not accounts_for(text, reply):
                return missing("the stack did not show the tokens of this reply")
            return Observation(
                "generation",
                clock.now_us(),
                text=text,
                cut=tokens.cut,
                tokens=len(pieces) if self.tapped.tap.by_token else counted,
            )
        return missing(TOO_LATE)

    async def said(self, reply: Reply, failure: Verdict | None = None) -> Observation:
        """The raw output of a reply. One that may not have finished needs its verdict on the wire."""
        tapped = self.tapped
        if self.reader.problem:
            return missing(self.reader.problem)
        if failure is None or failure.outcome in FINISHED:
            return await self._from_the_tap(reply) if tapped.reads_generation else missing(WAITING)
        has_media = any(message.media for message in tapped.request.messages)
        if parser_may_have_failed(failure) and not (tapped.tap.in_errors or has_media):
            return missing(WAITING)
        if failure.outcome == Outcome.SERVER_PARSE_FAILURE:
            return await self._from_the_tap(reply)
        return missing("the model gave no complete output")

    async def prompt(self) -> Prompt | None:
        tapped = self.tapped
        if not tapped.protocol.chat_shaped:
            return None
        return await self.session.render(tapped.path, tapped.again(stream=False).body)

    async def _sent_again(self, *, stream: bool) -> tuple[Reply, Tokens, bool] | None:
        """The reply, its tokens, and whether those are all that it counts."""
        tapped = self.tapped.again(stream=stream)
        status, body = await self.session.send(tapped.path, tapped.with_addition(), tapped.tap.headers)
        if status == 0:
            return None
        reader, decoder = TapReader(tapped), tapped.protocol.decoder()
        reader.read(decoder.parse_body(body), decoder)
        reply = decoder.reply()
        return (
            reply,
            tokens_of(reader.pieces, tapped, reply),
            adds_up(reader.pieces, tapped, reply.completion_tokens),
        )

    async def _replay_whole(self, first: Reply) -> Observation:
        """For a stream that left tokens out: the same request, answered whole."""
        if (found := await self._sent_again(stream=False)) is None:
            return missing(_NO_REPLAY)
        reply, tokens, is_whole = found
        if not is_whole:
            return missing(_TOO_FEW)
        if not is_same_reply(first, reply) or (text := await self._spelled(tokens)) is None:
            return missing(_DIFFERS)
        return Observation("replay", clock.now_us(), text=text, cut=tokens.cut, reproduces=True)

    async def _replay_raw(self, first: Reply) -> Observation:
        """For a reply that the parser failed on: the same prompt and seed, with no parser."""
        tapped, pieces = self.tapped, self.reader.pieces
        if self.stack.generate is None or (prompt := await self.prompt()) is None:
            return missing("the stack does not show its prompt, which a replay needs")
        request = replace(tapped.request, max_tokens=tapped.request.max_tokens or len(pieces) + _MORE_TOKENS)
        if (raw := await self.session.complete(prompt, tapped.path, tapped.body, request)) is None:
            return missing(_NO_REPLAY)
        shown, counts = tokens_of(pieces, tapped, first).text(), is_quoted_in(raw.text, first.error or "")
        # This goes last, since the parser fails once more on it, and that can cost the stack a slot.
        if not (counts or shown) and tapped.tap.in_streams and (again := await self._sent_again(stream=True)):
            shown = again[1].text() if again[0].finish is None else ""
        if not (counts or extends(raw.text, shown)):
            return missing(_DIFFERS)
        return replace(raw, kind="replay", reproduces=True)

    async def replayed(self, first: Reply) -> Observation:
        """The raw output of a reply from a replay, or else why that does not count."""
        return await (self._replay_whole if first.finish else self._replay_raw)(first)

    def is_repeated_by(self, text: str, first: Reply) -> bool:
        """Whether a raw output is shown to be the sample that the parser failed on."""
        shown, content = tokens_of(self.reader.pieces, self.tapped, first).text(), first.content.strip()
        is_all_but_markers = bool(content) and _MARKERS.sub("", text).strip() == content
        return is_quoted_in(text, first.error or "") or extends(text, shown) or is_all_but_markers

    async def is_busy(self) -> bool:
        """Whether another client is why the stack gave no answer, and not a lost slot."""
        return self.stack.loses_slots and await state_of(self.session, self.tapped.request) == "busy"

    async def cache_again(self, wait_s: float) -> None:
        """Has the stack read the prompt once more, so that its cache ends on this turn."""
        tapped = self.tapped.again(stream=False)
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                await self.session.send(tapped.path, tapped.protocol.with_token_limit(tapped.body, 1))
