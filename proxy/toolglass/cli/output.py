"""Prints data in each format. Text from the wire stays text in a terminal, a spreadsheet and Markdown."""

import io
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from toolglass.cli.options import Format
from toolglass.util.files import destination
from toolglass.util.jsonout import as_json, plain
from toolglass.util.tables import cell_text, distinct_names, write_csv
from toolglass.util.text import clip, printable

_MARKDOWN = re.compile(r"[\\`*\[\]<>|~&#$!]|(?<![^\W_])_|_(?![^\W_])")
_CELL_CHARS = 400
LABEL = 12
"""The width of the column of labels."""


def width() -> int:
    return max(40, min(shutil.get_terminal_size().columns, 100))


def say(text: str = "", style: str = "") -> None:
    Console(soft_wrap=True).print(Text(printable(text), style=style))


def wrapped(text: str, first: str = "", rest: str | None = None) -> str:
    """Text wrapped to the terminal's width.

    Long words such as URLs stay whole, so that they can be copied.
    """
    return textwrap.fill(
        printable(text),
        width(),
        initial_indent=first,
        subsequent_indent=" " * len(first) if rest is None else rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def labelled(label: str, text: str | None, style: str = "") -> None:
    if text:
        say(wrapped(text, f"{label} ".ljust(LABEL)), style)


def markdown(value: Any) -> str:
    return " ".join(_MARKDOWN.sub(r"\\\g<0>", cell_text(value)).splitlines())


def _print_json(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    names, separator = distinct_names(columns), "[\n  "
    for row in rows:
        sys.stdout.write(separator + as_json(dict(zip(names, row, strict=True)), None))
        separator = ",\n  "
    print("[]" if separator.startswith("[") else "\n]")


def _table(columns: Sequence[str], rows: Iterable[Sequence[Any]], whole: bool) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for column in columns:
        table.add_column(Text(printable(column)), overflow="fold")
    for row in rows:
        table.add_row(
            *(Text(cell_text(value) if whole else clip(cell_text(value), _CELL_CHARS)) for value in row)
        )
    return table


def print_side_by_side(titles: Sequence[str], texts: Sequence[str], *, whole: bool) -> None:
    """Texts to compare. They are wrapped in a pipe too, or a long line would push the next text far away."""
    Console(width=None if sys.stdout.isatty() else 2 * width()).print(_table(titles, [texts], whole))


def print_rows(
    columns: Sequence[str], rows: Iterable[Sequence[Any]], output: Format, *, whole: bool = False
) -> None:
    """Unless `whole`, long cells of a table are clipped."""
    rows = ([plain(value) for value in row] for row in rows)
    if output is Format.JSON:
        _print_json(columns, rows)
    elif output is Format.CSV:
        write_csv(sys.stdout, columns, rows)
    elif output is Format.MD:
        print("| " + " | ".join(map(markdown, columns)) + " |\n|" + "---|" * len(columns))
        for row in rows:
            print("| " + " | ".join(map(markdown, row)) + " |")
    else:
        narrowest = 12 * len(columns)  # squeezed columns would be folded past reading, or dropped
        console = Console(width=max(Console().width, narrowest) if sys.stdout.isatty() else 10_000)
        console.print(_table(columns, rows, whole))


def print_counts(counts: dict[str, int], output: Format) -> None:
    if output is Format.JSON:
        print(as_json(counts))
    elif output is Format.TABLE:
        for name, number in counts.items():
            print(f"{number:>9,}  {name.replace('_', ' ')}")
    else:
        print_rows(list(counts), [list(counts.values())], output)


@contextmanager
def printing_to(path: Path | None, source: Path | None = None) -> Iterator[None]:
    """Sends what is printed to a file, if one is named. `source` is the file that is being read."""
    if path is None:
        yield
        return
    with destination(path, source) as file, redirect_stdout(io.StringIO()) as text:
        yield
        file.write(text.getvalue().encode(errors="backslashreplace"))
