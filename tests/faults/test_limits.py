"""Bodies and schemas that are very large, or made to be slow."""

import base64
import gzip
import json
import random
import re
from functools import reduce
from pathlib import Path

import pytest

from tests.support import wire
from tests.support.running import Serve, cli
from toolglass.verdicts import classify
from toolglass_adapters.wire.codings import MAX_DECODED, MAX_VALUES
from toolglass_adapters.wire.jsonio import MAX_DEPTH


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


def peak_mb(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def test_fifty_megabytes_of_images_are_relayed_analysed_and_kept(db, tmp_path, upstream):
    images = [base64.b64encode(random.Random(seed).randbytes(7_900_000)).decode() for seed in range(5)]
    parts = [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{one}"}} for one in images]
    body = wire.as_bytes(wire.request(wire.user([{"type": "text", "text": "Which host is this?"}, *parts])))
    assert len(body) > 50 * 2**20
    with Serve(db, tmp_path, "--upstream", upstream.url) as serve:
        row = serve.row(serve.chat(body))
    assert (row["outcome"], upstream.requests[0].body == body) == ("valid_call", True)
    assert cli("show", row["id"], "--db", db, "--body", "request").raw == body


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="it needs Linux")
def test_past_a_limit_an_exchange_is_relayed_and_marked_or_refused(sqlite_db, tmp_path, upstream):
    bomb = gzip.compress(bytes(MAX_DECODED // 4), 1) * 40
    cases = [
        (bomb, {"content-encoding": "gzip"}, "unpacks to more than"),
        (b'{"messages": [%s[]]}' % (b"[]," * MAX_VALUES), {}, "commas and opening brackets"),
        (b'{"messages": %s}' % nested(100_000).encode(), {}, "levels deep"),
    ]
    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url) as serve:
        for body, headers, why in cases:
            row = serve.row(serve.chat(body, headers=headers))
            assert (row["status"], row["outcome"], row["body_state"]) == (200, "passthrough", "exact")
            assert (why in row["reason"], upstream.requests.pop().body == body) == (True, True)
            refused = serve.chat(body, "/channel/text", headers=headers)
            assert (refused.status_code, why in refused.text, upstream.requests) == (400, True, [])
        assert max(map(peak_mb, (serve.process.pid, serve.recorder_pid))) < 1000


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("channel", ["native", "text"])
@pytest.mark.parametrize("depth", [250, 300, 980, 20_000])
def test_deep_arguments_always_reach_the_harness(proxy, upstream, depth, channel, stream):
    written = f'<tool_call>{{"name": "uptime", "arguments": {nested(depth)}}}</tool_call>'
    said = (
        wire.assistant(written)
        if channel == "text"
        else wire.assistant(None, wire.call("uptime", nested(depth)))
    )
    upstream.script = lambda peer, seen: (
        peer.stream(wire.stream(said, size=10**6)) if stream else peer.say(seen, said)
    )
    response = proxy.chat(wire.request(stream=stream), f"/channel/{channel}")
    assert response.text.count("{") > depth
    usable = "text_call" if channel == "text" else "valid_call"
    assert proxy.row(response)["outcome"] == (usable if depth < MAX_DEPTH else "passthrough")


def test_a_restored_stream_past_the_size_limit_is_passed_on_as_it_is(sqlite_db, tmp_path, upstream):
    events = wire.stream(
        wire.assistant('<tool_call>{"name": "ping", "arguments": {"host": "' + "#" * 300_000), size=1000
    )
    released = []

    def script(peer, seen):
        peer.start_stream()
        for event in events[:-2]:
            peer.chunk(event)
        released.append(peer.wait_for_hang_up())

    upstream.script, config, seen = script, "version_lookup = false\nmax_body_mb = 0.1\n", 0
    with (
        Serve(sqlite_db, tmp_path, "--upstream", upstream.url, config=config) as serve,
        serve.client.stream("POST", "/channel/text" + wire.CHAT, json=wire.request(stream=True)) as response,
    ):
        pieces = response.iter_raw()  # named, since dropping it would hang up
        while seen < 300_000:
            seen += next(pieces).count(b"#")
        assert (seen, released) == (300_000, [])


def chain(step, length, last):
    defined = {f"d{n}": step({"$ref": f"#/$defs/d{n + 1}"}) for n in range(length)}
    return {"$defs": {**defined, f"d{length}": last}, "$ref": "#/$defs/d0"}


def under(wrap):
    return lambda inner: reduce(lambda schema, _: wrap(schema), range(100), inner)


def of_a(schema):
    return {"properties": {"a": schema}}


DEEP = json.loads(nested(60))
TREE = {"anyOf": [{"type": "integer"}, {"type": "object", "additionalProperties": {"$ref": "#"}}]}
ANCHORED = {
    "$defs": {"n": {"$anchor": "node", "anyOf": [of_a({"$ref": "#node"}) | {"required": ["b"]}] * 2}},
    "$ref": "#node",
}
UNCHECKED = "unchecked"


@pytest.mark.parametrize(
    ("schema", "arguments", "expected"),
    [
        (of_a({"$ref": "http://127.0.0.1:9/schema.json"}), {"a": 1}, UNCHECKED),
        ({"$ref": "#"}, {}, UNCHECKED),
        (chain(lambda inner: {"anyOf": [inner] * 2}, 60, {"type": "string"}), {}, UNCHECKED),
        (chain(of_a, 20_000, {}), {}, UNCHECKED),
        ({"anyOf": [of_a({"$ref": "#"}) | {"required": ["b"]}] * 2}, DEEP, UNCHECKED),
        (ANCHORED, DEEP, UNCHECKED),
        (
            reduce(lambda inner, _: {"allOf": [inner], "unevaluatedProperties": False}, range(40), of_a({})),
            {"a": 1},
            UNCHECKED,
        ),
        (of_a({"pattern": "(?=a*b)a"}), {"a": "a" * 300_000}, UNCHECKED),
        (of_a({"pattern": r"^(?=a)(a+)+\1$"}), {"a": "a" * 50 + "!"}, UNCHECKED),
        (of_a({"items": {"enum": list(range(20_000))}}), {"a": ["x"] * 20_000}, UNCHECKED),
        (of_a({"pattern": "[ab]*a[ab]{20000}c"}), {"a": "ab" * 100_000}, UNCHECKED),
        ({"patternProperties": {"[ab]*a([ab]{100}){200}c": {}}}, {"ab" * 100_000: 1}, UNCHECKED),
        (chain(under(lambda inner: {"not": inner}), 200, {}), {"long": "x" * 50_000}, UNCHECKED),
        (chain(under(lambda inner: {"allOf": [inner]}), 200, {}), {"long": "x" * 50_000}, UNCHECKED),
        (of_a({"pattern": "^([0-9a-f]{4}-){4}[0-9a-f]{12}$"}), {"a": "x" * 10_000}, "invalid_arguments"),
        (of_a({"pattern": "^(a+)+$"}), {"a": "a" * 100_000 + "!"}, "invalid_arguments"),
        (of_a({"pattern": "^(?!x)"}), {"a": "x", "long": "x" * 100_000}, "invalid_arguments"),
        (
            of_a({"items": {"$ref": "#/$defs/n"}}) | {"$defs": {"n": {"type": "integer"}}},
            {"a": [1] * 50_000 + [""]},
            "invalid_arguments",
        ),
        (
            chain(lambda inner: {"properties": {"a": inner, "b": inner}}, 60, {"type": "string"}),
            DEEP,
            "invalid_arguments",
        ),
        ({"allOf": [of_a({})], "unevaluatedProperties": False}, {"b": 1}, "invalid_arguments"),
        (TREE, DEEP, "valid_call"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_schema_is_checked_quickly_or_said_to_be_unchecked(schema, arguments, expected):
    tools = [{"type": "function", "function": {"name": "t", "parameters": schema}}]
    verdict = classify(
        wire.exchange(wire.request(tools=tools), wire.assistant(None, wire.call("t", json.dumps(arguments))))
    )
    assert (UNCHECKED if "invalid_arguments" in verdict.unchecked else verdict.outcome) == expected
