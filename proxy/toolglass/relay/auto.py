"""The `auto` channel: tries a request by one channel after another, and gives the harness one reply.

Each attempt is an exchange of its own.
"""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial

from toolglass.channels import BUILT_IN
from toolglass.channels.rewrite import Rewrite, parsed_request
from toolglass.relay import evidence, slots
from toolglass.relay.attempt import Attempt
from toolglass.relay.context import RelayContext
from toolglass.relay.delivery import Delivery
from toolglass.relay.downstream import Downstream
from toolglass.relay.forwarding import AnyReply
from toolglass.relay.plan import Planner, Start
from toolglass.relay.raw_reply import RawReply
from toolglass.relay.recording import Recording
from toolglass.relay.refusals import RefusalError, RelayError, too_late
from toolglass.relay.sender import Sender
from toolglass.verdicts.calls import can_run
from toolglass.verdicts.outcomes import USABLE
from toolglass.witness.repair import (
    AskAgain,
    kept_the_tools_out,
    parser_may_have_failed,
    shows_a_faulty_set_up,
)
from toolglass_adapters import stacks
from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.model.turn import Reply, Request
from toolglass_adapters.protocols import Protocol
from toolglass_adapters.protocols.writing import ReplyWriter
from toolglass_adapters.stacks.base import Stack
from toolglass_adapters.wire.jsonio import JsonObject

_LONG_WAIT_S = 600  # for a model that may have to be loaded, or to finish with another client
_SLOWER = 4
_ORDER = ("raw", "text", "native")
"""Where a request goes if the channel that it starts with cannot carry it."""


