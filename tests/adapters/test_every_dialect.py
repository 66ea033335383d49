"""Each dialect with other tools and values than the corpus has, in prose, cut short, and streamed."""

import re

import pytest

from tests.support.dialect_samples import samples
from toolglass.channels.restore import CallRestorer
from toolglass_adapters.dialects import BY_NAME, DIALECTS, read_text
from toolglass_adapters.model.turn import Request, Tool

SCHEMA = {
    "properties": {"q": {"type": "string"}, "n": {"anyOf": [{"$ref": "#/$defs/count"}, {"type": "null"}]}},
    "$defs": {"count": {"type": "integer"}},
}
TOOLS = {"web.find-all": Tool("web.find-all", schema=SCHEMA)}
Q = "a < b & {c}, [d] 'é'"
ARGUMENTS = {"q": Q, "n": 7}
SAMPLES = samples("web.find-all", Q)

each_sample = pytest.mark.parametrize(("dialect", "body", "closer"), SAMPLES, ids=[one[0] for one in SAMPLES])


def found(text):
    return [(call.dialect, call.name, call.arguments) for call in read_text(text, "", TOOLS).calls]


def test_every_dialect_has_a_sample_that_is_read():
    every = samples("web.find-all", Q, whole_replies=True)
    assert {name for name, _, _ in every} == {dialect.name for dialect in DIALECTS}
    for dialect, body, closer in every:
        assert found(body + closer) == [(dialect, "web.find-all", ARGUMENTS)]


def test_names_that_databases_hold_are_still_dialects():
    released = """hermes function_tag qwen3_xml seed_oss glm llama3_json pythonic lfm2 olmo3 mistral
        mistral_v11 deepseek_v3 deepseek_v31 deepseek_dsml kimi_k2 kimi_k3 harmony granite phi4_mini
        functiongemma gemma4 gemma_tool_code minimax invoke_xml command_r internlm apertus tagged_json react
        fenced_json xlam bare_json"""
    assert set(released.split()) <= {dialect.name for dialect in DIALECTS}


@each_sample
def test_it_is_read_alone_twice_and_without_its_closer(dialect, body, closer):
    call = (dialect, "web.find-all", ARGUMENTS)
    assert found(body + closer) == found(f"<think>Hm.</think>\nLet me look.\n{body}") == [call]
    assert found(f"{body}{closer}\n{body}{closer}") == [call, call]


@each_sample
def test_cut_inside_its_arguments_it_is_malformed(dialect, body, closer):
    assert [arguments for _, _, arguments in found(body[: body.index(" & ")])] == [None]


@each_sample
def test_streamed_a_letter_at_a_time_only_the_prose_is_left(dialect, body, closer):
    restorer = CallRestorer(Request(tools=TOOLS))
    prose = "Let me look.\n" if BY_NAME[dialect].marked else ""
    passed = "".join(map(restorer.feed, f"{prose}{body}{closer}"))
    rest, calls = restorer.finish("", "", [])
    assert (passed, rest, [call.arguments for call in calls]) == (prose, "", [ARGUMENTS])


@each_sample
def test_its_marker_without_a_payload_is_prose(dialect, body, closer):
    marker = re.sub(r">\{.*", ">", body[:10])
    assert found(f"It starts with `{marker}` and ends with `{closer}`.") == []


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "string"}, "2024", "2024"),
        ({"type": ["string", "null"]}, "null", None),
        ({"type": "boolean"}, "True", True),
        ({"enum": [1, 2]}, "2", 2),
        ({"type": "array"}, '["a", 1]', ["a", 1]),
        ({"type": "integer"}, "many", "many"),
        ({"anyOf": [{"type": "array"}, {"type": "string"}]}, '["a.py"]', ["a.py"]),
        ({"anyOf": [{"type": "array"}, {"type": "string"}]}, '{"a": 1}', '{"a": 1}'),
        ({"description": "Anything"}, '{"a": 1}', {"a": 1}),
        ({"type": "string"}, '{"a": 1}', '{"a": 1}'),
        ({"$ref": "#/properties/q"}, "7", "7"),
    ],
)
def test_markup_takes_its_types_from_the_schema(schema, text, value):
    tools = {"f": Tool("f", schema={"properties": {"q": schema}})}
    [call] = read_text(f"<function=f><parameter=q>{text}</parameter></function>", "", tools).calls
    assert call.arguments == {"q": value}


@pytest.mark.parametrize(
    "text",
    [
        "Action: Review\nAction Input: none needed",
        '<tools>{"name": "web.find-all", "description": "Finds", "parameters": {"type": "object"}}</tools>',
        "Put the name inside: <tool_call>name</tool_call>",
        "The assistant wrote some commentary to=functions.",
    ],
)
def test_more_look_alikes_are_prose(text):
    assert found(text) == []
