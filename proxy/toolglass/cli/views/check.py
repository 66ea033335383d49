"""Lays out the results of `check`: for a terminal, as Markdown, and as JUnit XML."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, astuple, fields
from pathlib import Path
from xml.etree import ElementTree

from toolglass.analysis.compare.gates import GateResult, overall
from toolglass.cli.options import Format
from toolglass.cli.output import markdown, print_rows, printing_to, say, wrapped
from toolglass.cli.progress import note
from toolglass.util.files import destination
from toolglass.util.jsonout import as_json
from toolglass.util.text import printable

_STYLES = {"passed": "green", "failed": "red", "inconclusive": "yellow"}


def _summary(results: Sequence[GateResult]) -> str:
    counts = Counter[str](result.status for result in results)
    return (
        f"{overall(results).capitalize()}: "
        + ", ".join(f"{counts[name]} {name}" for name in _STYLES if counts[name])
        + "."
    )


def print_results(results: Sequence[GateResult], warnings: Sequence[str], output: Format) -> None:
    if output is Format.JSON:
        print(
            as_json({"status": overall(results), "checks": list(map(asdict, results)), "warnings": warnings})
        )
    elif output is Format.CSV:
        print_rows([one.name for one in fields(GateResult)], map(astuple, results), output)
        for warning in warnings:
            note(warning)
    elif output is Format.MD:
        print(f"**{_summary(results)}**\n")
        rows = ([one.status, one.group, one.check, one.detail] for one in results)
        print_rows(["result", "group", "check", "detail"], rows, output)
        print("".join(f"\n{markdown(warning)}\n" for warning in warnings), end="")
    else:
        for one in results:
            say(wrapped(f"{one.group}: {one.check}: {one.detail}", f"{one.status:<14}"), _STYLES[one.status])
        for warning in warnings:
            say(wrapped(warning, f"{'warning':<14}"), "yellow")
        say(_summary(results), "bold")


def write_markdown(path: Path, results: Sequence[GateResult], warnings: Sequence[str]) -> None:
    with printing_to(path):
        print_results(results, warnings, Format.MD)


def _for_xml(text: str) -> str:
    return printable(text).replace("\ufffe", "").replace("\uffff", "")


def write_junit(path: Path, results: Sequence[GateResult], warnings: Sequence[str]) -> None:
    """A check with too few episodes is a skipped test."""
    counts, root = Counter(result.status for result in results), ElementTree.Element("testsuites")
    totals = {
        "tests": len(results),
        "failures": counts["failed"],
        "errors": 0,
        "skipped": counts["inconclusive"],
    }
    suite = ElementTree.SubElement(
        root, "testsuite", {key: str(n) for key, n in totals.items()}, name="toolglass check"
    )
    for one in results:
        case = ElementTree.SubElement(
            suite, "testcase", classname=_for_xml(one.group), name=_for_xml(one.check)
        )
        if tag := {"failed": "failure", "inconclusive": "skipped"}.get(one.status):
            ElementTree.SubElement(case, tag, message=_for_xml(one.detail))
        ElementTree.SubElement(case, "system-out").text = _for_xml("\n".join([one.detail, *warnings]))
    ElementTree.indent(root)
    with destination(path) as file:
        file.write(ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n")
