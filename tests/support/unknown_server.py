"""A server that Toolglass knows nothing of, with a fault that depends on the request."""

import json

import httpx

from tests.support import protocols, wire
from tests.support.running import record
from toolglass_adapters.protocols import protocol_for

CALLED = [("c1", "ping", {"host": "db1"})]


def server(fault):
    """`fault(path, body)` gives an error's text, "" for an empty reply, or None where all is well."""

    def script(peer, seen):
        if (protocol := protocol_for(seen.method, seen.target)) is None:
            return peer.reply(b"no such page", 404)
        body = seen.json()
        if found := fault(seen.target, body):
            return peer.reply(wire.error(found), 400)
        streamed = bool(body.get("stream"))
        reply = protocols.reply(protocol.name, [], CALLED if found is None else [], streamed=streamed)
        if isinstance(reply, dict) and "choices" in reply:
            reply["usage"] = {"prompt_tokens": len(seen.body) // 3, "completion_tokens": 2}
        return peer.stream(reply) if streamed else peer.reply(reply)

    return script


def recorded(upstream, db, script, request, path=wire.CHAT, **fields):
    """Sends one request as a harness would, and stores it."""
    upstream.script = script
    reply = httpx.post(upstream.url + path, content=json.dumps(request), trust_env=False)
    exchange = wire.exchange(
        request, reply.content, reply.status_code, path=path, upstream_url=upstream.url, **fields
    )
    record(db, [exchange])
    upstream.requests.clear()
    return exchange


def generations(upstream):
    return [seen for seen in upstream.requests if protocol_for(seen.method, seen.target)]
