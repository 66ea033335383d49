"""Fills in an exchange's stack and version, asking its upstream where the reply does not say."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing

from toolglass.config.settings import Settings
from toolglass.upstream.state import Identity, UpstreamState
from toolglass.util.clock import now_us
from toolglass.verdicts import Verdict
from toolglass.verdicts.facts import Facts, facts_of, identify_stack
from toolglass.verdicts.verdict import judge
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.protocols import CHAT

_OLDEST_S = 300  # what the upstream says now is no evidence about a backlog
_LOOK_UP_S = 1.5


class VersionedJudge:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._upstreams = {one.address: (name, one) for name, one in settings.named_upstreams().items()}
        self._states = {address: UpstreamState() for address in self._upstreams}

    async def _look_up(self, address: str, signed: str | None) -> None:
        from toolglass.relay.routing import Route  # most recorders never get here
        from toolglass.relay.upstreams import Upstreams

        route = Route(*self._upstreams[address])
        async with aclosing(Upstreams(self._settings, [route])) as upstreams:
            upstreams.states[route] = self._states[address]  # it outlives the connections
            await upstreams.own_session(route.name).look_up(signed, _LOOK_UP_S)

    def _fill_in(self, facts: Facts, address: str) -> None:
        exchange, signed, state = facts.exchange, facts.stack_name, self._states[address]
        if signed and facts.stack_version:
            state.note_identity(Identity(signed, facts.stack_version, is_sure=True))
            return
        if signed:
            state.note_signature(signed)
        if exchange.own_reply and state.stack:
            state.invalidate()
        elif state.is_due and self._settings.version_lookup:
            with ThreadPoolExecutor(1) as pool:  # this thread may be running a loop of its caller's
                pool.submit(asyncio.run, self._look_up(address, signed)).result()
        if state.stack and state.could_sign(signed):
            exchange.stack, exchange.stack_version = state.stack.name, state.version
        else:
            exchange.stack = signed or state.signed
        identify_stack(facts)

    def __call__(self, exchange: Exchange) -> Verdict:
        facts, address = facts_of(exchange), exchange.upstream_url or ""
        age_s = (now_us() - exchange.started_us) / 1e6 - (exchange.duration_ms or 0) / 1e3
        # Every known stack signs these, so this is another.
        is_foreign = facts.stack_name is None and facts.protocol is CHAT and facts.reply.finish
        if facts.protocol and address in self._states and age_s <= _OLDEST_S and not is_foreign:
            self._fill_in(facts, address)
        return judge(facts)
