"""Lays out the scorecard."""

from toolglass.analysis.reports.report import Group, Report
from toolglass.analysis.reports.scorecard import PARTS, Cell
from toolglass.analysis.reports.terms import scorecard_terms
from toolglass.analysis.reports.wording import SCORECARD_LEGEND, marks_of, spoiled_words, title_of
from toolglass.analysis.stats.format import points, with_interval
from toolglass.cli.options import Format
from toolglass.cli.output import labelled, markdown, print_rows, say, wrapped
from toolglass.cli.progress import note
from toolglass.util.text import clip

_WIDTH = 14


def _words(cell: Cell) -> list[str]:
    parts = [with_interval(rate) if rate else "missing" for rate in cell.parts.values()]
    partial_mark = "*" if cell.weight < 1 else ""
    return [*parts, f"{points(cell.score.mean)}%{partial_mark}" if cell.score else "missing"]


def _remarks(cell: Cell) -> str:
    unanswered = f"{cell.unanswered:,} unanswered" if cell.unanswered else ""
    return ", ".join(filter(None, [marks_of(cell), unanswered]))


def _print_group(group: Group) -> None:
    cells = group.scorecard or []
    width = min(30, max(len(cell.tool) for cell in cells)) + 2
    say(wrapped(title_of(group), rest="  "), "bold")
    say(" " * (width + 2) + "".join(part.replace("_", " ").ljust(_WIDTH) for part in PARTS) + "score", "dim")
    for cell in cells:
        *parts, score = _words(cell)
        graded = "".join(f"{part} ".ljust(_WIDTH) for part in parts) + f"{score:<7}{_remarks(cell)}"
        line = f"  {clip(cell.tool, width - 2):<{width}}{spoiled_words(cell) if cell.spoiled else graded}"
        say(line.rstrip(), "red" if cell.spoiled else "yellow" if cell.marks else "")
    say()


def _csv_row(group: Group, cell: Cell) -> list[object]:
    ends = [
        rate and getattr(rate, end)
        for rate in (*cell.parts.values(), cell.score)
        for end in ("mean", "low", "high")
    ]
    return [
        *group.key.values(),
        cell.tool,
        *ends,
        cell.weight,
        marks_of(cell),
        cell.spoiled,
        cell.trials,
        cell.unanswered,
    ]


def print_scorecard(report: Report, output: Format) -> None:
    groups = [group for group in report.groups if group.scorecard]
    cells = [(group, cell) for group in groups for cell in group.scorecard or []]
    terms = scorecard_terms(report.scorecard_rules) if report.scorecard_rules else {}
    if not groups:
        note("No turn has gold and no task was run, so there is no scorecard. `toolglass run` makes one.")
    elif output is Format.CSV:
        ends = [f"{part}_{end}" for part in (*PARTS, "score") for end in ("mean", "low", "high")]
        columns = [*report.by, "tool", *ends, "weight", "marks", "spoiled", "trials", "unanswered"]
        print_rows(columns, (_csv_row(*pair) for pair in cells), output)
    elif output is Format.MD:
        rows = (
            [
                title_of(group),
                cell.tool,
                *([""] * 5 + [spoiled_words(cell)] if cell.spoiled else [*_words(cell), _remarks(cell)]),
            ]
            for group, cell in cells
        )
        print_rows(
            ["group", "tool", *(part.replace("_", " ") for part in PARTS), "score", "marks"], rows, output
        )
        print("\n" + markdown(SCORECARD_LEGEND) + "\n")
        print("\n".join(f"- **{term}**: {markdown(meaning)}" for term, meaning in terms.items()))
    else:
        for group in groups:
            _print_group(group)
        say(wrapped(SCORECARD_LEGEND), "dim")
        for term, meaning in terms.items():
            labelled(term, meaning, "dim")
