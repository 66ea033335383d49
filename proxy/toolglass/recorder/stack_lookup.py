"""Fills in an exchange's stack, version and model files, asking its upstream where the reply does not say."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from typing import TYPE_CHECKING, TypeVar

from toolglass.config.settings import Settings
from toolglass.upstream.state import FRESH_S, Identity, UpstreamState
from toolglass.util.clock import now_us
from toolglass.verdicts import Verdict
from toolglass.verdicts.facts import Facts, facts_of, identify_stack
from toolglass.verdicts.verdict import judge
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.protocols import CHAT

if TYPE_CHECKING:
    from toolglass.upstream.session import StackSession

T = TypeVar("T")
_OLDEST_S = 300  # what the upstream says now is no evidence about a backlog
_LOOK_UP_S = 1.5
_MOST_MODELS = 32  # in one period, since some stacks answer to any name


class VersionedJudge:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._upstreams = {one.address: (name, one) for name, one in settings.named_upstreams().items()}
        self._states = {address: UpstreamState() for address in self._upstreams}
        self._files: dict[tuple[str, str | None, str], tuple[str | None, str | None]] = {}
        self._files_fresh_until = 0.0

    def _ask(self, address: str, question: Callable[["StackSession"], Awaitable[T]]) -> T:
        from toolglass.relay.routing import Route  # most recorders never get here
        from toolglass.relay.upstreams import Upstreams

        async def ask() -> T:
            route = Route(*self._upstreams[address])
            async with aclosing(Upstreams(self._settings, [route])) as upstreams:
                upstreams.states[route] = self._states[address]  # it outlives the connections
                return await question(upstreams.own_session(route.name))

        with ThreadPoolExecutor(1) as pool:  # this thread may be running a loop of its caller's
            return pool.submit(asyncio.run, ask()).result()

    def _fill_in_stack(self, facts: Facts, address: str) -> None:
        exchange, signed, state = facts.exchange, facts.stack_name, self._states[address]
        if signed and facts.stack_version:
            state.note_identity(Identity(signed, facts.stack_version, is_sure=True))
            return
        if signed:
            state.note_signature(signed)
        if exchange.own_reply and state.stack:
            state.invalidate()
        elif state.is_due and self._settings.version_lookup:
            self._ask(address, lambda session: session.look_up(signed, _LOOK_UP_S))
        if state.stack and state.could_sign(signed):
            exchange.stack, exchange.stack_version = state.stack.name, state.version
        else:
            exchange.stack = signed or state.signed
        identify_stack(facts)

    def _fill_in_files(self, facts: Facts, address: str) -> None:
        state, model = self._states[address], facts.request.model or ""
        if not (state.stack and state.stack.model_files and state.stack.name == facts.stack_name):
            return
        if time.monotonic() >= self._files_fresh_until:
            self._files, self._files_fresh_until = {}, time.monotonic() + FRESH_S
        if (key := (address, state.version, model)) not in self._files and len(self._files) < _MOST_MODELS:
            files = self._ask(address, lambda session: session.model_files(model, _LOOK_UP_S))
            self._files[key] = files.digest, files.template_hash
        facts.exchange.model_digest, facts.exchange.template_hash = self._files.get(key, (None, None))

    def __call__(self, exchange: Exchange) -> Verdict:
        facts, address = facts_of(exchange), exchange.upstream_url or ""
        age_s = (now_us() - exchange.started_us) / 1e6 - (exchange.duration_ms or 0) / 1e3
        # Every known stack signs these, so this is another.
        is_foreign = facts.stack_name is None and facts.protocol is CHAT and facts.reply.finish
        if facts.protocol and address in self._states and age_s <= _OLDEST_S and not is_foreign:
            self._fill_in_stack(facts, address)
            if self._settings.version_lookup and not exchange.own_reply:
                self._fill_in_files(facts, address)
        return judge(facts)
