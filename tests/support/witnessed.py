"""The least of a stack that the witness can work with, and a harness's way to ask it."""

import httpx

from tests.support import wire
from tests.support.stack import tagged, tokens

SAID = tagged("ping", host="db1")
CALL = wire.assistant(None, wire.call())
OLLAMA = {"/api/version": {"version": "0.24.0"}, "/api/tags": {"models": [{"name": "m", "digest": "a1"}]}}
LLAMACPP = {"/props": {"build_info": "b1-abcdef0", "default_generation_settings": {}}}


def with_tokens(message, said):
    """A whole reply, with the model's tokens as log-probabilities."""
    reply = wire.completion(message, usage=(300, len(tokens(said))))
    reply["choices"][0]["logprobs"] = {"content": [{"token": one} for one in tokens(said)]}
    return reply


def stack(pages, chat):
    """A script that says which stack it is, and leaves each generation to `chat(peer, seen)`."""

    def script(peer, seen):
        if seen.target in pages:
            return peer.reply(pages[seen.target])
        if seen.target == wire.CHAT and b"_debug_render_only" not in seen.body:
            return chat(peer, seen)
        return peer.reply(b"no such page", 404)

    return script


def ollama(chat):
    return stack(OLLAMA, chat)


def llamacpp(chat):
    return stack(LLAMACPP, chat)


def generations(upstream):
    chats = [seen.json() for seen in upstream.requests if seen.target == wire.CHAT]
    return [body for body in chats if "_debug_render_only" not in body]


def ask(proxy, prefix="", timeout=20, **fields):
    return httpx.post(
        proxy.url + prefix + wire.CHAT, json=wire.request(**fields), timeout=timeout, trust_env=False
    )


def stored(proxy, reply):
    return proxy.show(reply.headers["x-toolglass-id"])
