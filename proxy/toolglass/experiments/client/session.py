"""Sends requests of Toolglass's own through a private relay, and gives back what a harness would get."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import astuple, replace
from itertools import groupby
from operator import attrgetter
from typing import TypeAlias
from urllib.parse import quote

import httpx

from toolglass.config.settings import Settings
from toolglass.errors import ToolglassError
from toolglass.experiments.client.local_relay import LocalRelay, local_relay
from toolglass.experiments.client.targets import Target
from toolglass.relay.refusals import ERROR_HEADER, NO_ANSWER_CODES
from toolglass.store.db.database import Database
from toolglass.upstream.session import StackSession
from toolglass.util.clock import now_us
from toolglass.util.text import one_line
from toolglass.verdicts import Verdict, classify
from toolglass.verdicts.outcomes import is_answer
from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.model.exchange import Exchange, mask_echoes, may_echo_a_key
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.protocols import protocol_for
from toolglass_adapters.protocols.decoding import error_in
from toolglass_adapters.stacks.revealing import ModelFiles
from toolglass_adapters.wire.credentials import secrets_in
from toolglass_adapters.wire.headers import Headers, header
from toolglass_adapters.wire.jsonio import load_object

Labels: TypeAlias = Mapping[str, str | None]

CHAT_PATH = "/v1/chat/completions"
KEY_VARIABLES = ("TOOLGLASS_API_KEY", "OPENAI_API_KEY")

_IN_A_URL = "/?%&=:@!$'()*+,;"
_PAUSES_S = (0.3, 1.5)
_FILES_S = 5


class UpstreamError(ToolglassError):
    """No request to this target can be expected to do better: it is down, or lacks the key or the model."""


def api_key() -> str:
    key = next(filter(None, map(os.environ.get, KEY_VARIABLES)), "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ToolglassError(
            f"the key in {' or '.join(KEY_VARIABLES)} has characters that no header can hold"
        )
    return key


def answered(verdict: Verdict) -> bool:
    """Whether asking again would be pointless. A channel that refuses a request will refuse it again."""
    return verdict.outcome == Outcome.PROXY_REFUSED or is_answer(verdict.outcome, verdict.facts.status)


def lasting_failure(verdict: Verdict) -> str | None:
    """Why no other request to this target can be expected to do better, if that is so."""
    facts, known = verdict.facts, verdict.facts.known_error
    if facts.status == 401:
        return f"the upstream wants another API key; set {KEY_VARIABLES[0]}"
    if facts.exchange.own_reply:
        return facts.exchange.error if facts.exchange.ending == "transport_error" else None
    if known and known.signature.name == "unknown_model":
        return f"the upstream has no model {facts.request.model!r}. {known.signature.fix}".rstrip(".")
    if facts.status == 404 and not known:
        return f"the upstream answers 404 at {facts.exchange.path}: {one_line(facts.error or '', 200)}"
    return None


def _note_own_reply(exchange: Exchange) -> None:
    """Marks a reply that the relay wrote itself."""
    if code := header(exchange.response_headers, ERROR_HEADER):
        exchange.own_reply, exchange.error = True, error_in(load_object(exchange.response_body) or {})
        exchange.ending = "transport_error" if code in NO_ANSWER_CODES else "refused"


class Session:
    def __init__(self, settings: Settings, local: LocalRelay, key: str) -> None:
        self.settings, self.stored, self.key = settings, local.stored, key
        self._client, self._witness = local.client, local.relay.witness
        self._upstreams = local.relay.upstreams
        self._evidence: dict[str, list[Observation]] = {}
        self.last_attempt: Exchange | None = None
        """Of the latest probe, as the relay recorded it, if the witness saw it."""
        local.relay.witness.on_evidence = self._note_evidence

    async def stack_at(self, upstream: str) -> StackSession:
        """For questions to an upstream's own endpoints, once it has said which stack it is."""
        stack = self._upstreams.own_session(upstream, self.key)
        await stack.look_up()
        return stack

    async def model_files(self, targets: Iterable[Target]) -> dict[Target, ModelFiles]:
        """What stands behind each one's model now, unless the settings forbid asking."""
        found: dict[Target, ModelFiles] = {}
        for upstream, alike in groupby(sorted(set(targets), key=astuple), attrgetter("upstream")):
            if self.settings.version_lookup:
                stack = await self.stack_at(upstream)
                found |= {one: await stack.model_files(one.model, _FILES_S) for one in alike}
        return found

    def _note_evidence(self, exchange: Exchange) -> None:
        if exchange.probe:
            self._evidence[exchange.id] = exchange.observations
            if self.last_attempt is None or exchange.id >= self.last_attempt.id:
                self.last_attempt = exchange

    def _headers(self, target: Target, path: str, labels: Labels) -> dict[str, str]:
        named = {"upstream": target.upstream, "channel": target.channel, **labels}
        headers = {f"x-toolglass-{name}": value for name, value in named.items() if value}
        if self.key:
            headers["authorization"] = f"Bearer {self.key}"
            if (protocol := protocol_for("POST", path)) and protocol.key_header:
                headers[protocol.key_header] = self.key
        return headers | {"content-type": "application/json"}

    async def ask(
        self,
        target: Target,
        body: bytes,
        labels: Labels,
        path: str = CHAT_PATH,
        headers: Headers | None = None,
    ) -> Verdict:
        """Sends one request, and judges the reply.

        The verdict is on what came back, after any channel. The stored one is on what the stack sent.
        """
        if self._witness.pending > self.settings.max_replays // 2:
            await self._witness.settled()  # replays run only while nothing is sent, and would be dropped
        exchange = Exchange(
            "", now_us(), path=path.partition("?")[0], request_body=body, ending="transport_error"
        )
        sent = [*(headers or []), *self._headers(target, exchange.path, labels).items()]
        received = bytearray()
        try:
            encoded = [(name.encode(), value.encode()) for name, value in sent]
            # Set apart from the base URL, so that no recorded path can name another host.
            url = self._client.base_url.copy_with(
                raw_path=quote("/" + path.lstrip("/"), safe=_IN_A_URL).encode()
            )
            async with self._client.stream("POST", url, content=body, headers=encoded) as response:
                exchange.id, exchange.status = (
                    response.headers.get("x-toolglass-id", ""),
                    response.status_code,
                )
                exchange.response_headers = response.headers.multi_items()
                async for chunk in response.aiter_raw():
                    received += chunk
            exchange.ending = "complete"
        except httpx.HTTPError:  # the relay has recorded how
            exchange.error = "the reply broke off"
        exchange.response_body = bytes(received)
        if may_echo_a_key(exchange.status, received, is_generation=True):
            held = [("authorization", one.key) for one in self.settings.named_upstreams().values() if one.key]
            mask_echoes(exchange, secrets_in([*sent, *held]))
        _note_own_reply(exchange)
        return classify(exchange)

    async def ask_with_retries(
        self,
        target: Target,
        body: bytes,
        labels: Labels,
        path: str = CHAT_PATH,
        headers: Headers | None = None,
    ) -> Verdict:
        """Asks a busy stack again, twice. Each attempt is recorded."""
        for pause in (*_PAUSES_S, None):
            verdict = await self.ask(target, body, labels, path, headers)
            if pause is None or answered(verdict) or lasting_failure(verdict):
                break
            await asyncio.sleep(pause)
        return verdict

    async def probe(
        self,
        target: Target,
        body: bytes,
        by: str,
        path: str = CHAT_PATH,
        headers: Headers | None = None,
        *,
        witness: bool = True,
    ) -> Verdict:
        """Sends a request that counts in no rate, and judges it with the witness's evidence.

        Raises unless the stack gave an answer, since nothing can be concluded from any other reply.
        """
        self.last_attempt, labels = None, {"probe": by, "witness": "on" if witness else "off"}
        verdict = await self.ask_with_retries(target, body, labels, path, headers)
        if why := lasting_failure(verdict):
            raise UpstreamError(why)
        if not answered(verdict):
            raise UpstreamError(f"the upstream gave no answer in three tries. {verdict.diagnosis.reason}")
        await self._witness.settled()
        exchange = verdict.facts.exchange
        if target.channel == "native" and (observations := self._evidence.pop(exchange.id, None)):
            return classify(replace(exchange, observations=observations))
        return verdict


@asynccontextmanager
async def open_session(settings: Settings, database: Database) -> AsyncIterator[Session]:
    """A session on a private relay. On leaving, all that was sent has been stored."""
    key = api_key()
    async with local_relay(settings, database) as relay:
        yield Session(settings, relay, key)
