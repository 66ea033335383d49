"""Lays out what `doctor` found."""

from collections import Counter
from collections.abc import Iterator

from toolglass.analysis.reports.findings import stack_title
from toolglass.api.doctor import CHECKS, DoctorCheck, DoctorReport, DoctorResult
from toolglass.cli.options import Format
from toolglass.cli.output import markdown, print_rows, say, wrapped
from toolglass.cli.views.doctor_tools import print_tools, tool_rows
from toolglass.util.clock import SHORT_ID
from toolglass.util.jsonout import as_json
from toolglass.util.text import all_of, count

_MARKS = {"passed": ("ok", "green"), "failed": ("FAIL", "red"), "unchecked": ("?", "dim")}
_INDENT = " " * 8


def _title(result: DoctorResult, separator: str = " on ") -> str:
    stack = " ".join(filter(None, (stack_title(result.stack), result.stack_version)))
    return separator.join(filter(None, (result.model, stack)))


def _context(result: DoctorResult) -> str:
    return f"{result.context_size:,} tokens" if result.context_size else "not known"


def _conclusion(result: DoctorResult, port: int) -> str:
    if result.works is None:
        return "The check did not finish."
    tried = ", ".join(f"{channel} {hits}" for channel, hits in result.delivered.items())
    said = (
        f"Tool calling {'works' if result.works else 'does not work'} here. Valid calls delivered: {tried}."
    )
    if faults := result.tool_faults:
        faulty, repaired = (
            len({one.tool for one in faults} - {None}),
            sum(bool(one.auto_repairs) for one in faults),
        )
        said = f"Valid calls delivered with simple tools: {tried}. "
        said += (
            f"{faulty} of your {count(len(result.tools), 'tool')} {'has' if faulty == 1 else 'have'} faults"
            if faulty
            else "Your list has a fault"
        )
        share = (
            all_of(repaired, "fault")
            if repaired == len(faults)
            else f"{repaired} of {count(len(faults), 'fault')}"
        )
        said += f", and `auto` repairs {share}."
        if result.channel == "native":
            return said
        if result.channel is None:
            return f"{said} No channel helped with the simple tools."
    if result.channel in (None, "native"):
        return f"{said} " + ("Use the native channel." if result.channel else "No channel helped.")
    return (
        f"{said} Use channel {result.channel}: base_url = http://127.0.0.1:{port}/channel/{result.channel}/v1"
    )


def _changes(result: DoctorResult) -> Iterator[str]:
    for check in result.with_status("failed").values():
        see = f" See: toolglass show {check.example_id[-SHORT_ID:]}" if check.example_id else ""
        yield f"{check.code}: {check.fix}{see}"


def _print_one(result: DoctorResult, port: int) -> None:
    say(wrapped(f"{_title(result)}, at {result.upstream}. Context: {_context(result)}.", rest="  "), "bold")
    for name, check in result.checks.items():
        mark, style = _MARKS[check.status]
        said = f"not checked, as {check.evidence}" if check.status == "unchecked" else check.evidence
        code = f" ({check.code})" if check.code else ""
        say(wrapped(f"{CHECKS[name]}{code}: {said}", f"  {mark}".ljust(len(_INDENT))), style)
    for number, change in enumerate(_changes(result), 1):
        if number == 1:
            say("\nWhat to change", "bold")
        say(wrapped(change, f"{number:>2}. "))
    print_tools(result, Format.TABLE)
    say()
    for line in (*result.notes, _conclusion(result, port)):
        say(wrapped(line), "bold")


def _cell(check: DoctorCheck) -> str:
    return check.code or {"passed": "ok"}.get(check.status, "not checked")


def _print_side_by_side(results: list[DoctorResult], output: Format) -> None:
    same = Counter(map(_title, results))
    separator = "\n" if output is Format.TABLE else " on "
    headers = [
        _title(one, separator) + (f" at {one.upstream}" if same[_title(one)] > 1 else "") for one in results
    ]
    rows = [[name, *(_cell(one.checks[name]) for one in results)] for name in CHECKS]
    rows.append(["context", *map(_context, results)])
    rows.append(["works", *({True: "yes", False: "no", None: "not known"}[one.works] for one in results)])
    rows.append(["channel", *(one.channel or "none" for one in results)])
    print_rows(["check", *headers], rows, output)


def print_doctor(report: DoctorReport, output: Format) -> None:
    """Prints nothing if no check was made."""
    results, port = report.setups, report.port
    if all(one.with_status("unchecked").keys() == one.checks.keys() for one in results):
        return
    if output is Format.JSON:
        unchecked = [
            {"check": name, "reason": check.evidence, "upstream": one.upstream, "model": one.model}
            for one in results
            for name, check in one.with_status("unchecked").items()
        ]
        findings = [finding for one in results for finding in one.findings]
        works, setups = all(one.works for one in results), [one.as_json() for one in results]
        print(as_json({"works": works, "findings": findings, "unchecked": unchecked, "setups": setups}))
    elif output is Format.CSV:
        where = ["upstream", "model", "stack", "stack_version", "context_size"]
        rows = [
            {key: getattr(one, key) for key in where} | check
            for one in results
            for check in (*one.as_json()["checks"], *tool_rows(one))
        ]
        columns = list(dict.fromkeys(key for row in rows for key in row))
        print_rows(columns, (list(map(row.get, columns)) for row in rows), output)
    elif output is Format.MD:
        _print_side_by_side(results, output)
        for one in results:
            print(f"\n**{markdown(_title(one))}.** {markdown(_conclusion(one, port))}\n")
            for check in one.with_status("failed").values():
                print(f"- `{check.code}`: {markdown(check.evidence)}. **Fix:** {check.fix}")
            print_tools(one, output)
    else:
        for number, one in enumerate(results):
            if number:
                say()
            _print_one(one, port)
        if len(results) > 1:
            say()
            _print_side_by_side(results, output)
