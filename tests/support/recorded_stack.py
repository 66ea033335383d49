"""Stands in for a real stack, with the answers that it gave to the witness."""

import json

from tests.support import wire

FOLDER = wire.DATA / "witness"


def _unseeded(body):
    """A request without the seed, which is drawn afresh, and without asking for a count."""
    if not isinstance(body, dict):
        return body
    return {key: _unseeded(value) for key, value in body.items() if key not in ("seed", "stream_options")}


class RecordedStack:
    def __init__(self, name):
        records = [json.loads(line) for line in (FOLDER / f"{name}.jsonl").read_bytes().splitlines()]
        self.cases = {record["id"]: record for record in records if "id" in record}
        self._answers = [record for record in records if "path" in record]

    def __call__(self, peer, seen):
        headers = {name: value for name, value in seen.headers if name.startswith("x-sgl")}
        asked = seen.target, headers, _unseeded(seen.json()) if seen.body else None
        for answer in self._answers:
            if (answer["path"], answer["headers"], answer["request"]) == asked:
                body, typed = answer["reply"].encode(), [("Content-Type", answer["type"])]
                if answer["type"].startswith("text/event-stream"):
                    return peer.stream(wire.pieces(body, 97), headers=typed)
                return peer.reply(body, answer["status"], typed)
        return peer.reply(b"no such page", 404)
