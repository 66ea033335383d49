"""The one loop of a turn: it sends the request, and gives the harness one reply.

On `auto`, `next_step` says what to do after each sending, and each is an exchange of its own.
"""

import asyncio
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cached_property, partial

from toolglass.channels import Channel
from toolglass.channels.incoming import Incoming
from toolglass.channels.rewrite import Rewrite, rewrite_for
from toolglass.relay import headers
from toolglass.relay.byte_pump import pump
from toolglass.relay.context import RelayContext
from toolglass.relay.delivery import Delivery
from toolglass.relay.http.client import UpstreamReply
from toolglass.relay.http.downstream import Downstream
from toolglass.relay.recording import SENT
from toolglass.relay.refusals import RefusalError, RelayError, cannot_take, no_answer, stuck, too_late
from toolglass.relay.routing import Route
from toolglass.relay.sending import Sending
from toolglass.relay.sources.answer import Answer
from toolglass.relay.sources.completion import CompletionSource
from toolglass.relay.sources.converted import ConvertedSource
from toolglass.relay.sources.tapped import TappedSource
from toolglass.repair.lessons import is_repaired, lesson_from
from toolglass.repair.policy import next_step
from toolglass.repair.steps import Attempt, Deliver, Fail, Known, Lesson, Probe, Send, Unanswered
from toolglass.upstream import slots
from toolglass.upstream.evidence import silence
from toolglass.upstream.learning import Learner, probed
from toolglass.upstream.session import StackError, StackSession
from toolglass.witness.reading import TapReader
from toolglass_adapters import stacks
from toolglass_adapters.model.codes import FlagName
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.protocols import CHAT, KEY_HEADERS
from toolglass_adapters.protocols.editing import RewriteError


