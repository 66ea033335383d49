"""Stands in for a real stack, with the answers that it gave to the witness."""

import json
import re

from tests.support import wire

FOLDER = wire.DATA / "witness"


def _unseeded(body):
    """A request without the seed, which is drawn afresh, and without what older recordings lack."""
    if not isinstance(body, dict):
        return body
    return {
        key: _unseeded(value) for key, value in body.items() if key not in ("seed", "stream_options", "think")
    }


def _with_the_seed(reply, seed):
    """llama.cpp's slots say which seed they sampled with."""
    return re.sub(r'"seed":\d+', f'"seed":{seed}', reply) if seed else reply


def settled(proxy, reply):
    """The stored exchange, once the witness has asked all that it wants to."""
    proxy.wait_for_the_witness()
    return proxy.show(reply.headers["x-toolglass-id"])


class RecordedStack:
    def __init__(self, name, folder=FOLDER):
        records = [json.loads(line) for line in (folder / f"{name}.jsonl").read_bytes().splitlines()]
        self.cases = {record["id"]: record for record in records if "id" in record}
        self._answers = [record for record in records if "path" in record]
        self._seed = None

    def __call__(self, peer, seen):
        headers = {name: value for name, value in seen.headers if name.startswith("x-sgl")}
        asked = seen.target, headers, _unseeded(seen.json()) if seen.body else None
        self._seed = next(iter(re.findall(r'"seed":(\d+)', seen.body.decode())), self._seed)
        for answer in self._answers:
            if (answer["path"], answer["headers"], answer["request"]) == asked:
                body, typed = (
                    _with_the_seed(answer["reply"], self._seed).encode(),
                    [("Content-Type", answer["type"])],
                )
                if answer["type"].startswith("text/event-stream"):
                    return peer.stream(wire.pieces(body, 97), headers=typed)
                return peer.reply(body, answer["status"], typed)
        return peer.reply(b"no such page", 404)
