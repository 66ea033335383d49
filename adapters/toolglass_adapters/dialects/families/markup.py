"""Dialects with an element for each call, and one inside it for each argument."""

from dataclasses import replace

from toolglass_adapters.dialects import element_calls
from toolglass_adapters.dialects.base import GAP, NAME, Dialect, Form, Tools
from toolglass_adapters.dialects.cursor import Cursor
from toolglass_adapters.dialects.element_calls import TAG
from toolglass_adapters.dialects.families.shapes import in_markup, json_after, maybe, unwrapped
from toolglass_adapters.dialects.json_calls import closed_by
from toolglass_adapters.dialects.xml_calls import (
    KEY,
    PAST_CDATA,
    Tags,
    as_in_xml,
    without_edge_breaks,
    without_paired_breaks,
)
from toolglass_adapters.model.turn import Call


def _name_is(value: str) -> str:
    """The attribute, in either quotes or in none. A key may itself hold an apostrophe."""
    return rf"""\s{{0,8}}name ?= ?(?|"({value})"|'([^\s"'<>]{{1,128}}+)'|({value}))"""


def _invoke(prefix: str) -> Tags:
    return Tags(
        f"<{prefix}invoke{_name_is(NAME)} ?/?>",
        f"<{prefix}parameter{_name_is(KEY)} ?>",
        f"</{prefix}parameter>",
        f"</{prefix}invoke>",
    )


def _invokes_in(wrapper: str, tags: Tags, prefix: str = "") -> Form:
    return in_markup(f"<{wrapper}>", f"<{prefix}invoke ", tags, f"</{wrapper}>")


def _dsml(prefix: str, wrapper: str) -> tuple[Form, Form]:
    """Each parameter says whether it is a string."""
    parameter = f'<{prefix}parameter{_name_is(KEY)}(?: string="(true|false)")? ?>'
    tags = replace(_invoke(prefix), parameter=parameter, string_mark="true", takes_json=True)
    closes = f"</{prefix}{wrapper}>"
    return in_markup(f"<{prefix}{wrapper}>", f"<{prefix}invoke", tags, closes), unwrapped(tags, closes)


def _functions_in(wrapper: str, tags: Tags) -> Form:
    return in_markup(f"<{wrapper}>", "<function=", tags, f"</{wrapper}>")


def _read_minicpm(cursor: Cursor, tools: Tools) -> list[Call]:
    """Ordinary XML has such elements too, so for an unknown tool they must be whole and come last."""
    calls = _MINICPM.read(cursor, tools)
    is_offered = any(call.name in tools for call in calls)
    return calls if is_offered or (all(call.arguments for call in calls) and cursor.at_end()) else []


def _muse_tool(written: str, tools: Tools) -> str:
    """Muse's template offers a tool as the namespace `NAME.*`, so the model adds a member's name."""
    space, _, member = written.partition(".")
    if written in tools or space not in tools:
        return written
    has_members = any(name.startswith(f"{space}.") for name in tools)
    return written if has_members and member != space else space


_ANY_PREFIX = r"(?:\w{1,16}:)?"
_SPEAKER = r"(?:(?:<\|start\|>)?assistant )?"
_QWEN = Tags(
    rf"<function=({NAME})>",
    rf"<parameter=({KEY})>",
    "</parameter>",
    "</function>",
    meaning=without_edge_breaks,
)
_KIMI_K3 = Tags(
    rf'<\|open\|>call tool="({NAME})"(?: index="\d{{1,4}}")?<\|sep\|>',
    rf'<\|open\|>argument key="({KEY})"(?: type="(\w{{1,16}})")?<\|sep\|>',
    r"<\|close\|>argument<\|sep\|>",
    r"<\|close\|>call<\|sep\|>",
    "string",
)
_MINICPM = Tags(
    f"<function{_name_is(NAME)} ?>",
    f"<param{_name_is(KEY)} ?>",
    PAST_CDATA + "</param>",
    "</function>",
    meaning=as_in_xml,
)
_MUSE = replace(_invoke("atem:"), tool=_muse_tool)
_MUSE_CLOSES = rf"</atem:function_calls>(?:{GAP}<\|eo[mt]\|>)?"
_BEAM = Tags(
    rf"to=({NAME})<\|channel\|>\w{{1,16}}+ ?<\|constrain\|>xml<\|message\|>",
    f'<rfl:parameter name="({KEY})">',
    r'(?<=\n)(?:</rfl:parameter>|(?=<rfl:parameter name="))',  # the next parameter can stand for a closer
    "",
    meaning=without_edge_breaks,
    outer_end=r"<\|(?:call|end)\|>",
)

