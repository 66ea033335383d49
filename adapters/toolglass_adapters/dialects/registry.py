"""Every dialect, as data. Where two forms start at the same place, the earlier one wins."""

from dataclasses import replace
from re import escape

from toolglass_adapters.dialects import gemma_calls, json_calls, pythonic
from toolglass_adapters.dialects.base import GAP, NAME, Dialect, Form, Reader, Tools, broken
from toolglass_adapters.dialects.cursor import Cursor
from toolglass_adapters.dialects.json_calls import CALL_LIKE, OBJECT_OR_ARRAY, closed_by
from toolglass_adapters.dialects.xml_calls import Tags
from toolglass_adapters.model.turn import Call

OPENING_MARKS = "<[{`"
OPENING_WORDS = ("Action", "functools", "assistant", "commentary")
"""Every form starts with one of these marks or words, so text without them is passed over at once."""

_KEY = r"[^\s\"<>]{1,128}+"


def _json(marker: str, closer: str = "") -> Form:
    return json_calls.wrapped(escape(marker), escape(closer))


def _python(marker: str, closer: str, read: Reader = pythonic.read_calls) -> Form:
    return Form(escape(marker), GAP + pythonic.CALL_START, closed_by(escape(closer), read))


def _named(head: str, closer: str = "", opens: str = "", closes: str = "") -> Form:
    """`head` holds the name, and JSON arguments follow. Several may stand between `opens` and `closes`."""

    def read_one(cursor: Cursor, _tools: Tools) -> list[Call]:
        found = cursor.take(head)
        return [json_calls.read_arguments(cursor, found[1])] if found else []

    def read(cursor: Cursor, tools: Tools) -> list[Call]:
        calls = closed_by(closer, read_one)(cursor, tools)
        while opens and calls[-1].arguments is not None and cursor.peek(GAP + head):
            cursor.take(GAP)
            calls += closed_by(closer, read_one)(cursor, tools)
        return calls

    return Form(f"(?:{escape(opens)}{GAP})?" if opens else "", head, closed_by(escape(closes), read))


def _markup(opens: str, payload: str, tags: Tags, closes: str) -> Form:
    return Form(opens, GAP + payload, closed_by(closes, tags.read))


def _gemma(marker: str, quote: str, closer: str) -> Form:
    return Form(escape(marker), gemma_calls.HEAD, closed_by(escape(closer), gemma_calls.reader(quote)))


def _not_json(cursor: Cursor, _tools: Tools) -> list[Call]:
    found = cursor.take(rf"{GAP}({NAME})")
    return [broken(found[1], found[0], "what is inside the tags is not JSON")] if found else []


def _read_glm(cursor: Cursor, tools: Tools) -> list[Call]:
    """A bare word in tags is a call only if it is a tool."""
    return [call for call in _GLM.read(cursor, tools) if call.arguments != {} or call.name in tools]


def _read_react(cursor: Cursor, tools: Tools) -> list[Call]:
    """`Action:` is also an ordinary word, so it needs a tool's name or JSON."""
    head = cursor.take(_REACT)
    assert head is not None
    call = json_calls.read_arguments(cursor, head[1])
    return [call] if call.raw or call.name in tools else []


def _invoke(prefix: str, string_mark: str = "") -> Tags:
    stated = r'(?: string="(true|false)")?' if string_mark else ""
    return Tags(
        rf'<{prefix}invoke name="({NAME})">',
        rf'<{prefix}parameter name="({_KEY})"{stated}>',
        rf"</{prefix}parameter>",
        rf"</{prefix}invoke>",
        string_mark,
    )


