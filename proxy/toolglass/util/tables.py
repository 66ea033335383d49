"""Rows as text. What came from the wire stays text, in a spreadsheet too."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import IO, Any

from toolglass.util.jsonout import as_json, plain
from toolglass.util.text import printable

_FORMULA = re.compile(r"\s*[=+\-@]|\t")


def cell_text(value: Any) -> str:
    if isinstance(value, list | dict):
        return as_json(value, None)
    return "" if value is None else printable(str(value))


def _csv_cell(value: Any) -> str:
    text = cell_text(value)
    return "'" + text if isinstance(value, str) and _FORMULA.match(text) else text


def distinct_names(columns: Sequence[str]) -> list[str]:
    """Column names made unique.

    A join can give two columns one name, and an object would keep only the last.
    """
    names: list[str] = []
    for column in columns:
        name, copy = column, 1
        while name in names:
            copy += 1
            name = f"{column}_{copy}"
        names.append(name)
    return names


def write_csv(file: IO[str], columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_csv_cell, columns))
    writer.writerows([_csv_cell(plain(value)) for value in row] for row in rows)
