import re
import sys

import pytest

from toolglass_adapters.dialects import read_text
from toolglass_adapters.model.turn import Tool

TOOLS = {name: Tool(name) for name in ("ping", "web-search", "geo.find")}
CALL = '{"name": "ping", "arguments": {"host": "db1"}}'
PING = ("ping", {"host": "db1"})


def calls_in(text):
    return [(call.name, call.arguments) for call in read_text(text, "", TOOLS).calls]


@pytest.mark.parametrize(
    ("dialect", "text", "calls"),
    [
        ("hermes", f"Sure.\n<tool_call>\n{CALL}\n</tool_call>\n<tool_call>{CALL}", [PING, PING]),
        (
            "hermes",
            '<tool_call>{"arguments": {"a": "</tool_call> </think>"}, "name": "x"}',
            [("x", {"a": "</tool_call> </think>"})],
        ),
        ("hermes", f"I might send {CALL}.</think><tool_call>{CALL}</tool_call>", [PING]),
        ("hermes", "<tool_call>{'name': 'ping', 'arguments': {}}</tool_call>", [("", None)]),
        ("hermes", '<tool_call>{"name": "ping", "host": "db1"}</tool_call>', [("ping", None)]),
        ("hermes", '<tool_call>{"name": "ping", "description": "Checks", "parameters": {}}', [("ping", {})]),
        ("fenced_json", f"```json {CALL}\n```", [PING]),
        ("fenced_json", f"```\n[{CALL}, {CALL}]\n```", [PING, PING]),
        ("bare_json", f"Calling: {CALL}\n{CALL}", [PING, PING]),
        ("bare_json", CALL[:-1], [("ping", None)]),
        (
            "bare_json",
            '{"type": "function", "function": {"name": "ping", "arguments": "{}"}}',
            [("ping", {})],
        ),
        ("llama3_json", CALL.replace("arguments", "parameters"), [PING]),
        ("llama3_json", f"<|python_tag|>{CALL}; {CALL}", [PING, PING]),
        ("mistral", f"[TOOL_CALLS][{CALL}]", [PING]),
        ("mistral_v11", '[TOOL_CALLS]ping{"host": "db1"}[TOOL_CALLS]x[ARGS]{"a":', [PING, ("x", None)]),
        (
            "pythonic",
            "<think>Hm</think>\n[ping(host='db1'),\n geo.find(at=(1, -2.5), near={'a': None})]",
            [PING, ("geo.find", {"at": [1, -2.5], "near": {"a": None}})],
        ),
        (
            "pythonic",
            'web-search(from="a, b)", exact=true, q="""x\n"y" \\d""")',
            [("web-search", {"from": "a, b)", "exact": True, "q": 'x\n"y" \\d'})],
        ),
        ("pythonic", "[unknown(a=1)]", [("unknown", {"a": 1})]),
        ("pythonic", "ping(db1)", [("ping", None)]),
        ("pythonic", '[ping(host="db', [("ping", None)]),
    ],
)
def test_calls_are_found(dialect, text, calls):
    assert calls_in(text) == calls
    assert read_text(text, "", TOOLS).calls[0].dialect == dialect


@pytest.mark.parametrize(
    "text",
    [
        "Wrap calls in <tool_call> and </tool_call>, or start with [TOOL_CALLS] as Mistral does.",
        '{"name": "ping"}',
        '{"name": "pong", "arguments": {}}',
        '{"name": "ping", "description": "Checks a host", "parameters": {"type": "object"}}',
        'ping(host="db1") is what I would call.',
        'I would call ping(host="db1")',
        'print("hello")',
        "[sorted(hosts)]",
        "[see(1)](https://example.com)",
        f"<think><tool_call>{CALL}</tool_call></think>It is up.",
    ],
)
def test_look_alikes_are_prose(text):
    assert calls_in(text) == []


def test_model_output_is_never_evaluated(tmp_path):
    assert calls_in(f"[ping(host=open('{tmp_path}/made', 'w'))]") == [("ping", None)]
    assert calls_in("[ping(host=9**9**9)]") == [("ping", None)]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "text",
    [
        "<tool_call>" + "[{" * 50_000,
        "ping(a=" + "[" * 5000 + "]" * 5000 + ")",
        '<tool_call>{"a":' + "[" * 5000 + "]" * 5000 + "}",
    ],
    ids=range(3),
)
def test_endless_brackets_are_a_malformed_call(text):
    assert [arguments for _, arguments in calls_in(text)] == [None]


def test_no_pattern_of_the_standard_library_repeats_a_group_possessively():
    """Before Python 3.11.5, as in Debian 12, `re` matches those wrongly. `regex` does not."""
    found = [
        f"{name}.{key}"
        for name, module in list(sys.modules.items())
        if name.startswith("toolglass")
        for key, value in vars(module).items()
        if isinstance(value, re.Pattern) and re.search(r"(?<!\\)\)[*+?]\+", str(value.pattern))
    ]
    assert found == []