class TurnLoop:
    _learner: Learner

    def __init__(
        self, shared: RelayContext, downstream: Downstream, route: Route, incoming: Incoming
    ) -> None:
        self._shared, self._downstream, self._route, self._incoming = shared, downstream, route, incoming
        self._protocol, self._delivery = incoming.protocol, Delivery(downstream, route.address)
        self._sendings: list[Sending] = []
        self._wants_witness = self._is_repaired = False

    @cached_property
    def _session(self) -> StackSession:
        """For the relay's own questions, with this request's key."""
        credentials = [pair for pair in self._incoming.headers if pair[0] in ("authorization", *KEY_HEADERS)]
        return self._shared.upstreams.session(self._route, credentials)

    @property
    def _answered(self) -> list[tuple[Sending, Attempt]]:
        return [(one, one.attempt) for one in self._sendings if isinstance(one.attempt, Attempt)]

    async def run(self, channel: Channel, *, wants_witness: bool) -> None:
        """A RelayError means that no reply has begun."""
        self._wants_witness, incoming = wants_witness, self._incoming
        if channel.is_auto:
            await self._until_it_works()
            return
        try:
            if channel.converts:
                await self._session.identified()
            to = await self._session.destination(incoming.request.model) if channel.converts else None
            rewrite = rewrite_for(channel, incoming, to)
        except RewriteError as error:
            raise cannot_take(channel.name, error) from error
        await self._send(self._begin(Send(channel.name, channel, is_checked=False), rewrite))

    async def _until_it_works(self) -> None:
        shared, incoming = self._shared, self._incoming
        self._learner = Learner(shared.lessons, self._session, self._route.name, incoming)
        known = await self._learner.known(shared.settings.replay_timeout, shared.settings.max_context)
        while True:
            match step := next_step([one.attempt for one in self._sendings if one.attempt], known):
                case Probe():
                    known = await probed(step, self._session, incoming, known)
                case Send():
                    try:
                        rewrite = rewrite_for(step.channel, incoming, known.destination)
                    except RewriteError:
                        known = replace(known, unfit=known.unfit | {step.via})
                        continue
                    if not await self._try(step, rewrite, known):
                        return None
                case Deliver():
                    return await self._deliver(step.attempt)
                case Fail():
                    return await self._delivery.end_in_error(self._sendings[-1])

    def _begin(self, step: Send, rewrite: Rewrite) -> Sending:
        """Opens the record of a sending, and ends that of the one before."""
        downstream = self._downstream
        if self._sendings:
            self._delivery.await_another()
            before = self._sendings[-1]
            before.recording.note(withheld=True)
            if before.error:
                before.recording.note(own_reply=True)
                before.recording.finish("refused", before.error.message)
            before.recording.finish("complete")
            downstream.recording = before.recording.for_next_attempt(self._incoming.body)
        if step.is_checked:
            downstream.recording.hold()
            downstream.recording.note(via=step.via, avoids=step.avoids)
        self._sendings.append(sending := Sending(step, self._incoming, rewrite, downstream.recording))
        return sending

    async def _source(self, sending: Sending, on_answer: Callable[[], None]) -> Answer | UpstreamReply:
        """The reply, to be decoded only if something needs to read it."""
        rewrite, recording, limit = sending.rewrite, sending.recording, self._shared.max_body
        sent, is_checked, upstreams = rewrite.upstream, sending.step.is_checked, self._shared.upstreams
        if rewrite.to_render:
            source = CompletionSource(self._session, self._incoming, recording)
            sending.observations = source.observations
            return await source.open(rewrite.to_render, limit, on_answer)
        if is_checked and sending.step.channel.lists_tools:
            try:
                await self._session.check_fit(sent.request, len(sent.body))
            except StackError as error:
                recording.note(stack=self._session.stack.name, stack_version=self._session.state.version)
                return Answer.failed(self._protocol, error)
        is_read = rewrite.new_restorer is not None or rewrite.converted is not None
        if is_read:  # a compressed stream could not be passed on as it comes
            sent = sent.with_headers({"accept-encoding": "identity"})

        async def decoded(request: Incoming, tap: TapReader | None) -> Answer:
            reply = await upstreams.send(self._route, request)
            reply.batches = rewrite.new_restorer is not None
            return Answer(sent.protocol, reply, limit, tap)

        witness = self._shared.witness if is_checked or self._wants_witness else None
        if witness and (evidence := await witness.prepare(self._session, self._route, sending)):
            return await TappedSource(evidence, decoded, sent).open(is_checked=is_checked)
        if is_read:
            return await decoded(sent, None)
        reply = await upstreams.send(self._route, sent)
        if witness and self._session.state.unconfirmed:  # the reply may be the second sign
            answer = Answer(self._protocol, reply, limit)
            return answer if answer.is_stream == sent.request.stream else reply
        return reply

    async def _converted(self, sending: Sending, answer: Answer) -> Answer:
        """The reply in the harness's API, if the request went in another."""
        if (chat := sending.rewrite.converted) is None:
            return answer
        sending.converted, state = answer, self._session.state
        if state.stack:  # what is recorded is no longer in the stack's own words
            sending.recording.note(stack=state.stack.name, stack_version=state.version)
        source = ConvertedSource(self._incoming, chat.protocol, answer, self._session.stack.reasoning_key)
        return await source.open(self._shared.max_body)

    async def _open(self, sending: Sending) -> Answer | UpstreamReply:
        """Returns with the head of the reply, or raises RelayError."""
        step, rewrite, recording = sending.step, sending.rewrite, sending.recording
        recording.note(traits=rewrite.traits)
        if rewrite.upstream is not self._incoming:
            recording.add(SENT, rewrite.upstream.body)
        recording.flush()
        deadline = asyncio.timeout(step.wait_s)
        try:
            async with deadline:
                answer = await self._source(sending, partial(deadline.reschedule, None))
            return await self._converted(sending, answer) if isinstance(answer, Answer) else answer
        except RewriteError as error:
            raise cannot_take("raw", error) from error
        except Exception as error:
            if deadline.expired():
                before = self._answered[-1][1].via
                why = f"{before} had failed, and {step.via} got no reply in {step.wait_s:.0f} s"
                raise too_late(self._route.address, why) from None
            raise no_answer(self._route.address, error) from error

    async def _send(self, sending: Sending) -> bool:
        """Sends the request, and says whether its reply is waiting to be judged. If not, the turn is over."""
        answer, delivery, step = await self._open(sending), self._delivery, sending.step
        if not isinstance(answer, Answer):
            await pump(answer, self._downstream, self._protocol, self._route.address)
            return False
        try:
            holds_all = step.holds_all or delivery.committed is not None
            sending.begin(answer, self._session.stack.reasoning_key, holds_all=holds_all)
            await delivery.receive(sending, answer)
        except asyncio.CancelledError:
            delivery.record(sending)
            raise
        finally:
            answer.close()
        if not sending.rewrite.to_render:
            self._note_signature(sending, sending.converted or answer)
        is_let_through = answer.is_oversize and delivery.committed is sending
        if step.is_checked and not is_let_through:
            return True
        await delivery.end(sending, sending, sending.rest(answer))
        return False

    def _note_signature(self, sending: Sending, answer: Answer) -> None:
        if reply := answer.reply:
            name, version = stacks.recognise(headers.decoded(answer.headers), reply)
            if sending.converted and name and self._session.state.stack is None:
                sending.recording.note(stack=name, stack_version=version)
            if name or (reply.finish and self._protocol is CHAT):
                self._session.state.note_signature(name)

    async def _with_a_free_slot(self, sending: Sending) -> Sending:
        """If the stack has stopped answering, this ends the sending, frees the model, and begins another."""
        session, request, step = self._session, self._incoming.request, sending.step
        if not self._answered and await slots.is_still_stuck(session, request):
            raise stuck(self._route.address, session.stack.title)
        waited_s = await slots.lost_after(session, request, step.slot_wait_s) if step.slot_wait_s else None
        if waited_s is None:
            return sending
        sending.recording.note(stack=session.stack.name, observations=[asdict(silence(waited_s))])
        await self._learner.learn(Lesson(step.via, FlagName.SLOT_LOST.value))
        if not await slots.freed(session, request.model or ""):
            session.state.models[request.model or ""].is_stuck = True
            raise stuck(self._route.address, session.stack.title)
        sending.recording.note(withheld=True)
        why = f"it got no reply in {waited_s:.0f} s, so the model was unloaded"
        sending.recording.finish("transport_error", why)
        return self._begin(step, sending.rewrite)

    def _with_the_first_seed(self, rewrite: Rewrite) -> Rewrite:
        """The same seed can show what the model wrote when the stack's parser failed on it."""
        evidence = self._answered[0][0].evidence if self._answered else None
        if (chat := rewrite.to_render) and evidence and (seed := evidence.tapped.request.seed) is not None:
            return replace(rewrite, to_render=chat.with_body(chat.protocol.with_seed(chat.parsed, seed)))
        return rewrite

    async def _try(self, step: Send, rewrite: Rewrite, known: Known) -> bool:
        """Makes an attempt, and says whether the turn goes on."""
        sending = self._begin(step, self._with_the_first_seed(rewrite))
        if not step.is_checked:
            return await self._send(sending)
        if step.via == "native" and known.prompt_without_tools:
            sending.observations.append(known.prompt_without_tools)
        try:
            if not await self._send(sending := await self._with_a_free_slot(sending)):
                return False
        except RelayError as error:
            sending.error, sending.broke_off = error, error.message
            sending.attempt = Unanswered(step.via, was_refused=isinstance(error, RefusalError))
            return True
        if step.via == "raw" and self._answered:
            await self._answered[0][0].add_completion(sending.observations)
        verdict = await sending.judged(sending.as_exchange(self._session.state))
        sending.attempt = Attempt(step.via, verdict, sending.recording.elapsed_ms() / 1000)
        self._learner.note(sending.attempt)
        return True

    async def _deliver(self, attempt: Attempt) -> None:
        chosen, last = next(one for one in self._sendings if one.attempt is attempt), self._sendings[-1]
        rest, got = self._delivery.rest_from(chosen, attempt, self._session.stack.reasoning_key)
        if isinstance(last.attempt, Attempt):
            attempts = [one for _, one in self._answered]
            self._is_repaired = is_repaired(attempts, got)
            if lesson := lesson_from(attempts, got):
                await self._learner.learn(lesson)
        await self._delivery.end(chosen, last, rest)

    def close(self) -> None:
        """Ends the records, once the turn's ending is in the last. The witness ends those that it tapped."""
        self._delivery.stop_keeping_alive()
        for sending in self._sendings:
            is_mended = isinstance(sending.attempt, Attempt) and isinstance(sending.attempt.repair, Reply)
            if self._is_repaired and (sending is not self._sendings[-1] or is_mended):
                sending.recording.note(repaired=True)
            if sending.evidence:
                self._shared.witness.follow_up(self._route, sending, sending.evidence)
            elif sending.step.is_checked:
                self._shared.witness.note_untapped(sending)
                own = [] if sending.step.via == "raw" else sending.observations  # a completion notes its own
                sending.recording.release({"observations": list(map(asdict, own))} if own else {})
