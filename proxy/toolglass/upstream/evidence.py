"""Asks a stack for the evidence that a reply does not hold: the text of tokens, the prompt, a replay."""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from toolglass.channels.converting import as_the_stack_converts
from toolglass.channels.incoming import Incoming
from toolglass.repair.remedies import parser_may_have_failed
from toolglass.upstream.session import StackSession
from toolglass.upstream.slots import state_of
from toolglass.util import clock
from toolglass.verdicts import Verdict
from toolglass.verdicts.outcomes import FINISHED
from toolglass.verdicts.said import accounts_for
from toolglass.witness.reading import TapReader, Tokens, adds_up, tokens_of
from toolglass.witness.replays import extends, is_quoted_in, is_same_reply, is_the_text_of
from toolglass.witness.tapping import TappedRequest, has_seed
from toolglass_adapters.dialects import is_call_marker
from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.stacks.revealing import Prompt

AFTERWARDS_S = 5
"""How long a stack may take over each of the questions that follow a reply."""
WAITING = "its replay was not run"
TOO_LATE = "the stack did not spell the tokens in time"
_TOO_FEW = "the stack showed fewer tokens than it counted, as it does under speculative decoding"
_UNSEEN = "the stack does not show it on this API, or for this model"
_DIFFERS = "a replay drew another sample, so it does not count"
_NO_REPLAY = "the stack gave no answer to the replay"
_MARKERS = re.compile(r"<\|[^<>]{1,60}\|>|\[/?[A-Z_]{3,40}\]")
_ONE_MARKER = re.compile(r"<[^<>]{1,60}>|\[[A-Z_]{3,40}\]")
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
        self.may_ask_again = False
        """Whether `said` found no raw output, and further generations could show it."""
        self.status = 0

    async def _spelled(self, tokens: Tokens) -> str | None:
        """The text of the model's tokens, or None if the stack will not spell their ids."""
        spellings = []
        for ids in tokens.unspelled:
            text = await self.session.spell(self.tapped.request.model or "", ids)
            if text is None and len(tokens.parts) == 1:
                return None
            spellings.append(text or "")
        return tokens.text(spellings)

    async def _misspelled(self, tokens: Tokens, reply: Reply) -> str:
        """The marker of a call that came as text, if the model wrote it otherwise than as its one token."""
        ask, markers = self.stack.is_marker_token, filter(is_call_marker, _ONE_MARKER.findall(reply.content))
        if not (ask and (marker := next(markers, None))) or reply.calls or tokens.has_whole(marker):
            return ""
        return marker if await self.session.ask(ask(self.tapped.request.model or "", marker)) else ""

    async def _from_the_tap(self, reply: Reply) -> Observation:
        pieces, counted = self.reader.pieces, reply.completion_tokens
        if pieces and not adds_up(pieces, self.tapped, counted or self.reader.counted):
            return missing(_TOO_FEW)
        tokens = tokens_of(pieces, self.tapped, reply)
        with suppress(TimeoutError):
            async with asyncio.timeout(AFTERWARDS_S):
                text = await self._spelled(tokens) if pieces or 1 in (counted, self.reader.counted) else None
            if text is None or not accounts_for(text, reply):
                return missing("the stack did not show the tokens of this reply")
            return Observation(
                "generation",
                clock.now_us(),
                text=text,
                cut=tokens.cut,
                tokens=len(pieces) if self.tapped.tap.by_token else counted,
                reply=await self._misspelled(tokens, reply),
            )
        return missing(TOO_LATE)

    async def _from_the_stack(self, reply: Reply) -> Observation | None:
        """Some stacks can be started so that they keep each generation until the next."""
        request, ask = self.tapped.request, self.stack.last_generation
        record = self.session.state.models[request.model or ""]
        if not (ask and record.shows_last_generation):
            return None
        seed = request.seed if self.tapped.is_seeded and self.is_repeatable else None
        tokens = (reply.prompt_tokens or 0) + (reply.completion_tokens or 0)
        with suppress(TimeoutError):
            async with asyncio.timeout(AFTERWARDS_S):
                found = await self.session.ask(ask(request.model or "", seed, tokens))
            record.shows_last_generation = found is not None
            if found and found[0].text and accounts_for(found[1], reply):
                self.reader.prompt = found[0]
                return Observation("generation", clock.now_us(), text=found[1], cut=reply.finish == "length")
        return None

    @property
    def is_blind(self) -> bool:
        return self.tapped.is_blind or self.reader.problem is not None

    @property
    def is_repeatable(self) -> bool:
        """Whether the request as it went fixes its sample."""
        tapped, has_lost_its_seed = self.tapped, self.tapped.is_seeded and self.reader.problem is not None
        takes_a_seed = tapped.protocol.chat_shaped or tapped.protocol.name in self.stack.seeds
        return tapped.request.temperature == 0 or (
            takes_a_seed and has_seed(tapped.body) and not has_lost_its_seed
        )

    async def said(self, reply: Reply, failure: Verdict | None = None) -> Observation:
        """The raw output of a reply. One that may not have finished needs its verdict on the wire."""
        tapped, has_finished = self.tapped, failure is None or failure.outcome in FINISHED
        if has_finished and tapped.reads_generation and not self.is_blind:
            found = await self._from_the_tap(reply)
            # Where only the chat API has the tokens of some models, it can still be asked.
            self.may_ask_again = found.kind == "missing" and not tapped.protocol.chat_shaped
            return found
        if has_finished and (kept := await self._from_the_stack(reply)):
            return kept
        has_media = any(message.media for message in tapped.request.messages)
        may_have_failed = failure is not None and parser_may_have_failed(failure)
        if has_finished or (
            may_have_failed and not ((tapped.tap.in_errors and not self.is_blind) or has_media)
        ):
            self.may_ask_again = True
            return missing(self.reader.problem or (_UNSEEN if tapped.is_blind else WAITING))
        if failure and failure.outcome == Outcome.SERVER_PARSE_FAILURE and not self.is_blind:
            return await self._from_the_tap(reply)
        return missing(self.reader.problem or "the model gave no complete output")

    async def as_chat(self) -> Incoming | None:
        """The request as the stack's own converter is likely to pass it on, if it can be converted."""
        try:
            return as_the_stack_converts(self.sent, await self.session.destination(self.tapped.request.model))
        except RewriteError:
            return None

    @cached_property
    def sent(self) -> Incoming:
        """It has any seed, and no addition."""
        tapped = self.tapped
        sent = Incoming.of(tapped.protocol, tapped.body, tapped.path)
        sent.request = tapped.request
        return sent

    async def _prompt(self) -> Prompt | None:
        return await self.session.render(self.tapped.path, self.tapped.again(stream=False).body)

    async def generate(self) -> Reply | None:
        """Sends the request, and keeps the tokens of its reply. None if no answer came."""
        tapped = self.tapped
        headers = tapped.tap.headers if tapped.adds else {}
        self.status, body = await self.session.send(tapped.path, tapped.with_addition(), headers)
        decoder = tapped.protocol.decoder()
        self.reader.read(decoder.parse_body(body), decoder)
        return decoder.reply() if self.status else None

    async def _sent_again(self, *, stream: bool) -> tuple[Reply, Tokens, bool] | None:
        """The reply, its tokens, and whether those are all that it counts."""
        again = Evidence(self.session, self.tapped.again(stream=stream))
        if (reply := await again.generate()) is None:
            return None
        pieces, tapped = again.reader.pieces, again.tapped
        return reply, tokens_of(pieces, tapped, reply), adds_up(pieces, tapped, reply.completion_tokens)

    async def _replay_whole(self, first: Reply) -> Observation:
        """For a stream that left tokens out: the same request, answered whole."""
        if (found := await self._sent_again(stream=False)) is None:
            return missing(_NO_REPLAY)
        reply, tokens, is_whole = found
        if not is_whole:
            return missing(_TOO_FEW)
        if not is_same_reply(first, reply) or (text := await self._spelled(tokens)) is None:
            return missing(_DIFFERS)
        marker = await self._misspelled(tokens, reply)
        return Observation("replay", clock.now_us(), text=text, cut=tokens.cut, reply=marker, reproduces=True)

    async def _replay_raw(self, first: Reply) -> Observation:
        """Where the parser failed, or no reply shows its tokens: the same prompt and seed, with no parser."""
        tapped, pieces = self.tapped, self.reader.pieces
        if self.stack.generate is None or (prompt := await self._prompt()) is None:
            return missing("the stack does not show its prompt, which a replay needs")
        request = replace(tapped.request, max_tokens=tapped.request.max_tokens or len(pieces) + _MORE_TOKENS)
        if (raw := await self.session.complete(prompt, tapped.path, tapped.body, request)) is None:
            return missing(_NO_REPLAY)
        if first.finish and not first.error:
            is_same = is_the_text_of(raw, first, tapped.request.tools)
            return replace(raw, kind="replay", reproduces=True) if is_same else missing(_DIFFERS)
        shown, counts = tokens_of(pieces, tapped, first).text(), is_quoted_in(raw.text, first.error or "")
        # This goes last, since the parser fails once more on it, and that can cost the stack a slot.
        if not (counts or shown) and tapped.tap.in_streams and (again := await self._sent_again(stream=True)):
            shown = again[1].text() if again[0].finish is None else ""
        if not (counts or extends(raw.text, shown)):
            return missing(_DIFFERS)
        return replace(raw, kind="replay", reproduces=True)

    async def replayed(self, first: Reply) -> Observation:
        """The raw output of a reply from a replay, or else why that does not count."""
        is_tapped_whole = first.finish and not first.error and not self.is_blind
        return await (self._replay_whole if is_tapped_whole else self._replay_raw)(first)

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
