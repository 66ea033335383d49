"""Plays bundled recordings of real stacks through the real relay."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from toolglass.config.settings import Settings, Upstream
from toolglass.experiments.client.local_relay import local_relay
from toolglass.relay.http.downstream import AsgiMessage, AsgiReceive, AsgiSend
from toolglass.relay.http.server import listen, serving, url_of
from toolglass.store.db.database import Database
from toolglass_adapters import stacks
from toolglass_adapters.formats.captures import read_capture
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.wire.jsonio import JsonObject, dumps, loads, merged

RUN = "demo"
_SECOND_SIGNS: JsonObject = {"/api/tags": {"models": []}, "/props": {"default_generation_settings": {}}}
"""What Ollama and llama.cpp are known by, beside their versions."""


def recordings() -> list[Exchange]:
    lines = Path(__file__).with_name("demo.jsonl").read_bytes().splitlines()
    return [read_capture(loads(line), "", 0) for line in lines]


class _Playback:
    """Stands in for one stack: it answers each request as that stack once did."""

    def __init__(self, recorded: list[Exchange]) -> None:
        self._replies = {dumps(loads(exchange.request_body)): exchange for exchange in recorded}
        endpoint = stacks.BY_NAME[recorded[0].stack or ""].version_endpoints[0]
        pages = merged(_SECOND_SIGNS, {endpoint.path: {endpoint.key: recorded[0].stack_version}})
        self._pages = {path: dumps(page) for path, page in pages.items()}

    async def __call__(self, scope: AsgiMessage, receive: AsgiReceive, send: AsgiSend) -> None:
        request, more = b"", True
        while more:
            message = await receive()
            request, more = request + message.get("body", b""), message.get("more_body", False)
        headers: list[tuple[bytes, bytes]] = []
        if request and (recorded := self._replies.get(dumps(loads(request)))):
            status, body = recorded.status, recorded.response_body
            headers = [(name.encode(), value.encode()) for name, value in recorded.response_headers]
        else:
            body = self._pages.get(scope["path"], b"")
            status = 200 if body else 404
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})


@asynccontextmanager
async def _played_stacks(recorded: list[Exchange]) -> AsyncIterator[dict[str, Upstream]]:
    async with AsyncExitStack() as servers:
        upstreams = {}
        for name in sorted({exchange.stack or "" for exchange in recorded}):
            listener = servers.enter_context(listen("127.0.0.1", 0))
            upstreams[name] = Upstream(url=url_of(listener))
            playback = _Playback([exchange for exchange in recorded if exchange.stack == name])
            await servers.enter_async_context(serving(playback, listener))
        yield upstreams


async def play(recorded: list[Exchange], db: str, database: Database) -> None:
    async with _played_stacks(recorded) as upstreams:
        # Built without the user's settings, so that nothing can reach a real upstream.
        settings = Settings.model_construct(db=db, upstreams=upstreams)
        async with local_relay(settings, database) as relay:
            for exchange in recorded:
                body = loads(exchange.request_body)
                # What was recorded with the witness's addition gets that from the witness again.
                witness = {"x-toolglass-witness": "on" if body.pop("logprobs", None) else "off"}
                path = f"/upstream/{exchange.stack}/run/{RUN}{exchange.path}"
                await relay.client.post(path, json=body, headers=witness)
