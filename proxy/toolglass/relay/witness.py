"""The witness in the relay: it decides what to add to a request, and gathers the evidence afterwards.

Nothing here may fail an exchange, and nothing after the reply keeps the harness waiting.
"""

import asyncio
import logging
import math
import secrets
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import NamedTuple

from multidict import CIMultiDict

from toolglass.config.settings import Settings
from toolglass.relay import evidence
from toolglass.relay.recording import Recording, spool_revision
from toolglass.relay.replay_queue import ReplayQueue, WaitingReplay
from toolglass.relay.routing import Route
from toolglass.relay.stack_client import StackClient
from toolglass.relay.upstream import UpstreamPool
from toolglass.relay.upstream_profile import UpstreamProfile
from toolglass.relay.witnessed_request import WitnessedRequest
from toolglass.spool.activity import Activity, ActivityFile
from toolglass.spool.writer import Spool
from toolglass.util import clock
from toolglass.verdicts import Verdict, classify
from toolglass.verdicts.outcomes import FINISHED
from toolglass.verdicts.prompt_losses import losses
from toolglass.verdicts.said import accounts_for
from toolglass.witness.asking import Asking, asking_for, has_seed
from toolglass.witness.reading import adds_up, output_of
from toolglass.witness.repair import parser_may_have_failed
from toolglass.witness.replays import history_of
from toolglass_adapters import stacks
from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.model.observation import WITNESSED, Observation
from toolglass_adapters.model.turn import Request
from toolglass_adapters.protocols import CHAT, KEY_HEADERS, Protocol
from toolglass_adapters.wire.codings import UndecodableError, decode_body
from toolglass_adapters.wire.headers import Headers
from toolglass_adapters.wire.jsonio import JsonObject, as_object, dumps, loads_exact

FINISH_S = 20
"""How long pending evidence may take when a relay stops."""
_AFTERWARDS_S = 5
_SLOWER = 4  # a replay may generate twice, and from a cold cache
_WAITING = "its replay was not run"
_TOO_LATE = "the stack did not spell the tokens in time"
log = logging.getLogger(__name__)


class Pace(NamedTuple):
    """How long the witness waits."""

    look_up_s: float = 0.5
    """For the stack to say what it is, before a request goes without the witness."""
    quiet_s: float = 1.0
    """For an upstream to stay idle, before a replay starts."""


def _parsed(body: bytes, headers: Headers) -> JsonObject:
    try:
        return as_object(loads_exact(decode_body(body, headers).decode("utf-8-sig")))
    except ValueError:
        return {}


def pairing_of(request: Request) -> int:
    tools = [[tool.name, tool.description, tool.schema] for tool in request.tools.values()]
    return hash((request.model, dumps(tools)))


def _needs_replay(asking: Asking, verdict: Verdict) -> bool:
    """Whether the generation did not show all its tokens, and a replay could."""
    facts = verdict.facts
    if verdict.outcome in FINISHED:
        return not asking.reads_generation
    return (
        parser_may_have_failed(verdict)
        and not asking.tap.in_errors
        and not any(message.media for message in facts.sent.messages)
    )


