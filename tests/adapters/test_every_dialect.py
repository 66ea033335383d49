# ruff: noqa: E501 (a sample reads best on one line)
"""Each dialect with other tools and values than the corpus has, in prose, cut short, and streamed."""

import json

import pytest

from toolglass.channels.restore import CallRestorer
from toolglass_adapters.dialects import DIALECTS, read_text
from toolglass_adapters.model.turn import Tool

SCHEMA = {
    "properties": {"q": {"type": "string"}, "n": {"anyOf": [{"$ref": "#/$defs/count"}, {"type": "null"}]}},
    "$defs": {"count": {"type": "integer"}},
}
TOOLS = {"web.find-all": Tool("web.find-all", schema=SCHEMA)}
Q = "a < b & {c}, [d] 'é'"
ARGUMENTS = {"q": Q, "n": 7}
FILL = {
    "CALL": json.dumps({"name": "web.find-all", "arguments": ARGUMENTS}),
    "PARAMS": json.dumps({"name": "web.find-all", "parameters": ARGUMENTS}),
    "ARGS": json.dumps(ARGUMENTS),
    "PY": f'web.find-all(q="{Q}", n=7)',
    "QWEN": f"<function=web.find-all>\n<parameter=q>\n{Q}\n</parameter>\n<parameter=n>\n7\n</parameter>\n</function>",
    "INVOKE": f'<@invoke name="web.find-all">\n<@parameter name="q">{Q}</@parameter><@parameter name="n">7</@parameter></@invoke>',
    "NAME": "web.find-all",
    "TEXT": Q,
}
# Each has its dialect, its body, and a closer, which may be missing.
SAMPLES = [
    ("hermes", "<tool_call>%CALL", "</tool_call>"),
    ("qwen3_xml", "<tool_call>\n%QWEN", "\n</tool_call>"),
    ("qwen3_xml", "%QWEN", ""),
    ("seed_oss", "<seed:tool_call>%QWEN", "</seed:tool_call>"),
    (
        "glm",
        "<tool_call>%NAME<arg_key>q</arg_key><arg_value>%TEXT</arg_value>\n<arg_key>n</arg_key>\n<arg_value>7</arg_value>",
        "</tool_call>",
    ),
    ("llama3_json", "<|python_tag|>%PARAMS", ""),
    ("function_tag", "<function=%NAME>%ARGS", "</function>"),
    ("pythonic", "<|python_start|>[%PY]", "<|python_end|>"),
    ("lfm2", "<|tool_call_start|>[%PY]", "<|tool_call_end|>"),
    ("olmo3", "<function_calls>%PY", "</function_calls>"),
    ("mistral", "[TOOL_CALLS][%CALL]", ""),
    ("mistral_v11", "[TOOL_CALLS]%NAME[ARGS]%ARGS", ""),
    ("mistral_v11", "[TOOL_CALLS]%NAME%ARGS", ""),
    (
        "deepseek_v3",
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>%NAME\n```json\n%ARGS",
        "\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    ),
    (
        "deepseek_v31",
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>%NAME<｜tool▁sep｜>%ARGS",
        "<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    ),
    ("deepseek_dsml", "<｜DSML｜tool_calls>%INVOKE:｜DSML｜", "</｜DSML｜tool_calls>"),
    (
        "kimi_k2",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.%NAME:3<|tool_call_argument_begin|>%ARGS",
        "<|tool_call_end|><|tool_calls_section_end|>",
    ),
    (
        "kimi_k3",
        '<|open|>tools<|sep|><|open|>call tool="%NAME" index="1"<|sep|><|open|>argument key="q" type="string"<|sep|>%TEXT<|close|>argument<|sep|><|open|>argument key="n" type="number"<|sep|>7<|close|>argument<|sep|><|close|>call<|sep|>',
        "<|close|>tools<|sep|>",
    ),
    (
        "harmony",
        "<|start|>assistant<|channel|>commentary to=functions.%NAME <|constrain|>json<|message|>%ARGS",
        "<|call|>",
    ),
    (
        "harmony",
        "<|start|>assistant to=functions.%NAME<|channel|>commentary json<|message|>%ARGS",
        "<|call|>",
    ),
    ("harmony", "assistantcommentary to=functions.%NAME json%ARGS", ""),
    ("granite", "<|tool_call|>[%CALL]", ""),
    ("granite", "<function_call> %CALL", ""),
    ("phi4_mini", "functools[%CALL]", ""),
    ("functiongemma", "<start_function_call>call:%NAME{q:<escape>%TEXT<escape>,n:7}", "<end_function_call>"),
    ("gemma4", '<|tool_call>call:%NAME{q:<|"|>%TEXT<|"|>, n: 7}', "<tool_call|>"),
    ("gemma_tool_code", "```tool_code\nprint(default_api.%PY)", "\n```"),
    ("minimax", "<minimax:tool_call>%INVOKE:", "</minimax:tool_call>"),
    ("invoke_xml", "<atem:function_calls>%INVOKE:atem:", "</atem:function_calls>"),
    (
        "invoke_xml",
        "<｜tool_calls_begin｜><｜tool_call_begin｜>function<｜tool_sep｜>%INVOKE:steptml:",
        "<｜tool_call_end｜><｜tool_calls_end｜>",
    ),
    (
        "command_r",
        '<|START_ACTION|>[{"tool_call_id": "0", "tool_name": "%NAME", "parameters": %ARGS}]',
        "<|END_ACTION|>",
    ),
    ("command_r", 'Action: ```json\n[{"tool_name": "%NAME", "parameters": %ARGS}]', "\n```"),
    ("internlm", "<|action_start|> <|plugin|>%PARAMS", "<|action_end|>"),
    ("xlam", "[%CALL]", ""),
    ("apertus", '<|tools_prefix|>[{"%NAME": %ARGS}]', "<|tools_suffix|>"),
    ("tagged_json", "<tool_calls>[%CALL]", "</tool_calls>"),
    ("tagged_json", "<longcat_tool_call>%CALL", "</longcat_tool_call>"),
    ("react", "Action: %NAME\nAction Input: %ARGS", ""),
    ("fenced_json", "```json\n%CALL", "\n```"),
    ("bare_json", "%CALL", ""),
]


def written(template):
    template, invoke, prefix = template.partition("%INVOKE:")
    for name, value in FILL.items():
        template = template.replace(f"%{name}", value)
    return template + FILL["INVOKE"].replace("@", prefix) * bool(invoke)


each_sample = pytest.mark.parametrize(
    ("dialect", "body", "closer"),
    [(name, written(body), closer) for name, body, closer in SAMPLES],
    ids=[s[0] for s in SAMPLES],
)


def found(text):
    return [(call.dialect, call.name, call.arguments) for call in read_text(text, "", TOOLS).calls]


def test_all_32_dialects_have_a_sample():
    assert {name for name, _, _ in SAMPLES} == {dialect.name for dialect in DIALECTS}
    assert len(DIALECTS) == 32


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
    restorer = CallRestorer(TOOLS)
    passed = "".join(map(restorer.feed, f"Let me look.\n{body}{closer}"))
    rest, calls = restorer.finish("", [])
    assert (passed, rest, [call.arguments for call in calls]) == ("Let me look.\n", "", [ARGUMENTS])


@each_sample
def test_its_marker_without_a_payload_is_prose(dialect, body, closer):
    assert found(f"It starts with `{body[:10]}` and ends with `{closer}`.") == []


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "string"}, "2024", "2024"),
        ({"type": ["string", "null"]}, "null", None),
        ({"type": "boolean"}, "True", True),
        ({"enum": [1, 2]}, "2", 2),
        ({"type": "array"}, '["a", 1]', ["a", 1]),
        ({"type": "integer"}, "many", "many"),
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
