"""Gathers the evidence on one sending after its reply: at once if that is free, and else as a replay."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from toolglass.channels.incoming import Incoming
from toolglass.relay.sending import Sending
from toolglass.repair.remedies import may_have_lost_its_markers
from toolglass.upstream.evidence import Evidence, missing, silence
from toolglass.upstream.prompt_evidence import PromptEvidence, as_observation
from toolglass.upstream.repeats import Repeater
from toolglass.upstream.replay_queue import WaitingReplay
from toolglass.verdicts import Verdict
from toolglass.verdicts.edits.missed import may_be_altered
from toolglass.verdicts.outcomes import FINISHED
from toolglass.verdicts.repeats import MOST_REPEATS
from toolglass.verdicts.said import read_said
from toolglass_adapters.model.codes import Blame, Outcome
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.model.observation import Observation

_SLOWER = 4  # a replay may generate twice, and from a cold cache


class FollowUp:
    """It adds to the exchange's observations, of which the first is the raw output or why there is none."""

    def __init__(self, sending: Sending, evidence: Evidence, exchange: Exchange, verdict: Verdict) -> None:
        self._sending, self._evidence, self._exchange, self._verdict = sending, evidence, exchange, verdict
        self._reply, tapped = verdict.facts.reply, evidence.tapped
        self._doubts = evidence.session.state.doubts[tapped.request.model, tapped.protocol.name]
        self._has_own_replay = tapped.protocol.chat_shaped and not evidence.is_blind
        self._history = sending.turn.history if sending.turn else ()
        self._chat: Incoming | None = None
        self._to_count: PromptEvidence | None = None
        self._edit_may_be_altered = False
        self._is_an_experiment = exchange.probe in (
            "explain",
            "repro",
        )  # which compare replies, so need all the evidence

    async def _may_ask(self) -> bool:
        return await self._evidence.session.may_be_asked(self._evidence.tapped.request.model or "")

    async def add_prompt(self) -> None:
        evidence, found = self._evidence, self._exchange.observations
        self._chat, facts = await evidence.as_chat(), self._verdict.facts
        if facts.said is None and self._reply.calls:
            self._edit_may_be_altered = await asyncio.to_thread(
                may_be_altered, self._reply.calls, facts.request.messages
            )
        if self._verdict.outcome not in (*FINISHED, Outcome.SERVER_PARSE_FAILURE):
            return
        if any(one.kind == "prompt" for one in found):
            return
        if evidence.reader.prompt:
            found.append(as_observation(evidence.reader.prompt))
        elif self._chat and await self._may_ask():
            prompt = PromptEvidence(evidence.session, evidence.sent, self._chat, self._reply.prompt_tokens)
            found += await prompt.rendered(
                is_failure=self._verdict.blame is not None or self._is_an_experiment
            )
            # `auto` has looked at the prompt before, and only what it could not repair is worth proving.
            is_wanted = prompt.has_lost_history or not self._sending.step.is_checked
            self._to_count = prompt if prompt.needs_counts and is_wanted else None

    @property
    def _is_open(self) -> bool:
        return self._verdict.blame == Blame.UNDETERMINED and self._verdict.outcome != Outcome.TRUNCATED

    def _wants_repeats(self) -> bool:
        if self._sending.step.is_checked or not self._evidence.may_ask_again:
            return False
        is_json = self._verdict.outcome == Outcome.PROSE and self._verdict.facts.answer.startswith('{"name"')
        if is_json or self._edit_may_be_altered or may_have_lost_its_markers(self._verdict):
            return True
        may_hide_a_fault = self._verdict.outcome in (Outcome.VALID_CALL, Outcome.PROSE)
        return (
            self._has_own_replay
            or self._is_open
            or (may_hide_a_fault and self._is_an_experiment)
            or (may_hide_a_fault and self._doubts.is_raised_by(self._reply, self._history))
        )

    def _shows_a_fault(self, said: Observation) -> bool:
        """Whether the reply is not as sound as it looks, if this is its raw output."""
        facts, as_its_own = self._verdict.facts, replace(said, kind="generation")
        found = read_said(
            [as_its_own], facts.request, facts.sent, facts.request.tools, facts.reply, facts.calls
        )
        if found is None or found.differences is None:
            return False
        return bool(
            found.differences.changes or found.differences.dropped or any(one.fault for one in found.calls)
        )

    async def _ask_again(self, chat: Incoming, deadline_s: float) -> list[Observation]:
        evidence, first = self._evidence, self._sending.stack_reply or self._reply
        repeater = Repeater(evidence, chat, first, is_failure=self._is_open)
        try:
            async with asyncio.timeout(deadline_s * (1 if self._has_own_replay else MOST_REPEATS)):
                await repeater.ask(self._shows_a_fault)
        except TimeoutError:
            is_silent = first.finish is None and not repeater.found and not await evidence.is_busy()
            late = missing("its replay took longer than it may")
            return [late, *repeater.found, *([silence(deadline_s)] if is_silent else [])]
        if not (self._is_open or any(one.reproduces and self._shows_a_fault(one) for one in repeater.found)):
            self._doubts.note_unfounded(first, self._history)
        is_settled = any(one.kind in ("replay", "missing") for one in repeater.found)
        return repeater.found if is_settled else [self._exchange.observations[0], *repeater.found]

    async def _count(self, prompt: PromptEvidence, deadline_s: float) -> None:
        try:
            async with asyncio.timeout(deadline_s * MOST_REPEATS):
                self._exchange.observations += await prompt.counted()
        except TimeoutError:
            pass
        self._to_count = None

    def replay(self, patience_s: float, on_evidence: Callable[[], None]) -> WaitingReplay | None:
        """What is left to ask that needs the model. `on_evidence` is called when it has been."""
        exchange, verdict = self._exchange, self._verdict
        if not (self._wants_repeats() or self._to_count):
            return None
        deadline_s = patience_s + _SLOWER * (exchange.duration_ms or 0) / 1000

        async def ask() -> None:
            if not await self._may_ask():
                return
            try:
                if self._to_count:
                    await self._count(self._to_count, deadline_s)
                # An earlier replay may have shown since that there is no cause.
                if self._wants_repeats() and (chat := self._chat or await self._evidence.as_chat()):
                    exchange.observations[:1] = await self._ask_again(chat, deadline_s)
            except Exception as error:
                exchange.observations[:1] = [missing(f"its replay raised {type(error).__name__}")]
            on_evidence()

        is_failure = (
            verdict.blame is not None
            or self._edit_may_be_altered
            or (self._to_count is not None and self._to_count.has_lost_history)
        )
        size = len(exchange.request_body) + len(exchange.response_body)
        return WaitingReplay(0 if is_failure else 1 if verdict.calls else 2, size, ask, self._sending.turn)