DIALECTS = [
    Dialect(
        "qwen3_xml",
        "Qwen3 XML",
        (
            _functions_in("tool_call", _QWEN),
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
        (_functions_in("seed:tool_call", replace(_QWEN, meaning=without_paired_breaks)),),
    ),
    Dialect("zyphra", "Zyphra XML", (_functions_in("zyphra_tool_call", _QWEN),)),
    # Without its wrapper, it cannot be told from V4.
    Dialect("deepseek_dsml", "DeepSeek DSML", _dsml("｜DSML｜", "function_calls")[:1]),
    Dialect("deepseek_v4", "DeepSeek V4", _dsml("｜DSML｜", "tool(?:_?calls)?")),
    Dialect("deepseek_v41", "DeepSeek V4.1", _dsml("｜DSML｜ ", "(?:tool_)?calls")),
    Dialect("gigachat_gcml", "GigaChat GCML", _dsml("｜GCML｜", "tool_calls")),
    Dialect(
        "kimi_k3",
        "Kimi K3",
        (in_markup(r"<\|open\|>tools<\|sep\|>", r"<\|open\|>call ", _KIMI_K3, r"<\|close\|>tools<\|sep\|>"),),
    ),
    Dialect("minimax", "MiniMax M2", (_invokes_in("minimax:tool_call", _invoke("")),)),
    Dialect(
        "minimax_m3",
        "MiniMax M3",
        (
            Form(
                f"{TAG}tool_call>",
                f"{GAP}{TAG}invoke ",
                closed_by(f"{TAG}/tool_call>", element_calls.read_calls),
            ),
        ),
    ),
    Dialect(
        "dots",
        "dots",
        (
            _invokes_in("dots_function_call", replace(_invoke(""), meaning=str.strip)),
            json_after("<dots_function_call>", "</dots_function_call>"),
        ),
    ),
    Dialect(
        "ernie55",
        "ERNIE 5.5",
        (_invokes_in("ernie:tool_call", replace(_invoke(""), meaning=lambda text: text.strip("\n"))),),
    ),
    Dialect(
        "muse",
        "Muse",
        (
            in_markup(
                maybe(rf"{_SPEAKER}to={NAME}<\|message\|>") + "<atem:function_calls>",
                "<atem:invoke ",
                _MUSE,
                _MUSE_CLOSES,
            ),
            unwrapped(_MUSE, _MUSE_CLOSES),
        ),
    ),
    Dialect(
        "step3",
        "Step-3",
        (
            in_markup(
                maybe("<｜tool_calls_begin｜>") + "<｜tool_call_begin｜>function<｜tool_sep｜>",
                f"<{_ANY_PREFIX}invoke ",
                _invoke(_ANY_PREFIX),
                f"<｜tool_call_end｜>(?:{GAP}<｜tool_calls_end｜>)?",
            ),
        ),
    ),
    Dialect(
        "invoke_xml",
        "invoke XML",
        (_invokes_in(f"{_ANY_PREFIX}function_calls", _invoke(_ANY_PREFIX), _ANY_PREFIX),),
    ),
    Dialect(
        "minicpm5",
        "MiniCPM5",
        (Form("", rf"{_MINICPM.call}{GAP}(?:<param\s{{0,8}}name|</function>)", _read_minicpm),),
    ),
    Dialect(
        "beam",
        "Beam",
        (
            Form(
                _SPEAKER, _BEAM.call, closed_by(rf"{_BEAM.outer_end}(?:<\|start\|>assistant ?)?", _BEAM.read)
            ),
        ),
    ),
]
