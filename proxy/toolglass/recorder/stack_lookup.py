"""Fills in an exchange's stack, version and model files, asking its upstream where the reply does not say."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from typing import TYPE_CHECKING, TypeVar

from toolglass.config.settings import Settings
from toolglass.upstream.state import FRESH_S, Identity, UpstreamState
from toolglass.upstream.versions import Versions
from toolglass.util.clock import now_us
from toolglass.util.text import first_few, printable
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
_AGAIN_S = 5  # after a failure, or for a replica that has not answered

log = logging.getLogger(__name__)


class VersionedJudge:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._upstreams = {one.address: (name, one) for name, one in settings.named_upstreams().items()}
        self._states = {address: UpstreamState() for address in self._upstreams}
        self._versions = {address: Versions() for address in self._upstreams}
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

    def _ask_for_versions(self, address: str, replica: str | None) -> None:
        versions, header = self._versions[address], self._settings.replica_header
        answers = self._ask(address, lambda session: session.version_answers(header, replica, _LOOK_UP_S))
        was_mixed = versions.mixed
        versions.note(answers, time.time())
        if versions.mixed and not was_mixed:
            log.warning(
                "%s has several versions (%s). An exchange gets one only if its own reply shows it, or "
                "`replica_header` says which replica answered.",
                address,
                printable(first_few(versions.mixed, 5)),
            )

    def _version(self, exchange: Exchange, address: str, *, is_due: bool) -> str | None:
        versions, state = self._versions[address], self._states[address]
        if not self._settings.version_lookup or exchange.own_reply:
            return None if versions.mixed else state.version
        may_ask = time.time() - versions.asked_at >= _AGAIN_S
        if is_due or not versions.asked_at or (may_ask and versions.lacks(exchange.replica)):
            self._ask_for_versions(address, exchange.replica)
        is_unsure = versions.mixed or versions.lacks(exchange.replica)
        return versions.of(exchange.replica) or (None if is_unsure else state.version)

    def _fill_in_stack(self, facts: Facts, address: str) -> None:
        exchange, signed, state = facts.exchange, facts.stack_name, self._states[address]
        if signed and facts.stack_version:
            state.note_identity(Identity(signed, facts.stack_version, is_sure=True))
            return
        if signed:
            state.note_signature(signed)
        is_due = state.is_due and self._settings.version_lookup
        if exchange.own_reply and state.stack:
            state.invalidate()
        elif is_due:
            self._ask(address, lambda session: session.look_up(signed, _LOOK_UP_S))
        if state.stack and state.could_sign(signed):
            exchange.stack = state.stack.name
            exchange.stack_version = self._version(exchange, address, is_due=is_due)
        else:
            exchange.stack = signed or state.signed
        identify_stack(facts)

    def _fill_in_files(self, facts: Facts, address: str) -> None:
        state, model = self._states[address], facts.request.model or ""
        if not (state.stack and state.stack.model_files and state.stack.name == facts.stack_name):
            return
        if self._versions[address].mixed:  # any replica could answer for its files
            return
        if time.monotonic() >= self._files_fresh_until:
            self._files, self._files_fresh_until = {}, time.monotonic() + FRESH_S
        if (key := (address, state.version, model)) not in self._files and len(self._files) < _MOST_MODELS:
            files = self._ask(address, lambda session: session.model_files(model, _LOOK_UP_S))
            self._files[key] = files.digest, files.template_hash
        facts.exchange.model_digest, facts.exchange.template_hash = self._files.get(key, (None, None))

    def _judged(self, exchange: Exchange) -> Verdict:
        facts, address = facts_of(exchange), exchange.upstream_url or ""
        age_s = (now_us() - exchange.started_us) / 1e6 - (exchange.duration_ms or 0) / 1e3
        # Every known stack signs these, so this is another.
        is_foreign = facts.stack_name is None and facts.protocol is CHAT and facts.reply.finish
        if facts.protocol and address in self._states and age_s <= _OLDEST_S and not is_foreign:
            self._fill_in_stack(facts, address)
            if self._settings.version_lookup and not exchange.own_reply:
                self._fill_in_files(facts, address)
        return judge(facts)

    def __call__(self, exchange: Exchange) -> Verdict:
        """A failure may be the first sign of an upgrade, so the upstream is asked again."""
        given, address = (exchange.stack, exchange.stack_version), exchange.upstream_url or ""
        verdict = self._judged(exchange)
        if verdict.diagnosis.cause and exchange.stack_version != given[1] and not exchange.own_reply:
            asked_at = self._versions[address].asked_at
            if self._settings.version_lookup and exchange.started_us / 1e6 - asked_at >= _AGAIN_S:
                exchange.stack, exchange.stack_version = given
                self._states[address].invalidate()
                self._files_fresh_until = 0
                return self._judged(exchange)
        return verdict
