"""One exchange on its way through the relay: where it goes, in what form, and what if it cannot."""

from dataclasses import asdict, dataclass
from functools import cached_property, partial

from multidict import CIMultiDict

from toolglass.channels import Channel, Trait
from toolglass.channels.rewrite import Rewrite, rewrite_for
from toolglass.config.sections import Guard
from toolglass.relay import headers
from toolglass.relay.access import Hosts, headers_with_a_key, is_cross_site
from toolglass.relay.downstream import Downstream
from toolglass.relay.evidence import missing
from toolglass.relay.forwarding import Forwarding
from toolglass.relay.guard import enforce
from toolglass.relay.labels import take_labels
from toolglass.relay.recording import RESPONSE, SENT, Recording
from toolglass.relay.refusals import ERROR_HEADER, RefusalError, RelayError, broken_reply, no_answer
from toolglass.relay.replay_queue import ReplayQueue
from toolglass.relay.routing import Channels, Route, Router
from toolglass.relay.upstream import UpstreamPool
from toolglass.relay.witness import Witness
from toolglass.relay.witnessed_reply import AnyReply
from toolglass.relay.witnessed_request import WitnessedRequest
from toolglass_adapters.protocols import KEY_HEADERS, error_shape_for, protocol_for
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.wire.codings import UndecodableError, decode_body
from toolglass_adapters.wire.credentials import mask_headers, mask_query
from toolglass_adapters.wire.headers import header
from toolglass_adapters.wire.jsonio import as_text, dumps, load_object

_AS_IT_CAME = Rewrite()


@dataclass(frozen=True, slots=True)
class RelayContext:
    upstreams: UpstreamPool
    router: Router
    channels: Channels
    max_body: int
    hosts: Hosts
    client_keys: list[bytes]
    guard: Guard
    witness: Witness


