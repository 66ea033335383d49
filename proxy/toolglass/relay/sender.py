"""Sends the harness's request upstream by one channel. `auto` uses it for each of its attempts."""

from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property, partial
from typing import NamedTuple

from multidict import CIMultiDict

from toolglass.channels import Channel, Trait
from toolglass.channels.raw import ChatRequest
from toolglass.channels.rewrite import Rewrite, parsed_request, rewrite_for
from toolglass.relay import headers
from toolglass.relay.access import is_cross_site
from toolglass.relay.context import RelayContext
from toolglass.relay.downstream import Downstream
from toolglass.relay.error_reply import ErrorReply
from toolglass.relay.evidence import missing
from toolglass.relay.forwarding import AnyReply, Forwarding
from toolglass.relay.overflow import check_fit
from toolglass.relay.raw_reply import RawReply
from toolglass.relay.recording import SENT, Recording
from toolglass.relay.refusals import RefusalError, broken_reply, cannot_take, no_answer
from toolglass.relay.routing import Route
from toolglass.relay.stack_client import StackClient, StackError
from toolglass.relay.upstream_profile import UpstreamProfile
from toolglass.relay.witness import pairing_of
from toolglass.relay.witnessed_request import WitnessedRequest
from toolglass_adapters.protocols import KEY_HEADERS, Protocol
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.stacks.base import Stack
from toolglass_adapters.wire.codings import UndecodableError, decode_body
from toolglass_adapters.wire.headers import Headers

_AS_IT_CAME = Rewrite()
_IDENTIFY_S = 6


class Incoming(NamedTuple):
    """The harness's request, without Toolglass's labels."""

    method: str
    path: str
    query: str
    headers: Headers
    body: bytes
    protocol: Protocol | None


