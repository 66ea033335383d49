"""A key that Toolglass holds or relays is not recorded, wherever it turns up."""

import gzip
import json
from pathlib import Path

import httpx
import pytest

from tests.support import wire
from tests.support.auto import attempts, auto, with_chat
from tests.support.running import Serve, cli
from tests.support.stack import Stack
from tests.support.suites import write_lines
from toolglass_adapters.wire.credentials import mask_headers

KEY = "k3y/of-the+stack"


def everything_in(db):
    files = b"".join(
        path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.suffix != ".toml"
    )
    return cli("export", "--db", db).out + cli("report", "--db", db).out + files.decode("latin-1")


@pytest.mark.parametrize(("is_held", "compress"), [(True, False), (False, True)])
def test_a_key_in_a_refusal_reaches_the_harness_and_no_record(
    upstream, sqlite_db, tmp_path, is_held, compress
):
    def refuse(peer, seen):
        body = wire.as_bytes(wire.error(f"Incorrect API key: {seen.values('authorization')[0]}"))
        headers = [("Content-Encoding", "gzip")] * compress + [("X-Why", f"bad {KEY}")]
        peer.reply(gzip.compress(body) if compress else body.replace(b"/", b"\\/"), 401, headers)

    upstream.script, config = refuse, "version_lookup = false\n" + f'upstream_key = "{KEY}"' * is_held
    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url, config=config) as serve:
        reply = serve.chat(headers={} if is_held else {"authorization": f"Bearer {KEY}"})
        assert KEY in reply.json()["error"]["message"]
        row = serve.row(reply)
        assert serve.stop() == 0
    assert (row["error"], row["body_state"]) == ("Incorrect API key: Bearer [masked]", "redacted")
    assert "of-the" not in everything_in(sqlite_db)


def test_an_imported_echo_is_masked_and_a_placeholder_is_no_key(sqlite_db):
    def refusal(key, message):
        headers = {"Authorization": f"Bearer {key}"}
        line = {"path": wire.CHAT, "request": wire.request(), "status": 400, "request_headers": headers}
        return line | {"response_body": json.dumps(wire.error(message))}

    lines = [
        refusal(KEY, f"{KEY} is wrong"),
        refusal("ollama", "registry.ollama.ai/m does not support tools"),
    ]
    cli("import", write_lines(Path("in.jsonl"), lines), "--db", sqlite_db)
    exported = cli("export", "--db", sqlite_db).out
    assert ("[masked] is wrong" in exported, "registry.ollama.ai" in exported) == (True, True)


@pytest.mark.parametrize(
    ("name", "value", "left"),
    [
        ("referer", "http://h/p?page=2&api_key=abc", "http://h/p?page=2&api_key=*"),
        ("referer", "http://jo:pw@h/#access_token=abc", "http://*@h/#access_token=*"),
        ("x-forwarded-uri", "/v1?key=abc&next=%2Fa%3Ftoken%3Dabc", "/v1?key=*&next=*"),
        ("x-original-url", f"/t/sk-{'a' * 20}/v1", "/t/*/v1"),
        ("sec-websocket-protocol", "realtime, openai-insecure-api-key.abc", "*"),
        ("user-agent", "agent/1 (+http://h/about?x=1; jo@example.org)", None),
    ],
)
def test_a_key_inside_another_header_is_masked(name, value, left):
    assert mask_headers([(name, value)]) == [(name, (left or value).replace("*", "[masked]"))]


def test_an_error_inside_a_stream_is_masked_and_what_a_model_writes_is_not(proxy, upstream):
    for event, left in (
        (wire.error(f"Bad key {KEY}"), "[masked]"),
        (wire.completion(wire.assistant(KEY)), KEY),
    ):
        upstream.script = lambda peer, _seen, event=event: peer.stream(
            [b"data: %s\n\n" % wire.as_bytes(event)]
        )
        row = proxy.row(proxy.chat(wire.request(stream=True), headers={"authorization": f"Bearer {KEY}"}))
        assert left in (row["error"] or row["content"])


def test_a_key_in_an_earlier_attempts_error_is_in_no_record_of_the_last(upstream):
    def failing(peer, _seen):
        error = wire.error(f"error parsing tool call, with the key {KEY}")
        return peer.stream([wire.event({"content": "Hello there "}), b"data: %s\n\n" % wire.as_bytes(error)])

    with auto(upstream, with_chat(Stack("llama.cpp", model=lambda _: "No."), failing)) as proxy:
        asked, key = wire.request(stream=True), {"authorization": f"Bearer {KEY}"}
        assert KEY in httpx.post(proxy.url + wire.CHAT, json=asked, headers=key, trust_env=False).text
    assert [via for via, *_ in attempts()] == ["native", "raw"]
    assert KEY not in cli("export", "--db", "t.db").out
