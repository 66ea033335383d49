"""Asks an upstream which stack and version it is, when its replies do not say. This makes no exchange."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from toolglass.config.settings import Upstream
from toolglass.util.clock import now_us
from toolglass.verdicts import Verdict, classify
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.protocols import CHAT
from toolglass_adapters.stacks import BY_NAME
from toolglass_adapters.stacks.identifying import Identity, identify
from toolglass_adapters.wire.jsonio import load_object

_FRESH_S = 300
_RETRY_S = 5
_TIMEOUT_S = 1.5
_MAX_ANSWER = 2**20


@dataclass(slots=True)
class _Known:
    stack: str | None = None
    version: str | None = None
    fresh_until: float = 0

    @property
    def runs(self) -> str | None:
        return BY_NAME[self.stack].runs if self.stack in BY_NAME else None


def look_up(upstream: Upstream, signed: str | None = None, key: str = "") -> tuple[str | None, str | None]:
    """The stack and version that the upstream's endpoints give. `signed` is the stack that a reply shows."""
    import httpx  # most recorders never get here

    headers = {"authorization": f"Bearer {upstream.key or key}"} if upstream.key or key else {}
    inquiry = identify(signed)
    with httpx.Client(verify=upstream.tls(), headers=headers, timeout=_TIMEOUT_S, trust_env=False) as client:
        try:
            path = next(inquiry)
            while True:
                with client.stream("GET", upstream.url + path) as answer:
                    body = next(answer.iter_bytes(_MAX_ANSWER), b"") if answer.is_success else b""
                path = inquiry.send(load_object(body) or {})
        except httpx.HTTPError:
            return signed, None
        except StopIteration as ended:
            found: Identity | None = ended.value
    return (found.name, found.version) if found and found.is_sure else (signed, None)


class VersionedJudge:
    """Classifies, filling in the stack and version from what is known of the exchange's upstream."""

    def __init__(self, upstreams: Mapping[str, Upstream], may_ask: bool) -> None:
        self._upstreams = {upstream.address: upstream for upstream in upstreams.values()}
        self._may_ask = may_ask
        self._known = {address: _Known() for address in self._upstreams}

    def _identity(self, verdict: Verdict, address: str) -> _Known:
        facts, now = verdict.facts, time.monotonic()
        stack, known = facts.stack_name, self._known[address]
        if facts.exchange.own_reply and known.stack:
            known.fresh_until = 0  # an upstream that was down may come back as another version
        elif facts.stack_version:
            known = _Known(stack, facts.stack_version, now + _FRESH_S)
        elif now > known.fresh_until or stack not in (None, known.stack, known.runs):
            found = (
                look_up(self._upstreams[address], stack) if self._may_ask else (stack or known.stack, None)
            )
            known = _Known(*found, now + (_RETRY_S if facts.exchange.own_reply else _FRESH_S))
        self._known[address] = known
        return known

    def __call__(self, exchange: Exchange) -> Verdict:
        verdict = classify(exchange)
        facts, address = verdict.facts, exchange.upstream_url or ""
        # What the upstream says now is no evidence about a backlog.
        age_s = (now_us() - exchange.started_us) / 1e6 - (exchange.duration_ms or 0) / 1e3
        if facts.protocol is None or address not in self._upstreams or age_s > _FRESH_S:
            return verdict
        if facts.stack_name is None and facts.protocol is CHAT and facts.reply.finish:
            return verdict  # every known stack signs these, so this is another
        known = self._identity(verdict, address)
        if facts.stack_version or known.stack is None:
            return verdict
        exchange.stack, exchange.stack_version = known.stack, known.version
        if facts.stack is None or facts.stack.versions or facts.stack_name != known.stack:
            return classify(exchange)  # fixes depend on the stack, and may on its version
        facts.stack_version = known.version
        return verdict
