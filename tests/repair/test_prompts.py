"""Repairs of a prompt lose nothing, and a larger context is asked for only within its limits."""

import json

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import protocols, wire
from tests.support.apis import EveryApi, got, is_generation, post, with_result
from tests.support.auto import DELIVERED, attempts, auto
from tests.support.running import sql
from toolglass.channels.prompt_repairs import PromptRepairs, with_repairs
from toolglass.repair.prompts import is_better, next_repairs
from toolglass.verdicts.prompt_losses import losses
from toolglass_adapters.protocols import CHAT
from toolglass_adapters.wire.json_schema import inlined, respelled

LEAVES = st.sampled_from(
    [{"type": "string"}, {"type": "integer", "minimum": 1}, {"const": "a"}, {"$ref": "#/$defs/one"}]
)
SCHEMAS = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        inner.map(
            lambda one: {"type": "object", "properties": {"const": one}, "additionalProperties": False}
        ),
        inner.map(lambda one: {"type": "array", "items": one}),
        inner.map(lambda one: {"allOf": [one], "description": "It"}),
        inner.map(lambda one: {"$ref": "#/$defs/one", "type": "object", "properties": {"b": one}}),
    ),
    max_leaves=4,
)
VALUES = st.recursive(
    st.sampled_from(["a", "b", 0, 2]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["const", "b"]), inner),
    max_leaves=4,
)


@given(SCHEMAS, SCHEMAS, VALUES)
def test_a_schema_that_is_written_out_takes_the_same_values(own, shared, value):
    one = {"type": "object", "properties": {"const": shared}}
    schema = {"type": "object", "properties": {"x": own}, "$defs": {"one": one}}
    before = json.dumps(schema)
    verdicts = {jsonschema_rs.is_valid(form, {"x": value}) for form in (schema, respelled(inlined(schema)))}
    assert (len(verdicts), json.dumps(schema)) == (1, before)


def test_references_that_multiply_are_left_as_they_are():
    levels = {
        str(n): {"properties": {key: {"$ref": f"#/$defs/{n + 1}"} for key in "abcd"}} for n in range(14)
    }
    schema = {"properties": {"x": {"$ref": "#/$defs/0"}}, "$defs": levels | {"14": {}}}
    assert inlined(schema) == schema


CREW = wire.tool("book", "Book a berth", crew={"$ref": "#/$defs/Crew"})
CREW["function"]["parameters"]["$defs"] = {
    "Crew": {
        "type": "object",
        "properties": {"age": {"type": "integer", "description": "In years", "minimum": 1}},
    }
}


def as_signatures(body):
    """A template that follows no reference, and gives nested parameters only their names."""
    [function] = [tool["function"] for tool in body["tools"]]
    inner = function["parameters"]["properties"]["crew"].get("properties", {})
    said = " ".join(message["content"] for message in body["messages"] if message["role"] != "system")
    return f"// {function['description']}\nbook(crew: {{{'?: any, '.join([*inner, ''])}}}) {said}"


def test_repairs_go_on_until_the_template_shows_everything():
    body = wire.request(
        {"role": "developer", "content": "Be brief."},
        {"role": "system", "content": "Be kind."},
        wire.user("Go."),
        tools=[CREW],
    )
    request, repairs, tried = CHAT.read_request(body), PromptRepairs(), []
    lost = losses(request, as_signatures(body))
    assert (lost.keywords, lost.messages) == ({"book": ["$ref"]}, [(2, "system")])
    while more := next((one for one in next_repairs(lost, repairs) if one not in tried), None):
        tried.append(more)
        if is_better(after := losses(request, as_signatures(with_repairs(body, more))), lost):
            repairs, lost = more, after
    assert lost.parts == []
    description = with_repairs(body, repairs)["tools"][0]["function"]["description"]
    assert description == "Book a berth\nParameters:\n- crew.age: In years\n- crew.age: minimum 1"


def test_a_repair_that_costs_the_reasoning_is_not_better():
    turn = wire.assistant("Next is Oban.", wire.call()) | {"reasoning_content": "The tide turns."}
    request = CHAT.read_request(wire.request(wire.user("Go."), turn, wire.result(), tools=[]))
    before, after = (
        losses(request, f"Go. {kept} ping db1 up") for kept in ("The tide turns.", "Next is Oban.")
    )
    assert not is_better(after, before)


