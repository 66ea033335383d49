"""The witness in the relay: it decides what to add to a request, and gathers the evidence afterwards.

Nothing here may fail an exchange, and nothing after the reply keeps the harness waiting.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import NamedTuple

from toolglass.channels import Trait
from toolglass.config.settings import Settings
from toolglass.relay.follow_up import FollowUp
from toolglass.relay.recording import spool_revision
from toolglass.relay.routing import Route
from toolglass.relay.sending import Sending
from toolglass.relay.upstreams import Upstreams
from toolglass.repair.steps import Attempt
from toolglass.spool.activity import Activity, ActivityFile
from toolglass.spool.writer import Spool
from toolglass.upstream.evidence import AFTERWARDS_S, TOO_LATE, Evidence, missing, silence
from toolglass.upstream.replay_queue import ReplayQueue
from toolglass.upstream.session import StackSession
from toolglass.verdicts.outcomes import FINISHED
from toolglass.witness.replays import history_of
from toolglass.witness.tapping import has_seed, tapped_for
from toolglass_adapters import stacks
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.model.observation import WITNESSED
from toolglass_adapters.stacks.revealing import NO_TAP

FINISH_S = 20
"""How long pending evidence may take when a relay stops."""
_UNKNOWN_STACK = "the upstream is no stack that can show the raw output, or did not say in time which it is"
log = logging.getLogger(__name__)


class WitnessWaits(NamedTuple):
    """How long the witness waits."""

    look_up_s: float = 0.5
    """For the stack to say what it is, before a request goes without the witness."""
    quiet_s: float = 1.0
    """For an upstream to stay idle, before a replay starts."""


class Witness:
    def __init__(self, settings: Settings, spool: Spool, upstreams: Upstreams, waits: WitnessWaits) -> None:
        self.is_default, self._settings, self._spool = settings.witness, settings, spool
        self._waits, self._finish_by = waits, math.inf
        self.queues: dict[Route, ReplayQueue] = {}
        self._gathering: set[asyncio.Task[None]] = set()
        self._activity = ActivityFile(spool.directory) if self.is_default else None
        self.on_evidence: Callable[[Exchange], None] = lambda _exchange: None
        """Hears of each exchange whose evidence has grown."""
        for name, route in upstreams.routes.items():
            elsewhere = partial(self._is_busy_elsewhere, route)
            self.queues[route] = ReplayQueue(settings.max_replays, waits.quiet_s, elsewhere, self._publish)
            if self.is_default:
                upstreams.own_session(name).refresh()

    @property
    def pending(self) -> int:
        """The exchanges whose evidence is still being gathered."""
        return len(self._gathering) + sum(queue.pending for queue in self.queues.values())

    def _is_busy_elsewhere(self, route: Route) -> bool:
        return self._activity is not None and self._activity.is_busy_elsewhere(route.address)

    def _publish(self) -> None:
        if self._activity:
            busy = [route.address for route, queue in self.queues.items() if queue.is_busy]
            self._activity.update(Activity(self.pending, busy))

    async def prepare(self, session: StackSession, route: Route, sending: Sending) -> Evidence | None:
        """Taps a sending that is about tools, or else notes why it cannot be."""
        sent, wait_s = sending.rewrite.upstream, self._waits.look_up_s
        has_tools = sent.request.tools or Trait.LISTS_TOOLS in sending.rewrite.traits
        if sent.problem or not has_tools:
            return None
        self._activity = self._activity or ActivityFile(self._spool.directory)
        stack, request = await session.identified(wait_s), sent.request
        if stack is None or not (stack.taps or stack.render) or request.n > 1:
            why = "the request asks for several choices" if request.n > 1 else _UNKNOWN_STACK
            sending.recording.note(observations=[asdict(missing(why))])
            return None
        tapped = tapped_for(stack, sent)
        if session.state.taps[tapped.kind].is_refused:
            tapped = replace(tapped, tap=NO_TAP)
        needs_seed = tapped.may_need_replay and not (request.temperature == 0 or has_seed(tapped.body))
        if needs_seed and not await session.has_own_seed(request.model or "", wait_s):
            tapped = tapped.seeded(stack)
        sending.evidence = Evidence(session, tapped)
        sending.turn = self.queues[route].turn_began(history_of(request))
        sending.recording.hold()
        return sending.evidence

    def follow_up(self, route: Route, sending: Sending, evidence: Evidence) -> None:
        """Gathers the evidence on a sending that has ended, and then ends its record."""
        task = asyncio.create_task(self._gather(self.queues[route], sending, evidence))
        self._gathering.add(task)
        task.add_done_callback(self._gathered)
        self._publish()

    def note_untapped(self, sending: Sending) -> None:
        """A completion shows the model's text by itself, which the sender of a probe wants to know."""
        if isinstance(sending.attempt, Attempt) and sending.recording.is_a_probe:
            self.on_evidence(replace(sending.recording.as_exchange(), observations=sending.observations))

    def _gathered(self, task: asyncio.Task[None]) -> None:
        self._gathering.discard(task)
        self._publish()

    async def _gather(self, queue: ReplayQueue, sending: Sending, evidence: Evidence) -> None:
        exchange, found = sending.recording.as_exchange(), sending.observations
        exchange.observations = found
        try:
            async with asyncio.timeout(AFTERWARDS_S):
                await self._observe(queue, sending, evidence, exchange)
        except TimeoutError:
            pass
        except Exception as error:
            log.warning("the witness raised %s on exchange %s", type(error).__name__, exchange.id)
        finally:
            if not any(one.kind in WITNESSED for one in found):
                found.append(missing(TOO_LATE))
            described = {"stack": exchange.stack, "stack_version": exchange.stack_version}
            sending.recording.release(described | {"observations": list(map(asdict, found))})
            self.on_evidence(exchange)

    async def _observe(
        self, queue: ReplayQueue, sending: Sending, evidence: Evidence, exchange: Exchange
    ) -> None:
        if exchange.own_reply:
            evidence.session.state.invalidate()
        attempt, found = sending.attempt, sending.observations
        verdict = attempt.verdict if isinstance(attempt, Attempt) else await sending.judged(exchange)
        signed, version = stacks.recognise(exchange.response_headers, verdict.facts.reply)
        if signed in (None, evidence.stack.name):
            exchange.stack = evidence.stack.name
            exchange.stack_version = version or (evidence.version if self._settings.version_lookup else None)
        is_silent, follow_up = (
            evidence.silent_for_s and not queue.live,
            FollowUp(sending, evidence, exchange, verdict),
        )
        if evidence.silent_for_s and is_silent:
            found.append(silence(evidence.silent_for_s))
        if sending.turn and verdict.outcome in FINISHED:
            queue.turn_ended(sending.turn, partial(evidence.cache_again, self._settings.replay_timeout))
        try:
            await follow_up.add_prompt()
        finally:
            replay = follow_up.replay(self._settings.replay_timeout, partial(self._revise, exchange))
            if replay and not is_silent:
                queue.add(replay)

    def _revise(self, exchange: Exchange) -> None:
        spool_revision(self._spool, exchange)
        self.on_evidence(exchange)

    async def settled(self) -> None:
        """Returns when no evidence is pending."""
        while self.pending and time.monotonic() < self._finish_by:  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    def give_up(self) -> None:
        """Ends the wait in `close`."""
        self._finish_by = 0

    async def close(self) -> None:
        """Gives what is pending a while to finish, and drops the rest."""
        for queue in self.queues.values():
            queue.hurry()
        self._finish_by = min(self._finish_by, time.monotonic() + FINISH_S)
        await self.settled()
        await asyncio.sleep(0)  # a task that has not begun could not end its record
        for task in self._gathering:
            task.cancel()
        await asyncio.gather(*self._gathering, return_exceptions=True)
        for queue in self.queues.values():
            await queue.close()
        if self._activity:
            self._activity.close()
