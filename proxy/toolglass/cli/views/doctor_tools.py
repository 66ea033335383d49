"""Lays out what `doctor` found about the user's own tools."""

from collections import defaultdict
from collections.abc import Iterator

from toolglass.api.doctor import DoctorResult, ToolAccount, ToolFault
from toolglass.cli.options import Format
from toolglass.cli.output import markdown, print_rows, say, wrapped
from toolglass.util.clock import SHORT_ID
from toolglass.util.text import capitalised, count, first_few, full_stop
from toolglass_adapters.model.codes import FlagName

_AUTO = {True: "`auto` repairs this.", False: "`auto` does not repair this.", None: ""}
_LOSS = "the prompt lacks "


def _row(tool: ToolAccount) -> list[str]:
    parts = len(tool.shown) + len(tool.lost)
    marks = {"passed": "", "failed": " (changed)", "unchecked": " (?)"}
    values = ", ".join(kind + marks[status] for kind, status in tool.values.items())
    return [
        tool.name,
        {True: "yes", False: "NO", None: "?"}[tool.accepted],
        f"{'~' * tool.is_estimate}{tool.tokens:,}",
        f"{len(tool.shown)} of {parts}" if parts else "-",
        values or "-",
    ]


def _fault_lines(faults: list[ToolFault]) -> Iterator[str]:
    """Those of one tool. Its lost keywords share a line."""
    stripped = [one for one in faults if one.code == FlagName.SCHEMA_STRIPPED]
    for is_repaired in (True, False):
        if lost := [one.evidence.removeprefix(_LOSS) for one in stripped if one.auto_repairs is is_repaired]:
            yield f"{_LOSS}{', '.join(lost)}. {_AUTO[is_repaired]}"
    for one in {one.evidence: one for one in faults if one not in stripped}.values():
        see = f" See: toolglass show {one.example_id[-SHORT_ID:]}" if one.example_id else ""
        yield f"{full_stop(one.evidence)} {_AUTO[one.auto_repairs]} {one.fix}{see}"


def _size_words(result: DoctorResult) -> str:
    if (whole := result.tool_list) is None:
        return "The whole list was not checked."
    tokens = f"{'about ' * whole.is_estimate}{whole.tokens:,} tokens"
    size = f"With the {count(len(result.tools), 'tool')}, a prompt starts at {tokens}"
    if not result.context_size:
        return f"{size}. " + (
            "That does not fit." if whole.fits is False else "The context's size is not known."
        )
    left = result.context_size - whole.tokens
    fate = f"That fits, and leaves {left:,} for the conversation." if whole.fits else "That does not fit."
    return f"{size}, and the context has {result.context_size:,}. {fate}"


def _remarks(result: DoctorResult) -> Iterator[tuple[str, str]]:
    """Each with its style."""
    if result.tool_list:
        yield from ((f"All tools: {line}", "red") for line in _fault_lines(result.tool_list.faults))
    for tool in result.tools:
        yield from ((f"{tool.name}: {line}", "red") for line in _fault_lines(tool.faults))
    stripped = [one for one in result.tool_faults if one.code == FlagName.SCHEMA_STRIPPED]
    for fix, is_repaired in dict.fromkeys((one.fix, one.auto_repairs) for one in stripped):
        yield f"For a keyword that `auto` {'repairs' if is_repaired else 'does not repair'}: {fix}", ""
    harmless = {one["keyword"] for tool in result.tools for one in tool.lost} - {
        one.keyword for one in result.tool_faults
    }
    if harmless:
        yield f"The prompt also lacks {' and '.join(sorted(harmless))}, where a model needs none.", "dim"
    unchecked = defaultdict(list)
    for tool in result.tools:
        for what in tool.unchecked:
            unchecked[what].append(tool.name)
    yield from ((f"Not checked: {what} ({first_few(names, 6)}).", "dim") for what, names in unchecked.items())


def print_tools(result: DoctorResult, output: Format) -> None:
    if not result.tools:
        return
    columns = ["tool", "accepted", "tokens", "parts in the prompt", "values that came back"]
    if output is Format.MD:
        print()
        print_rows(columns, map(_row, result.tools), output)
        print(f"\n{markdown(_size_words(result))}\n")
        print("\n".join(f"- {markdown(text)}" for text, _ in _remarks(result)))
        return
    say("\nYour tools", "bold")
    print_rows(columns, map(_row, result.tools), output)
    say("\n" + wrapped(_size_words(result)))
    for text, style in _remarks(result):
        say(wrapped(text, "- "), style)


def tool_rows(result: DoctorResult) -> Iterator[dict[str, object]]:
    """A row for each fault, and for each tool that has none."""
    for fault in result.tool_faults:
        found = {key: getattr(fault, key) for key in ("evidence", "code", "fix", "blame", "example_id")}
        more = {key: getattr(fault, key) for key in ("tool", "keyword", "parameter", "auto_repairs")}
        yield {"check": "tools", "status": "failed", **found, **more}
    for tool in (one for one in result.tools if not one.faults):
        evidence = capitalised(
            "; ".join([f"{tool.tokens:,} tokens", *(f"not checked: {one}" for one in tool.unchecked)])
        )
        yield {
            "check": "tools",
            "status": "passed" if tool.accepted else "unchecked",
            "evidence": evidence,
            "tool": tool.name,
        }
