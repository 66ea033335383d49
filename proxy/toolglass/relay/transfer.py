"""One exchange on its way through the relay."""

from dataclasses import dataclass

import aiohttp
from multidict import CIMultiDict

from toolglass.channels import CHANNELS
from toolglass.relay import headers
from toolglass.relay.harness import Harness
from toolglass.relay.labels import take_labels
from toolglass.relay.recording import RESPONSE, Recording
from toolglass.relay.refusals import RefusalError, RelayError, broken_reply, no_answer
from toolglass.relay.routing import Route, Router
from toolglass.relay.upstream import is_whole, next_chunk
from toolglass_adapters.codings import UndecodableError, decode_body
from toolglass_adapters.credentials import mask_headers, mask_query
from toolglass_adapters.exchange import header
from toolglass_adapters.jsonio import as_text, dumps, load_object
from toolglass_adapters.protocols import CHAT, protocol_for

_MARKER_OVERLAP = 32


@dataclass(frozen=True, slots=True)
class Shared:
    session: aiohttp.ClientSession
    router: Router
    channel: str
    max_body: int


class Transfer:
    def __init__(self, shared: Shared, harness: Harness, recording: Recording) -> None:
        self._shared, self._harness, self._recording = shared, harness, recording
        scope = harness.scope
        self._method: str = scope["method"]
        self._query = headers.as_text(scope["query_string"])
        self._target = take_labels(headers.as_text(scope["raw_path"]), scope["headers"])
        self._headers = headers.for_upstream(scope["headers"])
        self._protocol = protocol_for(self._method, self._target.path)
        labels = self._target.labels
        self._channel = labels.get("channel", shared.channel)
        recording.note(
            method=self._method,
            path=self._target.path,
            query=self._query and mask_query(self._query),
            request_headers=mask_headers(self._headers),
            run=labels.get("run"),
            episode=labels.get("episode"),
            case=labels.get("case"),
            channel=self._channel,
        )

    async def run(self) -> None:
        # A stack cannot start on half a JSON body, so waiting for all of it costs nothing. Uploads stream.
        whole = self._protocol is not None or self._shared.router.needs_model
        body = await self._harness.read(self._shared.max_body if whole else 0)
        try:
            route = self._route(body)
            response = await self._ask(route, body)
        except RelayError as error:
            await self._answer_with(error)
            return
        try:
            await self._forward(response)
        except Exception as error:
            self._recording.finish("transport_error", broken_reply(route.address, error))
            self._harness.break_off()  # a clean end would pass for a whole answer
        finally:
            response.close()  # keeps the connection only if the reply was read to its end

    def _model(self, body: bytes) -> str | None:
        try:
            return as_text((load_object(decode_body(body, self._headers)) or {}).get("model")) or None
        except UndecodableError:
            return None

    def _route(self, body: bytes) -> Route:
        router, label = self._shared.router, self._target.labels.get("upstream")
        if self._target.problem:
            raise RefusalError("bad_label", self._target.problem)
        if self._channel not in CHANNELS:
            known = ", ".join(CHANNELS)
            raise RefusalError(
                "unknown_channel", f"there is no channel {self._channel!r}; choose from {known}"
            )
        return router.choose(label, self._model(body) if router.needs_model and label is None else None)

    async def _ask(self, route: Route, body: bytes) -> aiohttp.ClientResponse:
        harness, sent_headers = self._harness, self._headers
        self._recording.note(upstream=route.name, upstream_url=route.address)
        self._recording.flush()
        if route.authorization and header(sent_headers, "authorization") is None:
            sent_headers = [*sent_headers, ("authorization", route.authorization)]
        try:
            return await self._shared.session.request(
                self._method,
                route.url(self._target.path, self._query),
                headers=CIMultiDict(sent_headers),
                data=harness.upload(body) if harness.more_body else body or None,
                ssl=route.tls,
                allow_redirects=False,
            )
        except Exception as error:
            raise no_answer(route.address, error) from error

    def _note_reply(self, status: int, reply_headers: headers.RawHeaders) -> None:
        self._recording.note(status=status, response_headers=mask_headers(headers.decoded(reply_headers)))

    async def _answer_with(self, error: RelayError) -> None:
        refused = isinstance(error, RefusalError)
        if refused:
            await self._harness.read(self._shared.max_body)
        message = f"Toolglass refused the request: {error.message}" if refused else error.message
        body = dumps((self._protocol or CHAT).error_body(error.code, message))
        reply_headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        self._note_reply(error.status, reply_headers)
        self._recording.note(own_reply=True)
        self._recording.add(RESPONSE, body)
        self._recording.finish("refused" if refused else "transport_error", message)
        await self._harness.start_reply(error.status, reply_headers, body_is_ready=True)
        await self._harness.end_reply(body)

    async def _forward(self, response: aiohttp.ClientResponse) -> None:
        """The record is always written before the piece that completes the reply is passed on."""
        recording, content, send = self._recording, response.content, self._harness.send
        reply_headers = headers.for_harness(response.status, response.raw_headers)
        self._note_reply(response.status, reply_headers)
        if is_whole(content):
            recording.finish("complete")
        ready = content.is_eof() and content.exception() is None
        await self._harness.start_reply(response.status, reply_headers, body_is_ready=ready)
        chunk = await next_chunk(response)
        recording.note(first_byte_ms=recording.elapsed_ms())
        markers = self._protocol.end_markers if self._protocol else ()
        remaining, tail = response.content_length or -1, b""
        while True:
            recording.add(RESPONSE, chunk)
            remaining -= len(chunk)
            if not chunk or not remaining or is_whole(content):
                break
            tail = tail[-_MARKER_OVERLAP:] + chunk
            for marker in markers:
                if marker in tail:
                    recording.flush()
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
            chunk = await next_chunk(response)
        recording.finish("complete")
        await self._harness.end_reply(chunk)