class Sender:
    def __init__(
        self, shared: RelayContext, downstream: Downstream, route: Route, incoming: Incoming
    ) -> None:
        self._shared, self._downstream, self.route, self.incoming = shared, downstream, route, incoming
        self.witnessed: dict[Recording, WitnessedRequest] = {}

    @cached_property
    def plain_body(self) -> bytes:
        return decode_body(self.incoming.body, self.incoming.headers, self._shared.max_body)

    def rewrite(self, channel: Channel) -> Rewrite:
        """Raises RefusalError if the channel cannot carry the request."""
        if self.incoming.protocol is None or not (channel.rewrites or channel.restore):
            return _AS_IT_CAME
        try:
            if self._downstream.more_body:
                raise RewriteError("its body is larger than `max_body_mb`")
            return rewrite_for(channel, self.incoming.protocol, self.plain_body)
        except (RewriteError, UndecodableError) as error:
            raise cannot_take(channel.name, error) from error

    def _headers(self) -> CIMultiDict[str]:
        route, protocol, sent = self.route, self.incoming.protocol, CIMultiDict(self.incoming.headers)
        if route.key:
            if not self._shared.client_keys and is_cross_site(self._downstream.scope["headers"]):
                raise RefusalError("cross_site", "another site's page may not use the upstream's key", 403)
            sent["authorization"] = f"Bearer {route.key}"
            for key_header in KEY_HEADERS:
                if key_header in sent or (protocol and protocol.key_header == key_header):
                    sent[key_header] = route.key
        elif route.authorization and "authorization" not in sent:
            sent["authorization"] = route.authorization
        return sent

    @cached_property
    def client(self) -> StackClient:
        """For the relay's own questions, with this request's key."""
        return self._shared.witness.client_for(self.route, self._headers())

    @property
    def profile(self) -> UpstreamProfile:
        return self._shared.witness.profiles[self.route]

    async def stack(self) -> Stack | None:
        return await self.profile.identified(self.client, _IDENTIFY_S)

    async def _raw(self, chat: ChatRequest, recording: Recording, on_answer: Callable[[], None]) -> RawReply:
        protocol, stack = self.incoming.protocol, await self.stack()
        if not (protocol and stack and stack.generate):
            if not self.profile.has_answered:
                raise ConnectionError
            raise RewriteError("the upstream is no Ollama, llama.cpp, vLLM or SGLang")
        recording.note(stack=stack.name, stack_version=self.profile.version)
        asked = parsed_request(self.plain_body)
        pairing = pairing_of(protocol.read_request(asked))
        reply = RawReply(self.client, stack, protocol, asked, recording)
        try:
            await reply.begin(chat, keeps_prompt=pairing not in self.profile.rendered, on_answer=on_answer)
        except BaseException:
            reply.close()
            raise
        self.profile.rendered.add(pairing)
        return reply

    async def _overflow(self, rewritten: bytes) -> ErrorReply | None:
        """The stack's error for a rewritten request that it would otherwise cut in silence."""
        protocol, stack = self.incoming.protocol, self.profile.stack
        if protocol and stack:
            try:
                await check_fit(
                    self.client, stack, protocol.read_request(parsed_request(rewritten)), len(rewritten)
                )
            except StackError as error:
                self._downstream.recording.note(stack=stack.name, stack_version=self.profile.version)
                return ErrorReply(protocol, error)
        return None

    async def _witness(
        self, rewrite: Rewrite, recording: Recording, sent: CIMultiDict[str], body: bytes
    ) -> WitnessedRequest | None:
        protocol, has_tools = self.incoming.protocol, Trait.LISTS_TOOLS in rewrite.traits
        if protocol is None:
            return None
        found = await self._shared.witness.prepare(
            self.route, protocol, self.incoming.path, sent, body, has_tools
        )
        if isinstance(found, str):
            recording.note(observations=[asdict(missing(found))])
        elif found:
            self.witnessed[recording] = found
            recording.hold()
        return self.witnessed.get(recording)

    async def send(
        self,
        rewrite: Rewrite,
        *,
        witness: bool,
        is_auto: bool = False,
        on_answer: Callable[[], None] = lambda: None,
    ) -> AnyReply:
        """Returns with the head of the reply, or raises RelayError.

        A whole reply on `raw` is put together first, so `on_answer` says when its completion has begun.
        """
        downstream, incoming, route = self._downstream, self.incoming, self.route
        recording, body, sent = downstream.recording, rewrite.body or incoming.body, self._headers()
        if rewrite is not _AS_IT_CAME:
            recording.note(traits=rewrite.traits)
            recording.add(SENT, rewrite.body or b"")
        if rewrite.body:
            headers.drop_body_headers(sent)
        if rewrite.new_restorer:
            sent["accept-encoding"] = "identity"  # a compressed stream could not be passed on as it comes
        recording.flush()
        try:
            if rewrite.to_render:
                return await self._raw(rewrite.to_render, recording, on_answer)
            if is_auto and rewrite.body and (overflow := await self._overflow(rewrite.body)):
                return overflow
            target = route.target(incoming.path, incoming.query)
            rest = downstream.rest() if downstream.more_body else None
            send = partial(self._shared.upstreams.ask, route, incoming.method, target, rest=rest)
            if (
                witness
                and rest is None
                and (witnessed := await self._witness(rewrite, recording, sent, body))
            ):
                witnessed.observations = [] if is_auto else None
                return await witnessed.ask(send, sent, body, self._shared.max_body)
            return await send(sent, body)
        except RewriteError as error:
            raise cannot_take("raw", error) from error
        except Exception as error:
            raise no_answer(route.address, error) from error

    async def relay(self, channel: Channel, *, witness: bool) -> None:
        """Sends the request once, and passes the reply on. A RelayError means that none has begun."""
        rewrite, protocol, recording = (
            self.rewrite(channel),
            self.incoming.protocol,
            self._downstream.recording,
        )
        answer = await self.send(rewrite, witness=witness)
        try:
            forwarding = Forwarding(answer, self._downstream, recording, protocol)
            if protocol and rewrite.new_restorer:
                await forwarding.restored(protocol, rewrite.new_restorer, self._shared.max_body)
            else:
                await forwarding.untouched()
        except Exception as error:
            recording.finish("transport_error", broken_reply(self.route.address, error))
            self._downstream.break_off()  # a clean end would pass for a whole answer
        finally:
            answer.close()