class Witness:
    def __init__(
        self, settings: Settings, spool: Spool, pool: UpstreamPool, routes: Iterable[Route], pace: Pace
    ) -> None:
        self.is_default, self._settings, self._spool, self._pool = settings.witness, settings, spool, pool
        self._pace, self._finish_by = pace, math.inf
        self.profiles: dict[Route, UpstreamProfile] = {}
        self.queues: dict[Route, ReplayQueue] = {}
        self._gathering: set[asyncio.Task[None]] = set()
        self._activity = ActivityFile(spool.directory) if self.is_default else None
        self.on_evidence: Callable[[Exchange], None] = lambda _exchange: None
        """Hears of each exchange whose evidence has grown."""
        for route in routes:
            self.profiles[route] = UpstreamProfile()
            elsewhere = partial(self._is_busy_elsewhere, route)
            self.queues[route] = ReplayQueue(settings.max_replays, pace.quiet_s, elsewhere, self._publish)
            if self.is_default:
                self.profiles[route].refresh(StackClient(pool, route, route.credentials))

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

    def client_for(self, route: Route, sent: CIMultiDict[str]) -> StackClient:
        credentials = [(name, sent[name]) for name in ("authorization", *KEY_HEADERS) if name in sent]
        return StackClient(self._pool, route, credentials)

    async def prepare(
        self,
        route: Route,
        protocol: Protocol,
        path: str,
        sent: CIMultiDict[str],
        body: bytes,
        has_tools: bool,
    ) -> WitnessedRequest | str | None:
        """How to witness a request, why it cannot be, or None if it is not about tools."""
        given = [(name.lower(), value) for name, value in sent.items()]
        parsed = _parsed(body, given)
        if not parsed or not (has_tools or protocol.read_request(parsed).tools):
            return None
        self._activity = self._activity or ActivityFile(self._spool.directory)
        profile, client = self.profiles[route], self.client_for(route, sent)
        if (stack := await profile.identified(client, self._pace.look_up_s)) is None:
            return "the upstream is no stack that can show the raw output, or did not say in time which it is"
        if isinstance(asking := asking_for(stack, protocol, parsed, given), str):
            return asking
        model, is_greedy = asking.request.model or "", asking.request.temperature == 0
        needs_seed = asking.may_need_replay and not (is_greedy or has_seed(parsed))
        if needs_seed := needs_seed and not await profile.has_own_seed(client, model, self._pace.look_up_s):
            asking = asking.seeded(secrets.randbelow(2**31 - 1) + 1)
        witnessed = WitnessedRequest(stack, asking, profile, client, path, needs_seed)
        witnessed.turn = self.queues[route].turn_began(history_of(asking.request))
        return witnessed

    def look_for_a_sign(self, route: Route, protocol: Protocol, recording: Recording) -> None:
        """Lets a reply that has ended say which stack it is from, while the upstream's own answers do not."""
        if (profile := self.profiles[route]).unconfirmed and (reply := recording.reply_so_far()):
            with suppress(UndecodableError):
                read = protocol.read_reply(decode_body(reply[1], reply[0]))
                if (name := stacks.recognise(reply[0], read)[0]) or (read.finish and protocol is CHAT):
                    profile.note_signature(name)

    def follow_up(self, witnessed: WitnessedRequest, recording: Recording) -> None:
        """Gathers the evidence on an exchange that has ended, and then ends its record."""
        task = asyncio.create_task(self._gather(witnessed, recording))
        self._gathering.add(task)
        task.add_done_callback(self._gathered)
        self._publish()

    def _gathered(self, task: asyncio.Task[None]) -> None:
        self._gathering.discard(task)
        self._publish()

    async def _gather(self, witnessed: WitnessedRequest, recording: Recording) -> None:
        exchange = recording.as_exchange()
        try:
            async with asyncio.timeout(_AFTERWARDS_S):
                await self._observe(witnessed, exchange)
        except TimeoutError:
            pass
        except Exception as error:
            log.warning("the witness raised %s on exchange %s", type(error).__name__, exchange.id)
        finally:
            if not any(one.kind in WITNESSED for one in exchange.observations):
                exchange.observations.append(evidence.missing(_TOO_LATE))
            described = {"stack": exchange.stack, "stack_version": exchange.stack_version}
            recording.release(described | {"observations": list(map(asdict, exchange.observations))})
            self.on_evidence(exchange)

    async def _observe(self, witnessed: WitnessedRequest, exchange: Exchange) -> None:
        if exchange.own_reply:
            witnessed.profile.doubt()
        verdict = await asyncio.to_thread(classify, exchange)
        if verdict.stack in (None, witnessed.stack.name):
            exchange.stack = witnessed.stack.name
            exchange.stack_version = verdict.stack_version or (
                witnessed.version if self._settings.version_lookup else None
            )
        else:
            witnessed.profile.doubt()
        exchange.observations += witnessed.observations or [await self._said(witnessed, verdict)]
        if witnessed.silent_for_s and not self.queues[witnessed.client.route].live:
            exchange.observations.append(evidence.silence(witnessed.silent_for_s))
        elif exchange.observations[0].reply == _WAITING and witnessed.observations is None:
            self._queue_replay(witnessed, exchange, verdict)
        if witnessed.turn and verdict.outcome in FINISHED:
            self.queues[witnessed.client.route].turn_ended(witnessed.turn, partial(self._cache, witnessed))
        has_prompt = any(one.kind == "prompt" for one in exchange.observations)
        if verdict.outcome in (*FINISHED, Outcome.SERVER_PARSE_FAILURE) and not has_prompt:
            await self._add_prompt(witnessed, exchange)

    async def said_in(self, witnessed: WitnessedRequest, verdict: Verdict) -> Observation:
        """The raw output of a reply that the harness is still waiting for."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_AFTERWARDS_S):
                return await self._said(witnessed, verdict)
        return evidence.missing(_TOO_LATE)

    async def _said(self, witnessed: WitnessedRequest, verdict: Verdict) -> Observation:
        asking, facts, pieces = witnessed.asking, verdict.facts, witnessed.reader.pieces
        if witnessed.why_missing:
            return evidence.missing(witnessed.why_missing)
        if _needs_replay(asking, verdict):
            return evidence.missing(_WAITING)
        if verdict.outcome not in FINISHED and verdict.outcome != Outcome.SERVER_PARSE_FAILURE:
            return evidence.missing("the model gave no complete output")
        if pieces and not adds_up(pieces, asking, facts.reply.completion_tokens or witnessed.reader.counted):
            return evidence.missing(evidence.TOO_FEW)
        output = output_of(pieces, asking, facts.reply)
        has_all = pieces or (facts.reply.completion_tokens or 0) <= 1
        text = await evidence.spelled(output, witnessed) if has_all else None
        if (
            text is None
            or not accounts_for(text, facts.reply)
            or not (pieces or facts.reply.completion_tokens)
        ):
            return evidence.missing("the stack did not show the tokens of this reply")
        return Observation("generation", clock.now_us(), text=text, cut=output.cut, tokens=len(pieces))

    async def _add_prompt(self, witnessed: WitnessedRequest, exchange: Exchange) -> None:
        """Fetches the prompt of a failure, and the first of each pairing of model and tools."""
        request, seen = witnessed.asking.request, witnessed.profile.rendered
        pairing = pairing_of(request)
        if pairing in seen and (await asyncio.to_thread(classify, exchange)).blame is None:
            return
        if prompt := await evidence.rendered(witnessed):
            exchange.observations.append(
                Observation("prompt", clock.now_us(), text=prompt.text, tokens=prompt.tokens)
            )
        if prompt is None or not (await asyncio.to_thread(losses, request, prompt.text)).tools:
            seen.add(pairing)

    async def _cache(self, witnessed: WitnessedRequest) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._settings.replay_timeout):
                await evidence.cached_again(witnessed)

    def _queue_replay(self, witnessed: WitnessedRequest, exchange: Exchange, verdict: Verdict) -> None:
        first, took_s = verdict.facts.reply, (exchange.duration_ms or 0) / 1000
        deadline_s = self._settings.replay_timeout + _SLOWER * took_s
        urgency = 0 if verdict.blame else 1 if verdict.calls else 2

        async def replay() -> None:
            try:
                async with asyncio.timeout(deadline_s):
                    found = [await evidence.replayed(witnessed, first)]
            except TimeoutError:
                found = [evidence.missing("its replay took longer than it may")]
                if first.finish is None and not await witnessed.is_busy():
                    found.append(evidence.silence(deadline_s))
            except Exception as error:
                found = [evidence.missing(f"its replay raised {type(error).__name__}")]
            exchange.observations[:1] = found
            spool_revision(self._spool, exchange)
            self.on_evidence(exchange)

        size = len(exchange.request_body) + len(exchange.response_body)
        self.queues[witnessed.client.route].add(WaitingReplay(urgency, size, replay, witnessed.turn))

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
        for route, queue in self.queues.items():
            await queue.close()
            await self.profiles[route].close()
        if self._activity:
            self._activity.close()
