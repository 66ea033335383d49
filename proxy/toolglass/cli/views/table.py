"""Lays out a table of rates, also as LaTeX."""

import re
from collections.abc import Iterator, Sequence

from toolglass.analysis.reports.table import Table
from toolglass.cli.options import Format, TableFormat
from toolglass.cli.output import markdown, print_rows, say, wrapped
from toolglass.cli.progress import note
from toolglass.util.text import printable

_LATEX = {
    **{char: f"\\{char}" for char in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the end of a row, these would be read as its options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\N{DAGGER}": r"$^\dagger$",
}
_RANGE = re.compile(r"(?<=\d)-(?=[\d.]+\{\]\})")
_MINUS = re.compile(r"(?:^|(?<=\{\[\})|(?<=, ))-(?=\d)")


def latex(text: str) -> str:
    plain = " ".join(printable(text).split())
    return "".join(_LATEX.get(char, char) for char in plain)


def _figure_in_latex(text: str) -> str:
    return _MINUS.sub("$-$", _RANGE.sub("--", latex(text)))


def _without_repeats(table: Table) -> Iterator[list[str]]:
    """A key is blank where it and those before it are as in the row above."""
    size, above = len(table.keys), list[str]()
    for row in table.rows:
        yield ["" if n < size and row[: n + 1] == above[: n + 1] else cell for n, cell in enumerate(row)]
        above = row


def _latex_row(cells: Sequence[str]) -> str:
    return "    " + " & ".join(cells) + r" \\"


def _latex_lines(table: Table) -> Iterator[str]:
    """It needs only `graphicx`, which shrinks a wide table to the page."""
    labels = len(table.keys) + 1
    yield r"% Needs \usepackage{graphicx}"
    yield r"\begin{table}"
    yield r"  \centering"
    yield r"  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"  \begin{{tabular}}{{{'l' * labels}{'r' * len(table.columns)}}}"
    yield r"    \hline"
    if table.column_key:
        over = rf"\multicolumn{{{len(table.columns)}}}{{c}}{{{latex(table.column_key)}}}"
        yield _latex_row([*[""] * labels, over])
    yield _latex_row(list(map(latex, table.header)))
    for number, row in enumerate(_without_repeats(table)):
        if not number or any(row[: labels - 1]):
            yield r"    \hline"
        yield _latex_row([*map(latex, row[:labels]), *map(_figure_in_latex, row[labels:])])
    yield r"    \hline"
    yield r"  \end{tabular}}"
    yield rf"  \caption{{{latex(' '.join(table.notes))}}}"
    yield r"  \label{tab:toolglass}"
    yield r"\end{table}"


def print_table(table: Table, output: TableFormat) -> None:
    if output is TableFormat.LATEX:
        print("\n".join(_latex_lines(table)))
        return
    rows = table.rows if output is TableFormat.CSV else _without_repeats(table)
    print_rows(table.header, rows, Format(output))
    if output is TableFormat.CSV:
        note(" ".join(table.notes))
    elif output is TableFormat.MD:
        print("\n" + markdown(" ".join(table.notes)))
    else:
        say("\n" + wrapped(" ".join(table.notes)), "dim")