class Auto:
    """Serves one request."""

    _planner: Planner

    def __init__(
        self, shared: RelayContext, downstream: Downstream, sender: Sender, protocol: Protocol
    ) -> None:
        self._shared, self._downstream, self._sender, self._protocol = shared, downstream, sender, protocol
        self._body: JsonObject = {}
        self._request = Request()
        self._attempts: list[Attempt] = []
        self._unanswered: list[Recording] = []
        self._delivery = Delivery(downstream, protocol, self._writer, sender.route.address, shared.max_body)
        self._is_repaired = False

    def _writer(self, reply_id: str) -> ReplyWriter:
        stack = self._sender.profile.stack or stacks.GENERIC
        return self._protocol.writer(self._body, stack.reasoning_key, reply_id)

    async def run(self, *, witness: bool) -> None:
        with suppress(RefusalError):
            self._sender.rewrite(BUILT_IN["rescue"])
            self._body = parsed_request(self._sender.plain_body)
        self._request = self._protocol.read_request(self._body)
        self._planner = Planner(self._shared.lessons, self._sender, self._protocol, self._request)
        if self._request.tools and self._request.n == 1:
            await self._until_it_works(await self._planner.start())
            return
        # There is nothing to check, but a history must reach the prompt as it did on the turns before.
        lesson = await self._planner.recall() if self._body else None
        channel = "text" if lesson and lesson.channel == "text" else "rescue" if self._body else "native"
        await self._sender.relay(BUILT_IN[channel], witness=witness)

    def close(self) -> None:
        """Ends the records. The witness ends those that it has evidence for."""
        self._delivery.stop_keeping_alive()
        for recording in self._unanswered:
            recording.release({"repaired": self._is_repaired})
        for attempt in self._attempts:
            if self._is_repaired and (attempt is not self._attempts[-1] or isinstance(attempt.repair, Reply)):
                attempt.recording.note(repaired=True)
            if witnessed := self._sender.witnessed.get(attempt.recording):
                witnessed.observations = attempt.observations
            else:
                own = [] if attempt.channel == "raw" else attempt.observations  # a completion notes its own
                attempt.recording.release({"observations": list(map(asdict, own))} if own else {})

    async def _first_that_carries(self, channels: Iterable[str]) -> tuple[str, Rewrite] | None:
        tried = {attempt.channel for attempt in self._attempts}
        for name in channels:
            lacks_raw = self._planner.raw_drops_markers or not self._planner.may_use_raw
            if name in tried or (name == "raw" and lacks_raw):
                continue
            for channel in await self._planner.forms_of(name):
                via = name if name == "native" else channel.name
                if via not in tried:
                    with suppress(RefusalError):
                        return via, self._sender.rewrite(channel)
        return None

    async def _until_it_works(self, start: Start) -> None:
        found = await self._first_that_carries((start.channel, *_ORDER))
        while found:
            try:
                attempt = await self._try(*found, start)
            except RelayError as error:
                if not (found := await self._instead_of_raw(error)):
                    await self._give_up(error)
                continue
            if attempt is None:
                return
            wanted = attempt.repair.channels if isinstance(attempt.repair, AskAgain) else ()
            if start.avoids and attempt.is_answer:  # `native` is known to do no better
                wanted = tuple(name for name in wanted if name != "native")
            if found := await self._first_that_carries(wanted):
                self._delivery.await_another()
                attempt.recording.note(withheld=True)
                attempt.recording.finish("complete")
            else:
                await self._deliver()

    async def _instead_of_raw(self, error: RelayError) -> tuple[str, Rewrite] | None:
        """Only asking the stack shows some of what `raw` cannot do."""
        if not (isinstance(error, RefusalError) and self._attempts[-1].channel == "raw"):
            return None
        if found := await self._first_that_carries(_ORDER):
            self._planner.may_use_raw, refused = False, self._attempts.pop().recording
            refused.note(withheld=True, own_reply=True)
            refused.finish("refused", error.message)
            self._unanswered.append(refused)
        return found

    def _new_attempt(self, channel: str, rewrite: Rewrite, start: Start) -> Attempt:
        downstream = self._downstream
        if self._attempts or self._unanswered:
            downstream.recording = downstream.recording.for_next_attempt(self._sender.incoming.body)
        if self._attempts:
            first = self._sender.witnessed.get(self._attempts[0].recording)
            if (chat := rewrite.to_render) and first and (seed := first.asking.request.seed) is not None:
                rewrite = replace(
                    rewrite, to_render=chat._replace(body=chat.protocol.with_seed(chat.body, seed))
                )
        downstream.recording.hold()
        downstream.recording.note(via=channel, avoids=None if channel == "native" else start.avoids)
        self._attempts.append(attempt := Attempt(channel, rewrite, downstream.recording, self._protocol))
        if channel == "native" and start.prompt_without_tools:
            attempt.observations.append(start.prompt_without_tools)
        return attempt

    async def _send(self, attempt: Attempt, deadline_s: float | None) -> AnyReply:
        async with asyncio.timeout(deadline_s) as deadline:
            lift = partial(deadline.reschedule, None)
            return await self._sender.send(attempt.rewrite, witness=True, is_auto=True, on_answer=lift)

    def _send_afresh(self, attempt: Attempt, why: str) -> None:
        """Ends the record of a sending that got no answer, and gives the attempt a new one."""
        sender, unanswered = self._sender, attempt.recording
        unanswered.note(withheld=True)
        unanswered.finish("transport_error", why)
        self._unanswered.append(unanswered)
        sender.witnessed.pop(unanswered, None)
        attempt.recording = self._downstream.recording = unanswered.for_next_attempt(sender.incoming.body)
        attempt.recording.note(via=attempt.channel)

    async def _free_the_model(self, stack: Stack, attempt: Attempt, waited_s: float) -> None:
        sender, model = self._sender, self._request.model or ""
        attempt.recording.note(stack=stack.name, observations=[asdict(evidence.silence(waited_s))])
        await self._planner.learn(attempt.channel, FlagName.SLOT_LOST.value)
        if not await slots.freed(sender.client, stack, model):
            sender.profile.stuck.add(model)
            raise slots.stuck_error(sender.client, stack)
        self._send_afresh(attempt, f"it got no reply in {waited_s:.0f} s, so the model was unloaded")

    async def _deadline_after(self, attempt: Attempt, before: Attempt) -> float | None:
        """How long a further attempt may wait for its reply to begin. A lost slot is freed first."""
        if attempt.channel == "native":
            return None
        if before.verdict.outcome in (Outcome.GATED, Outcome.REJECTED):
            return _LONG_WAIT_S
        sender, stack = self._sender, self._sender.profile.stack
        deadline_s = self._shared.replay_timeout + _SLOWER * before.took_s
        if not (stack and stack.loses_slots and parser_may_have_failed(before.verdict)):
            return deadline_s
        state, waited_s = await slots.state_of(sender.client, stack, self._request), float(slots.PATIENCE_S)
        if state == "unknown":  # only a long silence is left to go by
            state, waited_s = (
                await slots.state_of(sender.client, stack, self._request, deadline_s),
                deadline_s,
            )
        if state in ("lost", "unknown"):
            await self._free_the_model(stack, attempt, waited_s)
        return _LONG_WAIT_S

    async def _send_after_a_failure(self, attempt: Attempt, before: Attempt) -> AnyReply:
        deadline_s = await self._deadline_after(attempt, before)
        try:
            return await self._send(attempt, deadline_s)
        except TimeoutError:
            why = f"{before.channel} had failed, and {attempt.channel} got no reply in {deadline_s:.0f} s"
            raise too_late(self._sender.route.address, why) from None

    async def _send_first(self, attempt: Attempt) -> AnyReply:
        client, profile, model = self._sender.client, self._sender.profile, self._request.model or ""
        if profile.stack and model in profile.stuck:
            if await slots.state_of(client, profile.stack, self._request) == "lost":
                raise slots.stuck_error(client, profile.stack)
            profile.stuck.discard(model)
        return await self._send(attempt, None)

    async def _try(self, channel: str, rewrite: Rewrite, start: Start) -> Attempt | None:
        """None if the harness has had the reply already."""
        attempt = self._new_attempt(channel, rewrite, start)
        before = self._attempts[-2:-1]
        answer = await (self._send_after_a_failure(attempt, *before) if before else self._send_first(attempt))
        try:
            is_unproven = channel == "raw" and self._planner.raw_is_unproven
            attempt.begin(
                answer, holds_all=bool(self._delivery.speaking or attempt.observations or is_unproven)
            )
            await self._delivery.receive(attempt, answer)
            if attempt.recording.is_oversize and self._delivery.speaking in (None, attempt):
                await self._delivery.let_through(attempt, answer)
                return None
        finally:
            answer.close()
        await self._check(attempt, answer)
        return attempt

    def _asked(self) -> Exchange:
        sender, stack = self._sender, self._sender.profile.stack
        asked = Exchange("", 0, path=sender.incoming.path, request_body=sender.plain_body)
        return replace(asked, stack=stack.name if stack else None, stack_version=sender.profile.version)

    async def _check(self, attempt: Attempt, answer: AnyReply) -> None:
        asked = self._asked()
        if isinstance(answer, RawReply):
            attempt.observations = answer.observations
            await self._add_replay(answer.observations, asked)
        await attempt.judge(asked)
        if attempt.channel == "raw":
            self._planner.note_raw(attempt.verdict)
        if witnessed := self._sender.witnessed.get(attempt.recording):
            attempt.observations.insert(0, await self._shared.witness.said_in(witnessed, attempt.verdict))
            await attempt.judge(asked)

    async def _add_replay(self, completed: list[Observation], asked: Exchange) -> None:
        """The same seed can show what the model wrote when the stack's parser failed on it."""
        first = self._attempts[0]
        witnessed = self._sender.witnessed.get(first.recording)
        if witnessed and completed and completed[0].kind == "generation" and first.verdict.said is None:
            if evidence.repeats(witnessed, first.verdict.facts.reply, completed[0].text):
                first.observations[0] = replace(completed[0], kind="replay", reproduces=True)
                await first.judge(asked)
            else:
                first.observations.append(replace(completed[0], kind="raw"))

    async def _note_what_worked(self, got: Reply) -> None:
        first, last = self._attempts[0], self._attempts[-1]
        cause, blame, was_asked_again = first.verdict.diagnosis.cause, first.verdict.blame, last is not first
        has_calls = bool(got.calls) and all(can_run(call, self._request.tools) for call in got.calls)
        is_prose = not got.calls and (last.verdict.outcome == Outcome.PROSE or not was_asked_again)
        works = last.is_answer and (has_calls or is_prose or kept_the_tools_out(first.verdict))
        is_changed = was_asked_again or isinstance(last.repair, Reply) or cause == Outcome.TEXT_CALL
        self._is_repaired = (
            works and is_changed and blame is not None and (blame != Blame.MODEL or was_asked_again)
        )
        has_media = any(message.media for message in self._request.messages)
        # An image rules out `raw` for this request alone.
        is_lasting = first.channel == "native" and (kept_the_tools_out(first.verdict) or not has_media)
        if self._is_repaired and is_lasting and shows_a_faulty_set_up(first.verdict, has_calls=has_calls):
            # `constrained` keeps weak models from ever answering.
            await self._planner.learn("text" if last.channel == "constrained" else last.channel, str(cause))

    def _best(self, attempts: Sequence[Attempt]) -> Attempt | None:
        """The latest usable reply. One that was only doubted beats a later one with no call."""
        usable = [one for one in attempts if one.is_answer and not kept_the_tools_out(one.verdict)]
        valid = [one for one in usable if one.verdict.outcome in USABLE]
        return (valid or usable)[-1] if usable else None

    async def _give_up(self, error: RelayError) -> None:
        *earlier, last = self._attempts
        if self._best(earlier) is None:
            await self._delivery.end_in_error(error)
            return
        last.broke_off = error.message
        await last.judge(self._asked())
        await self._deliver()

    async def _deliver(self) -> None:
        last = self._attempts[-1]
        # Of errors, the refusal of tools says the least: it is why the others were tried.
        telling = next(
            (one for one in reversed(self._attempts) if one.verdict.outcome != Outcome.GATED), last
        )
        rest = self._delivery.rest_from(chosen := self._best(self._attempts) or telling)
        await self._note_what_worked(self._delivery.as_read(rest))
        await self._delivery.end(chosen, last, rest)