_QWEN = Tags(rf"<function=({NAME})>", rf"<parameter=({_KEY})>", "</parameter>", "</function>", padding="each")
_GLM = Tags(f"({NAME})", rf"<arg_key>({_KEY})</arg_key>{GAP}<arg_value>", "</arg_value>", "")
_KIMI_K3 = Tags(
    rf'<\|open\|>call tool="({NAME})"(?: index="\d{{1,4}}")?<\|sep\|>',
    rf'<\|open\|>argument key="({_KEY})"(?: type="(\w{{1,16}})")?<\|sep\|>',
    r"<\|close\|>argument<\|sep\|>",
    r"<\|close\|>call<\|sep\|>",
    "string",
)
_SPACE = r"(?:\w{1,16}:)?"
_STEP3 = rf"(?:<｜tool_calls_begin｜>{GAP})?<｜tool_call_begin｜>function<｜tool_sep｜>"
_DEEPSEEK = {"opens": "<｜tool▁calls▁begin｜>", "closes": "<｜tool▁calls▁end｜>"}
_HARMONY = (
    r"(?:(?:<\|start\|>)?assistant(?:<\|channel\|>)?(?:commentary|analysis)?"
    r"|<\|channel\|>(?:commentary|analysis)|commentary)"
    rf" to=functions\.({NAME}) ?(?:<\|channel\|>\w{{1,16}}+)? ?(?:<\|constrain\|>)? ?(?:json|code)?"
    rf"(?:<\|message\|>|(?={GAP}\{{))"
)
_REACT = rf"[ \t]{{0,8}}({NAME}){GAP}Action Input:"

PYTHONIC = Dialect("pythonic", "pythonic", (_python("<|python_start|>", "<|python_end|>"),))