class Transfer:
    def __init__(self, shared: RelayContext, downstream: Downstream, recording: Recording) -> None:
        self._shared, self._downstream, self._recording = shared, downstream, recording
        scope = downstream.scope
        self._method: str = scope["method"]
        self._query = headers.as_text(scope["query_string"])
        self._target = take_labels(headers.as_text(scope["raw_path"]), scope["headers"])
        self._headers = headers.for_upstream(scope["headers"])
        self._protocol = protocol_for(self._method, self._target.path)
        self._body = b""
        labels = self._target.labels
        recording.note(
            method=self._method,
            path=self._target.path,
            query=self._query and mask_query(self._query),
            request_headers=mask_headers(self._headers),
            channel=shared.channels.default,
            base_url=self._target.base_url,
        )
        self._witnessed: WitnessedRequest | None = None
        self._queue: ReplayQueue | None = None
        self._wants_witness = shared.witness.is_default
        if labels:
            recorded = labels.keys() - {"upstream", "witness"}
            recording.note(**{name.replace("-", "_"): labels[name] for name in recorded})
            if "witness" in labels:
                self._wants_witness = labels["witness"] == "on"
        if self._wants_witness and self._protocol:
            recording.retain()

    def close(self) -> None:
        """Called once the exchange's ending is recorded."""
        if self._witnessed:
            self._shared.witness.follow_up(self._witnessed, self._recording)
        if self._queue:
            self._queue.request_ended()

    async def run(self) -> None:
        shared, protocol = self._shared, self._protocol
        try:
            self._admit()
        except RefusalError as error:  # a stranger's body is not worth reading, or storing
            self._recording.note(oversize=True)
            await self._answer_with(error)
            return
        # A stack cannot start on half a JSON body, so waiting for all of it costs nothing. Uploads stream.
        whole = protocol is not None or shared.router.needs_model
        self._body = await self._downstream.read(shared.max_body if whole else 0)
        try:
            route, channel = self._choose()
            if protocol and channel.name in shared.guard.enforce:
                await enforce(shared.guard, protocol, self._body, self._headers)
            rewrite = self._rewrite(channel) if channel.rewrites or channel.restore else _AS_IT_CAME
            if protocol:
                self._queue = shared.witness.queues[route]
                self._queue.request_began()
            answer = await self._ask(route, rewrite)
        except RelayError as error:
            if isinstance(error, RefusalError):
                await self._downstream.read(shared.max_body)
            await self._answer_with(error)
            return
        try:
            forwarding = Forwarding(answer, self._downstream, self._recording, protocol)
            if protocol and rewrite.new_restorer:
                await forwarding.restored(protocol, rewrite.new_restorer, shared.max_body)
            else:
                await forwarding.untouched()
        except Exception as error:
            self._recording.finish("transport_error", broken_reply(route.address, error))
            self._downstream.break_off()  # a clean end would pass for a whole answer
        finally:
            answer.close()

    def _admit(self) -> None:
        shared, given = self._shared, self._downstream.scope["headers"]
        if why := shared.hosts.refusal(given):
            raise RefusalError("foreign_host", why, 403)
        if shared.client_keys:
            if not (used := headers_with_a_key(given, shared.client_keys)):
                raise RefusalError(
                    "bad_client_key", "it has none of the relay's client keys as its API key", 401
                )
            self._headers = [pair for pair in self._headers if pair[0] not in used]

    @cached_property
    def _model(self) -> str | None:
        try:
            return as_text((load_object(decode_body(self._body, self._headers)) or {}).get("model")) or None
        except UndecodableError:
            return None

    def _choose(self) -> tuple[Route, Channel]:
        router, channels, labels = self._shared.router, self._shared.channels, self._target.labels
        if self._target.problem:
            raise RefusalError("bad_label", self._target.problem)
        channel = channels.choose(labels.get("channel"), self._model if channels.needs_model else None)
        route = router.choose(labels.get("upstream"), self._model if router.needs_model else None)
        self._recording.note(channel=channel.name, upstream=route.name, upstream_url=route.address)
        return route, channel

    def _rewrite(self, channel: Channel) -> Rewrite:
        try:
            if self._protocol is None:
                return _AS_IT_CAME
            if self._downstream.more_body:
                raise RewriteError("its body is larger than `max_body_mb`")
            rewrite = rewrite_for(
                channel, self._protocol, decode_body(self._body, self._headers, self._shared.max_body)
            )
        except (RewriteError, UndecodableError) as error:
            raise RefusalError("cannot_rewrite", f"channel {channel.name} cannot take it: {error}") from error
        self._recording.note(traits=rewrite.traits)
        self._recording.add(SENT, rewrite.body or b"")
        return rewrite

    async def _witness(
        self, route: Route, rewrite: Rewrite, sent: CIMultiDict[str], body: bytes
    ) -> WitnessedRequest | None:
        if self._protocol is None:
            return None
        has_tools = Trait.LISTS_TOOLS in rewrite.traits
        found = await self._shared.witness.prepare(
            route, self._protocol, self._target.path, sent, body, has_tools
        )
        if isinstance(found, str):
            self._recording.note(observations=[asdict(missing(found))])
        elif found:
            self._witnessed = found
            self._recording.hold()
        return self._witnessed

    async def _ask(self, route: Route, rewrite: Rewrite) -> AnyReply:
        downstream, body, sent_headers = (
            self._downstream,
            rewrite.body or self._body,
            CIMultiDict(self._headers),
        )
        if rewrite.body:
            headers.drop_body_headers(sent_headers)
        if rewrite.new_restorer:
            sent_headers["accept-encoding"] = (
                "identity"  # a compressed stream could not be passed on as it comes
            )
        if route.key:
            if not self._shared.client_keys and is_cross_site(downstream.scope["headers"]):
                raise RefusalError("cross_site", "another site's page may not use the upstream's key", 403)
            sent_headers["authorization"] = f"Bearer {route.key}"
            for key_header in KEY_HEADERS:
                if key_header in sent_headers or (self._protocol and self._protocol.key_header == key_header):
                    sent_headers[key_header] = route.key
        elif route.authorization and header(self._headers, "authorization") is None:
            sent_headers["authorization"] = route.authorization
        self._recording.flush()
        try:
            target, rest = (
                route.target(self._target.path, self._query),
                downstream.rest() if downstream.more_body else None,
            )
            send = partial(self._shared.upstreams.ask, route, self._method, target, rest=rest)
            if (
                self._wants_witness
                and rest is None
                and (witnessed := await self._witness(route, rewrite, sent_headers, body))
            ):
                return await witnessed.ask(send, sent_headers, body, self._shared.max_body)
            return await send(sent_headers, body)
        except Exception as error:
            raise no_answer(route.address, error) from error

    async def _answer_with(self, error: RelayError) -> None:
        refused = isinstance(error, RefusalError)
        message = f"Toolglass refused the request: {error.message}" if refused else error.message
        body = dumps((self._protocol or error_shape_for(self._target.path)).error_body(error.code, message))
        own = [(b"content-type", b"application/json"), (ERROR_HEADER.encode(), error.code.encode())]
        if refused:
            own.append((b"x-should-retry", b"false"))  # OpenAI's and Anthropic's SDKs heed it
        reply_headers = headers.for_new_body(own, body)
        self._recording.note_reply(error.status, reply_headers)
        self._recording.note(own_reply=True)
        self._recording.add(RESPONSE, body)
        self._recording.finish("refused" if refused else "transport_error", message)
        await self._downstream.start_reply(error.status, reply_headers, body_is_ready=True)
        await self._downstream.end_reply(body)
