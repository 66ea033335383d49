"""Lays comparisons out."""

from collections.abc import Sequence

from toolglass.analysis.compare.comparison import Comparison
from toolglass.analysis.compare.wording import case_changes, comparison_lines, verdict_words
from toolglass.cli.options import Format
from toolglass.cli.output import labelled, markdown, print_rows, say, wrapped
from toolglass.cli.progress import note
from toolglass.util.clock import SHORT_ID
from toolglass.util.jsonout import as_json

_STYLES = {"better": "bold green", "worse": "bold red", "undecided": "bold"}
_COLUMNS = ("a", "b", "rate", "verdict", "margin", "a_mean", "b_mean", "difference", "low", "high")
_COUNTS = ("paired_by", "pairs", "units", "left_out", "unpaired")
_CASES_LISTED = 15


def _print_transitions(found: Comparison, output: Format) -> None:
    if found.transitions:
        print()
        rows = ([before, after, len(ids)] for (before, after), ids in found.transitions.items())
        print_rows(["outcome in A", "outcome in B", "turns"], rows, output)


def _print_changed_cases(found: Comparison, output: Format) -> None:
    for title, cases in case_changes(found):
        more = "; `--format json` lists them all" if len(cases) > _CASES_LISTED else ""
        print(f"\n{title}{more}:" + "\n" * (output is Format.MD))
        rows = ([case, a[-SHORT_ID:], b[-SHORT_ID:]] for case, a, b in cases[:_CASES_LISTED])
        print_rows(["case", "exchange in A", "exchange in B"], rows, output)


def _csv_row(found: Comparison) -> list[object]:
    fields = found.as_json()
    difference = [(fields["difference"] or {}).get(key) for key in ("mean", "low", "high")]
    means = [fields[side]["mean"] for side in "ab"]
    return [
        *found.names,
        found.rate,
        found.verdict,
        found.margin,
        *means,
        *difference,
        *map(fields.get, _COUNTS),
    ]


def print_comparisons(comparisons: Sequence[Comparison], output: Format, as_data: object) -> None:
    """Prints comparisons in any format. `as_data` is what JSON prints."""
    if output is Format.JSON:
        print(as_json(as_data))
        return
    if output is Format.CSV:
        print_rows([*_COLUMNS, *_COUNTS], map(_csv_row, comparisons), output)
        for warning in dict.fromkeys(one for found in comparisons for one in found.warnings):
            note(warning)
        return
    for number, found in enumerate(comparisons):
        lines = [*comparison_lines(found), *(("warning", warning) for warning in found.warnings)]
        if number:
            print()
        if output is Format.MD:
            print(f"**{found.verdict}**: {markdown(verdict_words(found))}\n")
            print("\n".join(f"- {label}: {markdown(text)}" for label, text in lines))
        else:
            say(wrapped(f"{found.verdict}: {verdict_words(found)}", rest="  "), _STYLES[found.verdict])
            for label, text in lines:
                labelled(f"  {label}", text, "yellow" if label == "warning" else "")
        _print_changed_cases(found, output)
        _print_transitions(found, output)