DIALECTS = [
    Dialect(
        "hermes",
        "Hermes",
        (
            _json("<tool_call>", "</tool_call>"),
            Form("<tool_call>", rf"{GAP}{NAME}(?:\(|{GAP}\{{)", _not_json),
        ),
    ),
    Dialect(
        "function_tag",
        "Llama function tag",
        (_named(rf"<function=({NAME})>(?={GAP}\{{)", "</function>", "<tool_call>", "</tool_call>"),),
    ),
    Dialect(
        "qwen3_xml",
        "Qwen3 XML",
        (
            _markup("<tool_call>", "<function=", _QWEN, "</tool_call>"),
            Form(
                "",
                rf"<function={NAME}>{GAP}(?:<parameter=|</function>)",
                closed_by("</tool_call>", _QWEN.read),
            ),
        ),
    ),
    Dialect(
        "seed_oss",
        "Seed-OSS",
        (_markup("<seed:tool_call>", "<function=", replace(_QWEN, padding="paired"), "</seed:tool_call>"),),
    ),
    Dialect(
        "glm",
        "GLM",
        (
            Form(
                "<tool_call>",
                rf"{GAP}{NAME}{GAP}(?:<arg_key>|</tool_call>)",
                closed_by("</tool_call>", _read_glm),
            ),
        ),
    ),
    Dialect("llama3_json", "Llama 3 JSON", (_json("<|python_tag|>"),)),
    PYTHONIC,
    Dialect("lfm2", "LFM2", (_python("<|tool_call_start|>", "<|tool_call_end|>"),)),
    Dialect("olmo3", "OLMo 3", (_python("<function_calls>", "</function_calls>"),)),
    Dialect("mistral", "Mistral", (_json("[TOOL_CALLS]"),)),
    Dialect(
        "mistral_v11",
        "Mistral v11",
        (_named(rf"\[TOOL_CALLS\]{GAP}({NAME})(?:\[CALL_ID\]\w{{1,64}}+)?(?:\[ARGS\]|(?={GAP}\{{))"),),
    ),
    Dialect(
        "deepseek_v3",
        "DeepSeek V3",
        (
            _named(
                rf"<｜tool▁call▁begin｜>function<｜tool▁sep｜>({NAME})(?:{GAP}```(?:json)?)?",
                rf"(?:```{GAP})?(?:<｜tool▁call▁end｜>)?",
                **_DEEPSEEK,
            ),
        ),
    ),
    Dialect(
        "deepseek_v31",
        "DeepSeek V3.1",
        (_named(rf"<｜tool▁call▁begin｜>({NAME})<｜tool▁sep｜>", "<｜tool▁call▁end｜>", **_DEEPSEEK),),
    ),
    Dialect(
        "deepseek_dsml",
        "DeepSeek DSML",
        (
            _markup(
                "<｜DSML｜(?:function|tool)_calls>",
                "<｜DSML｜invoke",
                _invoke("｜DSML｜", "true"),
                "</｜DSML｜(?:function|tool)_calls>",
            ),
        ),
    ),
    Dialect(
        "kimi_k2",
        "Kimi K2",
        (
            _named(
                rf"<\|tool_call_begin\|>{GAP}(?:functions\.)?({NAME})(?::\d{{1,6}})?{GAP}<\|tool_call_argument_begin\|>",
                r"<\|tool_call_end\|>",
                "<|tool_calls_section_begin|>",
                "<|tool_calls_section_end|>",
            ),
        ),
    ),
    Dialect(
        "kimi_k3",
        "Kimi K3",
        (_markup(r"<\|open\|>tools<\|sep\|>", r"<\|open\|>call ", _KIMI_K3, r"<\|close\|>tools<\|sep\|>"),),
    ),
    Dialect("harmony", "Harmony", (_named(_HARMONY, r"<\|call\|>"),)),
    Dialect(
        "granite",
        "Granite",
        (_json("<|tool_call|>"), _json("<function_call>", "</function_call>")),
    ),
    Dialect(
        "phi4_mini",
        "Phi-4 mini",
        (Form("functools", rf"\[{GAP}\{{", json_calls.read_calls),),
    ),
    Dialect(
        "functiongemma",
        "FunctionGemma",
        (_gemma("<start_function_call>", "<escape>", "<end_function_call>"),),
    ),
    Dialect("gemma4", "Gemma 4", (_gemma("<|tool_call>", '<|"|>', "<tool_call|>"),)),
    Dialect("gemma_tool_code", "Gemma tool_code", (_python("```tool_code", "```", pythonic.read_printed),)),
    Dialect(
        "minimax",
        "MiniMax M2",
        (_markup("<minimax:tool_call>", "<invoke ", _invoke(""), "</minimax:tool_call>"),),
    ),
    Dialect(
        "invoke_xml",
        "invoke XML",
        (
            _markup(
                f"<{_SPACE}function_calls>",
                f"<{_SPACE}invoke ",
                _invoke(_SPACE),
                f"</{_SPACE}function_calls>",
            ),
            _markup(
                _STEP3,
                f"<{_SPACE}invoke ",
                _invoke(_SPACE),
                f"<｜tool_call_end｜>(?:{GAP}<｜tool_calls_end｜>)?",
            ),
        ),
    ),
    Dialect(
        "command_r",
        "Command R",
        (
            _json("<|START_ACTION|>", "<|END_ACTION|>"),
            Form(
                rf"Action:{GAP}```(?:json)?",
                rf'{GAP}\[{GAP}\{{{GAP}"tool_name"',
                closed_by("```", json_calls.read_calls),
            ),
        ),
    ),
    Dialect(
        "internlm",
        "InternLM",
        (json_calls.wrapped(r"<\|action_start\|> ?<\|plugin\|>", r"<\|action_end\|>"),),
    ),
    Dialect(
        "apertus",
        "Apertus",
        (
            Form(
                r"<\|tools_prefix\|>",
                GAP + OBJECT_OR_ARRAY,
                closed_by(r"<\|tools_suffix\|>", json_calls.read_keyed),
            ),
        ),
    ),
    Dialect(
        "tagged_json",
        "tagged JSON",
        (
            Form("<tools>", GAP + OBJECT_OR_ARRAY, closed_by("</tools>", json_calls.read_unless_listed)),
            _json("[TOOL_REQUEST]", "[END_TOOL_REQUEST]"),
            _json("<tool_calls>", "</tool_calls>"),
            _json("<longcat_tool_call>", "</longcat_tool_call>"),
        ),
        marked=False,
    ),
    Dialect("react", "ReAct", (Form("Action:", _REACT, _read_react),), marked=False),
    Dialect(
        "fenced_json",
        "fenced JSON",
        (Form(r"```\w{0,16}+", GAP + CALL_LIKE, json_calls.read_fenced),),
        marked=False,
    ),
    Dialect("xlam", "JSON array", marked=False),
    Dialect("bare_json", "bare JSON", (Form("", CALL_LIKE, json_calls.read_unmarked),), marked=False),
]

BY_NAME = {dialect.name: dialect for dialect in DIALECTS}


def register(dialect: Dialect) -> None:
    """Adds a plug-in's dialect. It comes last, so it takes no text that a built-in one reads."""
    DIALECTS.append(dialect)
    BY_NAME[dialect.name] = dialect
