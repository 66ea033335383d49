"""What a request becomes on a stack's chat API, and what is refused rather than lost."""

import json

import pytest

from tests.support import protocols, wire
from tests.support.apis import APIS, got, post
from tests.support.auto import attempts, auto
from tests.support.running import sql
from toolglass.analysis.detail.curl import curl_command
from toolglass.channels.converting import Destination, as_chat
from toolglass.channels.incoming import Incoming
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.stacks import stack_at
from toolglass_adapters.stacks.revealing import ModelInfo

OLLAMA, VLLM = Destination(stack_at("ollama", "0.33.0")), Destination(stack_at("vllm", "0.36.0"))
PICTURE = "data:image/png;base64,AAAA"
NATIVE = [("c", "ping", {"host": "db1"})]


def converted(api, to, headers=(), **fields):
    incoming = Incoming.of(APIS[api], protocols.request(api) | fields).with_headers(dict(headers))
    return as_chat(incoming, to)


@pytest.mark.parametrize(
    ("api", "fields", "options"),
    [
        (
            "messages",
            {"max_tokens": 9, "top_k": 5, "stop_sequences": ["x"]},
            {"top_k": 5, "stop": ["x"], "num_predict": 9},
        ),
        ("responses", {"top_k": 5}, {"temperature": 1}),
        ("responses", {"temperature": 0, "top_p": 0.5}, {"temperature": 0, "top_p": 0.5}),
    ],
)
def test_it_samples_as_the_harnesss_own_api_would(api, fields, options):
    assert converted(api, OLLAMA, **fields).parsed["options"] == options


def test_chat_completions_leaves_its_api_only_for_a_context_size():
    assert converted("chat", OLLAMA).path == wire.CHAT
    sent = converted("chat", Destination(OLLAMA.stack, context=8192))
    assert (sent.path, sent.parsed["options"]) == (
        "/api/chat",
        {"temperature": 1, "top_p": 1, "num_ctx": 8192},
    )


@pytest.mark.parametrize(("can_think", "think"), [(True, "high"), (False, None)])
def test_an_effort_goes_only_to_a_model_that_can_think(can_think, think):
    to = Destination(OLLAMA.stack, ModelInfo(can_think=can_think))
    fields = {"thinking": {"type": "adaptive"}, "output_config": {"effort": "xhigh"}}
    assert converted("messages", to, **fields).parsed.get("think") == think


@pytest.mark.parametrize(
    ("api", "key", "part"),
    [
        ("responses", "input", {"type": "input_image", "image_url": PICTURE}),
        (
            "messages",
            "messages",
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
        ),
    ],
)
def test_an_image_is_carried_over(api, key, part):
    fields = {key: [{"role": "user", "content": [{"type": "text", "text": "See."}, part]}]}
    assert converted(api, OLLAMA, **fields).parsed["messages"][-1]["images"] == ["AAAA"]
    assert converted(api, VLLM, **fields).parsed["messages"][-1]["content"] == [
        {"type": "text", "text": "See."},
        {"type": "image_url", "image_url": {"url": PICTURE}},
    ]


def test_a_reply_format_and_the_key_are_carried_over():
    schema = {"type": "object"}
    fields = {"output_config": {"format": {"type": "json_schema", "schema": schema}}}
    sent = converted("messages", VLLM, {"x-api-key": "made-up"}, **fields)
    assert sent.parsed["response_format"]["json_schema"]["schema"] == schema
    assert dict(sent.headers)["authorization"] == "Bearer made-up"
    assert converted("messages", OLLAMA, **fields).parsed["format"] == schema


def test_strictness_and_an_effort_are_carried_over():
    tools = [tool | {"strict": True} for tool in protocols.request("responses")["tools"]]
    assert converted("responses", VLLM, tools=tools).parsed["tools"][0]["function"]["strict"] is True
    assert (
        converted("chat", Destination(OLLAMA.stack, context=8192), reasoning={"effort": "none"}).parsed[
            "think"
        ]
        is False
    )


def test_claude_codes_changing_first_block_stays_out_of_the_prompt():
    system = [{"type": "text", "text": text} for text in ("x-anthropic-billing-header: cch=1;", "Be brief.")]
    assert converted("messages", VLLM, system=system).parsed["messages"][0]["content"] == "Be brief."


@pytest.mark.parametrize(
    ("fields", "stores", "why"),
    [
        ({"previous_response_id": "resp_1"}, False, "relies on a response"),
        (
            {"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "f"}]}]},
            False,
            "has a file",
        ),
        ({}, True, "is to store its reply"),
        ({"store": True}, None, "is to store its reply"),
    ],
)
def test_what_the_chat_api_cannot_do_is_refused(fields, stores, why):
    with pytest.raises(RewriteError, match=why):
        converted("responses", Destination(VLLM.stack, ModelInfo(stores_responses=stores)), **fields)


def only_chat(peer, seen):
    return (
        protocols.answer(peer, seen, "On it.", NATIVE)
        if seen.target == wire.CHAT
        else peer.reply(b"Not Found", 404)
    )


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("api", ["responses", "messages"])
def test_a_server_with_only_chat_completions_serves_every_api(upstream, api, streamed):
    with auto(upstream, only_chat) as proxy:
        for channel in ("chat", "auto"):
            assert got(post(proxy, api, streamed, channel), api) == ("On it.", [("ping", {"host": "db1"})])
        curl = curl_command(proxy.show("last").exchange)
    assert [via for via, *_ in attempts()] == [None, "native", "chat"]
    assert wire.CHAT in curl


@pytest.mark.parametrize("api", ["responses", "messages"])
def test_an_error_keeps_its_status_and_a_broken_stream_does_not_pass_for_whole(upstream, api):
    def failing(peer, seen):
        if seen.target != wire.CHAT or not seen.json().get("stream"):
            return peer.reply(wire.error("Too many"), 429)
        return peer.stream(protocols.reply("chat", ["On", " it."], streamed=True)[:2])

    with auto(upstream, failing) as proxy:
        refused, broken = (post(proxy, api, streamed, "chat") for streamed in (False, True))
    assert (refused.status_code, refused.json()["error"]["message"]) == (429, "Too many")
    assert APIS[api].read_reply(broken.content).error == "the server's chat API gave no complete reply"
    assert [row["outcome"] for row in sql("t.db", "SELECT outcome FROM v_exchanges ORDER BY id")] == [
        "rejected",
        "server_error",
    ]


def test_arguments_that_do_not_parse_are_never_made_an_empty_object(upstream):
    broken = wire.assistant(None, wire.call(arguments='{"host": "db'))
    with auto(upstream, lambda peer, seen: peer.reply(wire.completion(broken))) as proxy:
        answer = post(proxy, "messages", False, "chat")
    assert got(answer, "messages") == ('\nping {"host": "db', [])
    assert json.loads(answer.content)["stop_reason"] == "end_turn"
