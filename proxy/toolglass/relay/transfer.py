"""One exchange on its way through the relay: where it goes, in what form, and what if it cannot."""

from toolglass.channels import Channel
from toolglass.channels.incoming import Incoming
from toolglass.relay import headers
from toolglass.relay.access import drop_foreign_keys, headers_with_a_key, is_cross_site, name_of_key, value_of
from toolglass.relay.byte_pump import pump
from toolglass.relay.context import RelayContext
from toolglass.relay.guard import enforce
from toolglass.relay.http.downstream import Downstream
from toolglass.relay.labels import take_labels
from toolglass.relay.recording import RESPONSE, Recording
from toolglass.relay.refusals import ERROR_HEADER, RefusalError, RelayError, cannot_take, no_answer
from toolglass.relay.routing import Route
from toolglass.relay.turn import TurnLoop
from toolglass.upstream.replay_queue import ReplayQueue
from toolglass_adapters.model.exchange import may_echo_a_key
from toolglass_adapters.protocols import KEY_HEADERS, error_shape_for, protocol_for
from toolglass_adapters.wire.credentials import mask_headers, mask_query, secrets_in
from toolglass_adapters.wire.jsonio import dumps

UPGRADE_REQUIRED = 426


class Transfer:
    def __init__(self, shared: RelayContext, downstream: Downstream, recording: Recording) -> None:
        self._shared, self._downstream, self._recording = shared, downstream, recording
        scope = downstream.scope
        self._method: str = scope["method"]
        self._query = headers.as_text(scope["query_string"])
        self._target = take_labels(headers.as_text(scope["raw_path"]), scope["headers"])
        self._headers = headers.for_upstream(scope["headers"])
        self._protocol = protocol_for(self._method, self._target.path)
        self._speaks, labels = self._protocol or error_shape_for(self._target.path), self._target.labels
        recording.note(
            method=self._method,
            path=self._target.path,
            query=self._query and mask_query(self._query),
            request_headers=mask_headers(self._headers),
            channel=shared.channels.default,
            base_url=self._target.base_url,
        )
        self._route: Route | None = None
        recording.may_echo = self._secrets_for
        self._turn: TurnLoop | None = None
        self._queue: ReplayQueue | None = None
        self._wants_witness = shared.witness.is_default
        if wrapped := shared.settings.wrapped:
            recording.note(wrapped=True, run=wrapped.run, session=wrapped.run, harness=wrapped.harness)
        if labels:
            recorded = labels.keys() - {"upstream", "witness"}
            recording.note(**{name.replace("-", "_"): labels[name] for name in recorded})
            if "witness" in labels:
                self._wants_witness = labels["witness"] == "on"
        if self._protocol and self._wants_witness:
            recording.note(has_witness=True)
        may_be_auto = labels.get("channel") == "auto" or shared.channels.may_be_auto
        if self._protocol and (self._wants_witness or may_be_auto):
            recording.retain()

    def _secrets_for(self, status: int, body: bytearray) -> set[str]:
        if not may_echo_a_key(status, body, is_generation=self._protocol is not None):
            return set()
        held = self._route.credentials if self._route else []
        return secrets_in([*headers.decoded(self._downstream.scope["headers"]), *held], self._query)

    def close(self) -> None:
        """Called once the exchange's ending is recorded."""
        if self._turn:
            self._turn.close()
        if self._queue:
            self._queue.request_ended()
        self._recording.may_echo = None  # a cycle would keep the bodies until the next collection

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
        body = await self._downstream.read(shared.max_body if whole else 0)
        incoming = Incoming(
            self._target.path, self._speaks, body, self._headers, self._method, self._query, shared.max_body
        )
        try:
            route, channel = self._choose(incoming)
            if self._offers_a_websocket():
                raise RelayError(UPGRADE_REQUIRED, "no_websocket", "there is no WebSocket here; use HTTP")
            if protocol and channel.name in shared.settings.guard.enforce:
                await enforce(shared.settings.guard, incoming)
            if self._method == "POST":  # whatever it is, it may need the model
                self._queue = shared.witness.queues[route]
                self._queue.request_began()
            self._route, incoming = route, self._with_its_key(incoming, route)
            is_changed, is_whole = channel.is_active, not self._downstream.more_body
            if protocol and is_whole and (is_changed or self._wants_witness):
                self._turn = TurnLoop(shared, self._downstream, route, incoming)
                await self._turn.run(channel, wants_witness=self._wants_witness)
            elif protocol and is_changed and not channel.is_auto:
                raise cannot_take(channel.name, "its body is larger than `max_body_mb`")
            else:
                await self._pass_through(route, incoming)
        except RelayError as error:
            if isinstance(error, RefusalError):
                await self._downstream.read(shared.max_body)
            await self._answer_with(error)

    async def _pass_through(self, route: Route, incoming: Incoming) -> None:
        """Nothing is parsed here, and a body of any size crosses."""
        self._recording.flush()
        try:
            rest = self._downstream.rest() if self._downstream.more_body else None
            reply = await self._shared.upstreams.send(route, incoming, rest)
        except Exception as error:
            raise no_answer(route.address, error) from error
        await pump(reply, self._downstream, self._protocol, route.address)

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
            self._recording.note(client=name_of_key(given, shared.client_keys))

    def _offers_a_websocket(self) -> bool:
        """One for a generation API. The relay cannot carry it, and only a 426 ends Codex's retries."""
        if self._method != "GET" or not protocol_for("POST", self._target.path):
            return False
        return (value_of(self._downstream.scope["headers"], b"upgrade") or b"").lower() == b"websocket"

    def _with_its_key(self, incoming: Incoming, route: Route) -> Incoming:
        if route.key and not self._shared.client_keys and is_cross_site(self._downstream.scope["headers"]):
            raise RefusalError("cross_site", "another site's page may not use the upstream's key", 403)
        if wrapped := self._shared.settings.wrapped:
            drop_foreign_keys(incoming, wrapped, route.address)
        given = {name for name, _ in incoming.headers} | {self._protocol and self._protocol.key_header}
        if route.key:
            own = {name: route.key for name in KEY_HEADERS if name in given}
            return incoming.with_headers(dict(route.credentials) | own)
        has_login = route.authorization and "authorization" not in given
        return incoming.with_headers(dict(route.credentials)) if has_login else incoming

    def _choose(self, incoming: Incoming) -> tuple[Route, Channel]:
        router, channels, labels = self._shared.router, self._shared.channels, self._target.labels
        if self._target.problem:
            raise RefusalError("bad_label", self._target.problem)
        needs_model = channels.needs_model or router.needs_model
        model = incoming.model if needs_model else None
        channel = channels.choose(labels.get("channel"), model)
        route = router.choose(labels.get("upstream"), model if router.needs_model else None)
        self._recording.note(channel=channel.name, upstream=route.name, upstream_url=route.address)
        if route.key or route.authorization:
            self._recording.note(held_credential="key" if route.key else "login")
        return route, channel

    async def _answer_with(self, error: RelayError) -> None:
        refused, recording = isinstance(error, RefusalError), self._downstream.recording
        message = f"Toolglass refused the request: {error.message}" if refused else error.message
        body = dumps(self._speaks.error_body(error.code, message))
        own = [(b"content-type", b"application/json"), (ERROR_HEADER.encode(), error.code.encode())]
        if refused:
            own.append((b"x-should-retry", b"false"))  # OpenAI's and Anthropic's SDKs heed it
        reply_headers = headers.for_new_body(own, body)
        recording.note_reply(error.status, reply_headers)
        recording.note(own_reply=True)
        recording.add(RESPONSE, body)
        if error.status == UPGRADE_REQUIRED:  # nothing failed
            recording.finish("complete")
        else:
            recording.finish("refused" if refused else "transport_error", message)
        await self._downstream.start_reply(error.status, reply_headers)
        await self._downstream.end_reply(body)
