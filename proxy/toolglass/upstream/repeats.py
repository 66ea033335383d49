"""Asks a stack again where the witness could not see a generation: on its chat API, and on the same one."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from toolglass.channels.incoming import Incoming
from toolglass.upstream.evidence import Evidence
from toolglass.upstream.session import StackSession
from toolglass.util.clock import now_us
from toolglass.verdicts.repeats import MOST_REPEATS, recurrence_in
from toolglass.verdicts.said import is_mishandled
from toolglass.witness.replays import is_same_reply, recurs
from toolglass.witness.tapping import TappedRequest, tapped_for
from toolglass_adapters.model.codes import FlagName
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.stacks.revealing import NO_TAP


def _has_failed(reply: Reply) -> bool:
    return reply.error is not None or reply.finish is None


class Repeater:
    """For one reply. `found` grows as it goes, so that what a time limit cuts short is not lost."""

    def __init__(self, evidence: Evidence, chat: Incoming, first: Reply, *, is_failure: bool) -> None:
        self._evidence, self._first, self._is_failure = evidence, first, is_failure
        self._session: StackSession = evidence.session
        tapped = tapped_for(evidence.stack, chat)
        # Streams have parsers of their own, and keep the tokens that came before a parser's error.
        is_streamed = tapped.tap.in_streams and (tapped.request.stream or not tapped.tap.in_errors)
        self._chat = tapped if is_streamed == tapped.request.stream else tapped.again(stream=is_streamed)
        self.found: list[Observation] = []
        self._has_same_prompt = True

    async def _sample(self, tapped: TappedRequest) -> tuple[Reply, Observation] | None:
        """A reply of the chat API with its raw output, which a replay gives if the reply does not."""
        record = self._session.state.taps[tapped.kind]
        evidence = Evidence(self._session, replace(tapped, tap=NO_TAP) if record.is_refused else tapped)
        if (reply := await evidence.generate()) is None:
            return None
        if not evidence.is_blind and reply.error and any(key in reply.error for key in tapped.tap.fields):
            record.note_refused(is_sure=True)
            return await self._sample(tapped)
        said = await (evidence.replayed(reply) if _has_failed(reply) else evidence.said(reply))
        said = await evidence.replayed(reply) if evidence.may_ask_again else said
        return None if said.kind == "missing" else (reply, said)

    async def _replay(self) -> Observation | None:
        """The very sample again, for a request whose seed or temperature fixes it."""
        first, request, chat = self._first, self._evidence.tapped.request, self._chat
        if self._evidence.tapped.protocol.chat_shaped:
            said = await self._evidence.replayed(first)
            return said if said.kind == "replay" or not self._evidence.is_blind else None
        if (seed := request.seed) is not None:
            body = chat.protocol.with_seed(chat.body, seed)
            chat = replace(chat, body=body, request=replace(chat.request, seed=seed))
        if (found := await self._sample(chat)) is None:
            return None
        reply, said = found
        is_same = is_same_reply(first, reply) and first.prompt_tokens in (None, reply.prompt_tokens)
        return replace(said, kind="replay", reproduces=True) if is_same else None

    async def _repeat_on_chat(self) -> bool:
        """Says whether to go on."""
        if (found := await self._sample(self._chat.seeded(self._session.stack))) is None:
            return False
        reply, said = found
        is_alike = recurs(self._first, reply, is_failure=self._is_failure)
        tokens = reply.completion_tokens or said.tokens
        is_changed = await asyncio.to_thread(is_mishandled, said, reply, self._chat.request)
        fault = FlagName.CALL_ALTERED.value if is_changed else None
        self.found.append(replace(said, kind="repeat", reproduces=is_alike, tokens=tokens, outcome=fault))
        self._has_same_prompt &= self._first.prompt_tokens in (None, reply.prompt_tokens)
        return not (_has_failed(reply) and self._session.stack.loses_slots)

    async def _resend(self) -> bool:
        """Says whether the reply recurred."""
        tapped = replace(self._evidence.tapped, tap=NO_TAP).seeded(self._session.stack)
        reply = await Evidence(self._session, tapped).generate()
        is_alike = reply is not None and recurs(self._first, reply, is_failure=self._is_failure)
        self.found.append(Observation("resend", now_us(), reproduces=is_alike))
        return is_alike and not (reply and _has_failed(reply) and self._session.stack.loses_slots)

    async def ask(self, shows_a_fault: Callable[[Observation], bool]) -> None:
        """A reply that looks sound is asked about further only if a first repeat `shows_a_fault` in it."""
        self.found.clear()
        has_own_replay = self._evidence.tapped.protocol.chat_shaped and not self._evidence.is_blind
        if (has_own_replay or self._evidence.is_repeatable) and (said := await self._replay()):
            self.found.append(said)
            return
        for _ in range(MOST_REPEATS):
            if not await self._repeat_on_chat() or not (self._is_failure or shows_a_fault(self.found[-1])):
                return
            if recurrence_in(self.found, self._first):
                break
        for _ in range(MOST_REPEATS if self._may_be_the_apis_fault() else 0):
            if not await self._resend():
                return

    def _may_be_the_apis_fault(self) -> bool:
        """Whether the chat API has given another reply, so that the harness's own should be tried again."""
        alike = [one.reproduces for one in self.found]
        is_steady = len({one.text for one in self.found}) == 1 and self._has_same_prompt
        is_in_question = bool(recurrence_in(self.found, self._first)) if any(alike) else is_steady
        return is_in_question and not all(alike) and not self._evidence.tapped.protocol.chat_shaped
