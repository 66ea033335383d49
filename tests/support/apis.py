"""Asks a proxy on each of the four APIs, and stands in for a stack that speaks them all."""

import httpx
import pytest

from tests.support import protocols, wire
from tests.support.stack import Stack
from toolglass_adapters.protocols import PROTOCOLS

APIS = {protocol.name: protocol for protocol in PROTOCOLS}
WAYS = [(api, streamed) for api in APIS for streamed in (False, True)]
every_way = pytest.mark.parametrize(("api", "streamed"), WAYS)
_CLIENT = httpx.Client(trust_env=False, timeout=30, limits=httpx.Limits(max_keepalive_connections=0))


def post(proxy, api, streamed, channel=None, body=None, **fields):
    asked = (body or protocols.request(api)) | {"stream": streamed} | fields
    prefix = f"/channel/{channel}" if channel else ""
    return _CLIENT.post(proxy.url + prefix + protocols.PATHS[api], json=asked)


def got(answer, api):
    """The text and the calls of a reply."""
    assert answer.status_code == 200, answer.text
    reply = APIS[api].read_reply(answer.content)
    return reply.content, [(call.name, call.arguments) for call in reply.calls]


def is_generation(seen):
    return seen.target in protocols.PATHS.values() and b"_debug_render_only" not in seen.body


class EveryApi(Stack):
    """An Ollama whose model writes `said`. Its parser leaves that as text, and adds the calls in `parsed`."""

    def __init__(self, said="", parsed=()):
        super().__init__("ollama", model=lambda _: self.said, context=100_000)
        self.said, self.parsed = said, parsed

    def __call__(self, peer, seen):
        if is_generation(seen):
            return protocols.answer(peer, seen, self.said, self.parsed)
        if seen.target == protocols.PATHS["ollama"]:
            return peer.reply({"_debug_info": {"rendered_template": self.render(seen.json())}})
        return super().__call__(peer, seen)


def with_result(api, text):
    """A request whose history has a call to ping, with `text` as its result."""
    body = protocols.request(api, with_history=True)
    last = body.get("input", body.get("messages"))[-1]
    holder = last["content"][0] if api == "messages" else last
    holder["output" if api == "responses" else "content"] = text
    return body


def with_tool(api, name, schema):
    body, spec = protocols.request(api), {"name": name, "description": "Does it"}
    tool = {
        "responses": {"type": "function", **spec, "parameters": schema},
        "messages": {**spec, "input_schema": schema},
    }.get(api, {**wire.TOOLS[0], "function": {**spec, "parameters": schema}})
    return body | {"tools": [tool]}
