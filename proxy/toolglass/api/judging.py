"""`classify`: the verdict on one exchange, with no server and no database."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from toolglass import verdicts
from toolglass.config.plugins import load_plugins
from toolglass.errors import Option, ToolglassError
from toolglass.util import clock, parsing
from toolglass.verdicts import Verdict
from toolglass_adapters import stacks
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.protocols import CHAT, PROTOCOLS, Protocol
from toolglass_adapters.protocols.framing import SSE
from toolglass_adapters.wire.jsonio import JsonObject, dumps, load_object

_BY_NAME = {protocol.name: protocol for protocol in PROTOCOLS}


def _as_data(given: object, option: str) -> Any:
    """JSON data from a dict or from an SDK's object, which may be nested in one."""

    def dumped(value: Any) -> Any:
        if not hasattr(value, "model_dump"):
            hint = "; give a stream as `list(stream)`" if isinstance(value, Iterator) else ""
            raise ToolglassError(Option(option), f" holds a {type(value).__name__}, which is not JSON{hint}")
        return value.model_dump(mode="json", exclude_unset=True)

    return json.loads(json.dumps(given, default=dumped))


def _as_bytes(given: object, option: str) -> bytes:
    if isinstance(given, bytes):
        return given
    return given.encode(errors="surrogatepass") if isinstance(given, str) else dumps(_as_data(given, option))


def _as_stream(chunks: Sequence[object]) -> bytes:
    """A stream's bytes, from its pieces as they came or from the objects that an SDK read out of it."""
    if all(isinstance(chunk, bytes) for chunk in chunks):
        return b"".join(_as_bytes(chunk, "response") for chunk in chunks)
    events = _as_data(chunks, "response")
    if not all(isinstance(event, dict) for event in events):
        raise ToolglassError(Option("response"), ": a stream is a list of objects, or of bytes")
    if any("done" in event for event in events):  # Ollama's own API
        return b"".join(dumps(event) + b"\n" for event in events)
    return b"".join(SSE.write(event) for event in events)


def _is_a_reply(body: bytes) -> bool:
    replies = (protocol.read_reply(body) for protocol in PROTOCOLS)
    return any(reply.is_api or reply.error is not None for reply in replies)


def _protocol_of(request: JsonObject, response: bytes) -> Protocol:
    """The API whose shape the reply has. For an error, the request has to tell."""
    for protocol in PROTOCOLS:
        if protocol.read_reply(response).is_api:
            return protocol
    return next((protocol for protocol in PROTOCOLS if protocol.read_request(request).messages), CHAT)


def classify(
    request: object,
    response: object,
    *,
    status: int = 200,
    protocol: str | None = None,
    headers: Mapping[str, str] | None = None,
    stack: str | None = None,
    stack_version: str | None = None,
) -> Verdict:
    """Judges a request and its reply. Each is a dict, an SDK's object, or the body as text or bytes.

    A streamed reply is its whole body, or a list of its chunks. `protocol` is `chat`, `responses`, `messages`
    or `ollama`, and is by default told from the bodies. The reply's `headers` help to recognise the stack.
    """
    load_plugins()
    asked = _as_bytes(request, "request")
    answered = _as_stream(response) if isinstance(response, list | tuple) else _as_bytes(response, "response")
    if (parsed := load_object(asked)) is None and status < 400:
        raise ToolglassError(Option("request"), " is not a JSON object")
    if status < 400 and not isinstance(response, str | bytes | list | tuple) and not _is_a_reply(answered):
        raise ToolglassError(
            Option("response"), " is no whole reply of any API; give all that the client returned"
        )
    parsing.check_range(status, 100, 999, "status")
    if protocol is not None:
        parsing.check_choice(protocol, _BY_NAME, "protocol")
    if stack is not None:
        parsing.check_choice(stack, stacks.BY_NAME, "stack")
    # A client has undone any compression already.
    described = [
        (name.lower(), value) for name, value in (headers or {}).items() if name.lower() != "content-encoding"
    ]
    exchange = Exchange(
        "",
        clock.now_us(),
        path=(_BY_NAME[protocol] if protocol else _protocol_of(parsed or {}, answered)).path_suffix,
        request_body=asked,
        status=status,
        response_headers=described,
        response_body=answered,
        ending="complete",
        stack=stack,
        stack_version=stack_version,
    )
    return verdicts.classify(exchange)
