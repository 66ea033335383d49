"""`doctor`, `generate` and `run` with a file of the user's tools."""

import json
import re
from pathlib import Path
from random import Random

import pytest

from tests.support import wire
from tests.support.models import calling, knowing, serving
from tests.support.running import cli, record, report
from tests.support.stack import Stack, sensible, tagged
from toolglass.experiments.own_tools.values import drawn_arguments, fits
from toolglass.recorder.files import load_suite, load_tools


def schema(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


TEXT = {"type": "string"}
BOOK = schema(
    "ship",
    "nights",
    ship=TEXT | {"description": "Its name"},
    nights={"type": "integer", "maximum": 9},
    power={"type": "boolean", "default": False},
)
TOOLS = {
    "book_berth": ("Book a berth. It is paid for at once.", BOOK),
    "find_invoice": ("Find an invoice", schema("invoice_id", invoice_id={"type": "integer"})),
    "list_ships": ("List the ships in port", schema()),
}


def as_mcp(tools=TOOLS):
    return [{"name": name, "description": text, "inputSchema": own} for name, (text, own) in tools.items()]


def tools_file(content):
    (path := Path("tools.json")).write_text(json.dumps(content, indent=2))
    return path


def functions(key="parameters", **more):
    return [{"name": name, "description": text, key: own, **more} for name, (text, own) in TOOLS.items()]


CHAT = [{"type": "function", "function": one} for one in functions()]


@pytest.mark.parametrize(
    "content",
    [
        CHAT,
        {"model": "m", "tools": CHAT},
        functions(),
        [*functions(type="function"), {"type": "web_search"}],
        [{"type": "namespace", "name": "port", "tools": functions(type="function")}],
        [*functions("input_schema"), {"type": "web_search_20250305", "name": "web_search"}],
        as_mcp(),
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": as_mcp()}},
    ],
)
def test_every_shape_of_a_list_of_tools_reads_alike(content):
    assert load_tools(tools_file(content)) == CHAT


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"mcpServers": {}}, "it lists MCP servers, and not tools"),
        ([{"description": "Nameless"}], "not a tool that has a name"),
        ([{"name": "a", "inputSchema": "{}"}], "inputSchema of 'a' is not a JSON object"),
        ([], "holds no tool"),
        (as_mcp() * 2, "two tools are called 'book_berth'"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(content, message):
    ran = cli("generate", "--tools", tools_file(content))
    assert (ran.status, message in ran.err) == (2, True), ran.err


def copying(prompt):
    asked = re.search(r"Call (\w+) with exactly these arguments: (.*)", prompt)
    return tagged(asked[1], **json.loads(asked[2])) if asked else sensible(prompt)


class Picky(Stack):
    """Refuses a pattern with a look-ahead, as llama.cpp's grammar does."""

    def _chat(self, peer, body):
        if "(?=" in json.dumps(body.get("tools")):
            return peer.reply(wire.error("JSON schema conversion failed:\nUnsupported pattern syntax"), 400)
        return super()._chat(peer, body)


def doctor(upstream, stack, tools=TOOLS):
    upstream.script, options = (
        stack,
        ("--upstream", upstream.url, "--model", "m", "--tools", tools_file(as_mcp(tools))),
    )
    ran = cli("doctor", *options, "--format", "json")
    found = json.loads(ran.out)
    keys = ("code", "tool", "keyword", "parameter", "auto_repairs")
    faults = [tuple(map(one.get, keys)) for one in found["findings"] if one["check"] == "tools"]
    return ran.status, found["setups"][0], faults, options


def test_sound_tools_get_a_whole_account(upstream):
    status, setup, faults, _ = doctor(upstream, Stack("ollama", model=copying, context=2000))
    book = setup["tools"][0]
    assert (status, faults, book["accepted"], book["lost"], book["is_estimate"]) == (0, [], True, [], False)
    assert {"keyword": "maximum", "parameter": "nights"} in book["shown"]
    assert book["values"] == {"string": "passed", "integer": "passed", "boolean": "passed"}
    assert book["tokens"] > setup["tools"][2]["tokens"] > 0
    assert (setup["tool_list"]["fits"], setup["tool_list"]["is_estimate"]) == (True, False)


@pytest.mark.parametrize(("flavour", "is_repaired"), [("ollama", True), (None, False)])
def test_a_stripped_keyword_is_named_with_or_without_a_rendered_prompt(upstream, flavour, is_repaired):
    status, setup, faults, _ = doctor(upstream, Stack(flavour, "strips", model=copying, context=2000))
    assert (status, faults) == (0, [("schema_stripped", "book_berth", "maximum", "nights", is_repaired)])
    assert setup["channel"] == ("auto" if is_repaired else "native")


def test_a_changed_value_is_named(upstream):
    status, setup, faults, options = doctor(upstream, Stack("ollama", "rounds", model=copying, context=2000))
    assert (status, faults) == (1, [("call_altered", "find_invoice", "type", "invoice_id", True)])
    assert setup["tools"][1]["values"] == {"integer": "failed"}
    for layout in ("table", "md", "csv"):
        said = " ".join(cli("doctor", *options, "--format", layout).out.split())
        assert "wrote 9007199254740993 for invoice_id, and the harness got 9007199254740992" in said


def test_a_refused_tool_is_narrowed_to_its_keyword(upstream):
    locker = schema(
        "code", name=TEXT | {"pattern": "^a"}, code=TEXT | {"pattern": "^(?=.*7)", "minLength": 2}
    )
    stack = Picky(model=copying, context=2000)
    status, setup, faults, _ = doctor(upstream, stack, TOOLS | {"open_locker": ("Open a locker", locker)})
    assert (status, faults) == (1, [("rejected", "open_locker", "pattern", "code", True)])
    assert [one["accepted"] for one in setup["tools"]] == [True, True, True, False]


def test_an_invalid_schema_is_the_harnesss_even_where_the_stack_takes_it(upstream):
    broken = schema(knots={"type": 7}, crew={"$ref": "#/$defs/nowhere"}, note=TEXT)
    _, setup, faults, _ = doctor(upstream, Stack(model=copying, context=2000), {"sail": ("Set sail", broken)})
    assert [one[:4] for one in faults] == [
        ("invalid_schema", "sail", "type", "knots"),
        ("invalid_schema", "sail", "$ref", "crew"),
    ]
    assert {one["blame"] for one in setup["tools"][0]["faults"]} == {"harness"}


def test_a_list_that_does_not_fit(upstream):
    many = {f"tool_{n}": ("Do one thing", BOOK) for n in range(5)}
    status, setup, faults, _ = doctor(upstream, Stack(model=copying), many)
    assert (status, setup["tool_list"]["fits"], faults) == (
        1,
        False,
        [("prompt_truncated", None, None, None, False)],
    )


def test_doctor_takes_the_tools_model_and_upstream_of_a_recorded_request(upstream):
    upstream.script = Stack(model=copying, context=2000)
    record("toolglass.db", [wire.exchange(wire.request(tools=CHAT), upstream_url=upstream.url)])
    [setup] = cli("doctor", "--from", "last", "--format", "json").json()["setups"]
    assert (setup["model"], [one["name"] for one in setup["tools"]]) == ("m", list(TOOLS))


NODE = {
    "type": "object",
    "properties": {"next": {"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]}},
    "required": ["next"],
}


@pytest.mark.parametrize(
    "part",
    [
        TEXT | {"pattern": "^[A-Z]{2}-\\d{3}(?<unit>kg|t)$"},
        TEXT | {"minLength": 30, "maxLength": 31},
        TEXT | {"format": "date-time"},
        {"type": "integer", "minimum": 1000, "multipleOf": 7},
        {"type": "integer", "exclusiveMaximum": -5},
        {"type": "number", "exclusiveMinimum": 0, "maximum": 0.01},
        {"type": ["null", "number"], "minimum": 0, "maximum": 1},
        {"type": "array", "items": {"enum": ["a", "b", "c"]}, "minItems": 3, "uniqueItems": True},
        {"type": "array", "prefixItems": [TEXT, {"type": "integer"}], "items": False},
        {"type": "object", "additionalProperties": {"type": "boolean"}, "minProperties": 1},
        {"oneOf": [schema("a", a={"const": 1}), schema("b", b=TEXT)]},
        {"allOf": [schema("a", a=TEXT), schema("b", b={"type": "integer"})]},
        {"$ref": "#/$defs/node"},
        True,
    ],
    ids=json.dumps,
)
def test_drawn_values_fit_their_schema(part):
    whole = schema("value", value=part) | {"$defs": {"node": NODE}}
    for seed in range(20):
        arguments = drawn_arguments(whole, Random(seed), 0.5, is_hard=bool(seed % 2))
        assert fits(whole, arguments)
        assert list(arguments) == ["value"]


def generated(*options, tools=TOOLS):
    ran = cli("generate", "--tools", tools_file(as_mcp(tools)), "-o", "suite.jsonl", *options)
    assert ran.status == 0, ran.err
    return load_suite(Path("suite.jsonl"), None, pytest.fail), " ".join(ran.err.split())


def test_a_generated_suite_wants_each_call_and_can_be_passed(upstream):
    impossible = {
        "square_circle": ("Cannot be called", schema("n", n={"type": "integer", "minimum": 2, "maximum": 1}))
    }
    cases, said = generated(tools=TOOLS | impossible)
    assert "square_circle has no cases" in said
    assert {call.name for case in cases for call in case.gold.calls} == set(TOOLS)
    assert {case.tags["category"] for case in cases} == {"call", "missing", "no_call"}
    for case in (one for one in cases if one.tags["category"] == "missing"):
        assert (case.gold.calls, f"{case.tags['missing']} is" in case.messages[-1]["content"]) == ([], False)
    assert [one.messages for one in generated(tools=TOOLS | impossible)[0]] == [one.messages for one in cases]
    upstream.script = serving({"m": knowing(cases)})  # which also sends each default
    assert cli("run", "suite.jsonl", "--upstream", upstream.url, "--model", "m").status == 0
    assert report("toolglass.db")["groups"][0]["bta"]["mean"] == 1


def test_run_gives_the_tools_to_cases_that_have_none_and_needs_no_suite(upstream):
    upstream.script = serving({"m": lambda _: calling("list_ships")})
    case = {"id": "c", "messages": [wire.user("Who is in?")], "gold": {"calls": [{"name": "list_ships"}]}}
    Path("mine.jsonl").write_text(json.dumps(case))
    options = (
        "--tools",
        tools_file(as_mcp()),
        "--upstream",
        upstream.url,
        "--model",
        "m",
        "--format",
        "json",
    )
    assert cli("run", "mine.jsonl", *options).json()["groups"][0]["tcr"]["mean"] == 1
    assert cli("run", *options).json()["groups"][0]["cases"] == 18


def test_a_rewording_is_marked_and_kept_only_with_its_values(upstream):
    def reworder(request):
        wish = request["messages"][0]["content"].partition("\n\n")[2]
        return wire.assistant("Kindly: " + (re.sub(r"\d+", "some", wish) if "invoice_id" in wish else wish))

    upstream.script = serving({"m": reworder})
    cases, said = generated("--model", "m", "--upstream", upstream.url)
    reworded = [case for case in cases if case.messages[-1]["content"].startswith("Kindly")]
    assert reworded == [case for case in cases if case.tags["wording"] == "model-written"]
    assert {case.gold.names[0] for case in reworded} == {"book_berth", "list_ships"}
    assert f"m reworded {len(reworded)} of" in said


def test_accepted_traffic_becomes_a_suite(db):
    def turn(text, reply):
        return wire.exchange(wire.request(wire.user(text)), reply, run="good")

    turns = [
        *(turn("Is db1 up?", calling("ping", host="db1")) for _ in range(2)),
        turn("Hello", wire.assistant("Hello!")),
        turn("Is db2 up?", calling("pong")),
        *(turn("Is it up?", calling("ping", host=host)) for host in ("db1", "db2")),
    ]
    record(db, turns)
    ran = cli("generate", "--accept", "good", "--db", db, "-o", "suite.jsonl")
    cases = load_suite(Path("suite.jsonl"), None, pytest.fail)
    assert [(case.messages[0]["content"], case.gold.names) for case in cases] == [
        ("Is db1 up?", ["ping"]),
        ("Hello", []),
    ]
    said = " ".join(ran.err.split())
    assert "1 that had a fault; 1 that repeat another; 2 that answer one request in different ways" in said
    chosen = cli("generate", "--accept", turns[-1].id, "--db", db).out
    assert json.loads(chosen)["gold"]["calls"] == [{"name": "ping", "arguments": {"host": "db2"}}]


@pytest.mark.parametrize(
    ("given", "pattern"),
    [
        ({"type": "string", "format": "date", "description": "A day, e.g. 'yesterday'"}, r"\d{4}-\d\d-\d\d"),
        ({"type": "integer", "examples": ["five"]}, r"\d+"),
        ({"type": "string", "description": "Either 'local' or 'remote' ones"}, "local|remote"),
    ],
)
def test_a_value_follows_the_schema_before_the_description(given, pattern):
    assert re.fullmatch(pattern, str(drawn_arguments(schema("x", x=given), Random(0))["x"]))