class Sized(EveryApi):
    """It has a token for four bytes, a context of 1,024 by default, and memory for one of `most`."""

    def __init__(self, largest=131072, most=2**20):
        super().__init__("", [("c", "ping", {"host": "db1"})])
        self.context, self.largest, self.most = 1024, largest, most

    def __call__(self, peer, seen):
        body = seen.json() if seen.body else {}
        size = body.get("options", {}).get("num_ctx", 1024)
        if seen.target == "/api/show":
            return peer.reply({"model_info": {"general.architecture": "x", "x.context_length": self.largest}})
        if size > self.most:
            return peer.reply(
                {"error": "model requires more system memory (9.1 GiB) than is available (7.2 GiB)"}, 500
            )
        if body.get("truncate") is not False:
            return super().__call__(peer, seen)
        if len(seen.body) // 4 > size:
            return peer.reply({"error": "the input length exceeds the context length"}, 400)
        return peer.reply({"done": True, "prompt_eval_count": len(seen.body) // 4})


def sizes(upstream):
    turns = (seen.json() for seen in upstream.requests if is_generation(seen))
    return [body.get("options", {}).get("num_ctx") for body in turns if "truncate" not in body]


@pytest.mark.parametrize(
    ("stack", "settings", "size"),
    [
        (Sized(), {}, 8192),
        (Sized(largest=2048), {}, 2048),
        (Sized(), {"max_context": 4096}, 4096),
        (Sized(), {"max_context": 0}, None),
        (Sized(), {"max_context": 512}, None),
        (Sized(most=1024), {}, None),
    ],
    ids=[
        "one that fits",
        "the model's limit",
        "the setting",
        "turned off",
        "never smaller",
        "short of memory",
    ],
)
def test_the_context_that_auto_asks_for(upstream, stack, settings, size):
    with auto(upstream, stack, **settings) as proxy:
        assert (
            got(post(proxy, "chat", True, body=with_result("chat", "word " * 2400)), "chat")[1] == DELIVERED
        )
    assert sizes(upstream) == [size]


def test_a_larger_context_is_kept_so_that_the_model_is_not_loaded_again(upstream):
    with auto(upstream, Sized()) as proxy:
        post(proxy, "messages", False)
        post(proxy, "messages", False, body=with_result("messages", "word " * 2400))
        post(proxy, "messages", False)
        post(proxy, "chat", False, tools=None)
    assert sizes(upstream) == [None, 8192, 8192, 8192]


def test_a_context_that_the_harness_chose_is_left_alone(upstream):
    with auto(upstream, Sized()) as proxy:
        post(proxy, "ollama", False, body=with_result("ollama", "word " * 2400), options={"num_ctx": 2048})
    assert (sizes(upstream), attempts()[0][0]) == ([2048], "native")


@pytest.mark.parametrize("streamed", [False, True])
def test_what_fails_on_chat_goes_as_the_harness_sent_it(upstream, streamed):
    stack = Sized()

    def script(peer, seen):
        is_converted = (
            is_generation(seen) and seen.target == protocols.PATHS["ollama"] and b"truncate" not in seen.body
        )
        return peer.reply({"error": "invalid think value"}, 400) if is_converted else stack(peer, seen)

    with auto(upstream, script) as proxy:
        assert (
            got(
                post(proxy, "responses", streamed, body=with_result("responses", "word " * 2400)), "responses"
            )[1]
            == DELIVERED
        )
    assert [via for via, *_ in attempts()] == ["chat", "native"]


def test_a_size_that_did_not_load_is_not_tried_on_every_turn(upstream):
    with auto(upstream, Sized(most=1024)) as proxy:
        for _ in range(6):
            post(proxy, "chat", False, body=with_result("chat", "word " * 2400))
    asked = [seen.json().get("options", {}).get("num_ctx") for seen in upstream.requests if seen.body]
    assert list(filter(None, asked)) == [8192, 4096, 2048]


def test_a_short_request_keeps_its_web_search_and_avoids_nothing_after_a_long_one(upstream):
    search = [{"type": "web_search_20250305", "name": "web_search"}]
    with auto(upstream, Sized()) as proxy:
        post(proxy, "messages", False, body=with_result("messages", "word " * 2400))
        post(proxy, "messages", False, tools=search)
        post(proxy, "messages", False)
    rows = sql("t.db", "SELECT via, avoids FROM v_exchanges ORDER BY started_at")
    assert [tuple(row.values()) for row in rows] == [
        ("chat", "prompt_truncated"),
        ("native", None),
        ("chat", None),
    ]
