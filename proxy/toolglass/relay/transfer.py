"""One exchange on its way through the relay: where it goes, in what form, and what if it cannot."""

from functools import cached_property

from toolglass.channels import Channel
from toolglass.relay import headers
from toolglass.relay.access import headers_with_a_key, name_of_key, value_of
from toolglass.relay.auto import Auto
from toolglass.relay.context import RelayContext
from toolglass.relay.downstream import Downstream
from toolglass.relay.foreign_keys import without_foreign_keys
from toolglass.relay.guard import enforce
from toolglass.relay.labels import take_labels
from toolglass.relay.recording import RESPONSE, Recording
from toolglass.relay.refusals import ERROR_HEADER, RefusalError, RelayError
from toolglass.relay.replay_queue import ReplayQueue
from toolglass.relay.routing import Route
from toolglass.relay.sender import Incoming, Sender
from toolglass_adapters.model.exchange import may_echo_a_key
from toolglass_adapters.protocols import error_shape_for, protocol_for
from toolglass_adapters.wire.codings import UndecodableError, decode_body
from toolglass_adapters.wire.credentials import mask_headers, mask_query, secrets_in
from toolglass_adapters.wire.jsonio import as_text, dumps, load_object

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
        self._sender: Sender | None = None
        recording.may_echo = self._secrets_for
        self._auto: Auto | None = None
        self._queue: ReplayQueue | None = None
        self._wants_witness = shared.witness.is_default
        if wrapped := shared.wrapped:
            recording.note(wrapped=True, run=wrapped.run, session=wrapped.run, harness=wrapped.harness)
        if labels:
            recorded = labels.keys() - {"upstream", "witness"}
            recording.note(**{name.replace("-", "_"): labels[name] for name in recorded})
            if "witness" in labels:
                self._wants_witness = labels["witness"] == "on"
        may_be_auto = labels.get("channel") == "auto" or shared.channels.may_be_auto
        if self._protocol and (self._wants_witness or may_be_auto):
            recording.retain()

    def _secrets_for(self, status: int, body: bytearray) -> set[str]:
        if not may_echo_a_key(status, body, is_generation=self._protocol is not None):
            return set()
        held = self._sender.route.credentials if self._sender else []
        return secrets_in([*headers.decoded(self._downstream.scope["headers"]), *held], self._query)

    def close(self) -> None:
        """Called once the exchange's ending is recorded."""
        if self._sender and self._protocol:
            self._shared.witness.look_for_a_sign(self._sender.route, self._protocol, self._recording)
        if self._auto:
            self._auto.close()
        for recording, witnessed in self._sender.witnessed.items() if self._sender else ():
            self._shared.witness.follow_up(witnessed, recording)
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
        self._body = await self._downstream.read(shared.max_body if whole else 0)
        try:
            route, channel = self._choose()
            if self._offers_a_websocket():
                raise RelayError(UPGRADE_REQUIRED, "no_websocket", "there is no WebSocket here; use HTTP")
            if protocol and channel.name in shared.guard.enforce:
                await enforce(shared.guard, protocol, self._body, self._headers)
            if self._method == "POST":  # whatever it is, it may need the model
                self._queue = shared.witness.queues[route]
                self._queue.request_began()
            sent, query = self._headers, self._query
            if shared.wrapped:
                sent, query = without_foreign_keys(shared.wrapped, route.address, sent, query)
            incoming = Incoming(self._method, self._target.path, query, sent, self._body, protocol)
            self._sender = Sender(shared, self._downstream, route, incoming)
            if channel.is_auto and protocol:
                self._auto = Auto(shared, self._downstream, self._sender, protocol)
                await self._auto.run(witness=self._wants_witness)
            else:
                await self._sender.relay(channel, witness=self._wants_witness)
        except RelayError as error:
            if isinstance(error, RefusalError):
                await self._downstream.read(shared.max_body)
            await self._answer_with(error)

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
        if route.key or route.authorization:
            self._recording.note(held_credential="key" if route.key else "login")
        return route, channel

    async def _answer_with(self, error: RelayError) -> None:
        refused, recording = isinstance(error, RefusalError), self._downstream.recording
        message = f"Toolglass refused the request: {error.message}" if refused else error.message
        body = dumps((self._protocol or error_shape_for(self._target.path)).error_body(error.code, message))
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
        await self._downstream.start_reply(error.status, reply_headers, body_is_ready=True)
        await self._downstream.end_reply(body)
