"""Rewards for episodes, from JSON records or from a table as a spreadsheet saves it."""

import csv
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from toolglass_adapters.formats.records import RecordError, label
from toolglass_adapters.wire.jsonio import JsonObject

_COLUMNS = {
    "reward": ("reward", "score", "success", "passed"),
    "episode": ("episode", "episode_id", "episode_name", "name", "id"),
    "task": ("case", "case_id", "task", "task_id"),
    "trial": ("trial", "repeat"),
    "run": ("run",),
}
_TRUTH = dict.fromkeys(("true", "yes", "y", "pass"), 1.0) | dict.fromkeys(("false", "no", "n", "fail"), 0.0)
_NUMBER = re.compile(r"([+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?) ?(%?)")


@dataclass(frozen=True, slots=True)
class Reward:
    value: float
    episode: str | None
    task: str | None
    trial: int | None
    run: str | None


def _column(name: str) -> str:
    return re.sub(r"[\s\-]+", "_", name.strip().lower())


def _by_meaning(record: JsonObject) -> JsonObject:
    cells = {
        _column(key): value.strip() if isinstance(value, str) else value for key, value in record.items()
    }
    if cells.keys() & set(_COLUMNS["task"]):  # beside a task, these are more likely a row's own
        cells = {key: value for key, value in cells.items() if key not in ("id", "name")}
    return {
        meaning: cells[found]
        for meaning, names in _COLUMNS.items()
        if (found := next((name for name in names if name in cells), None))
    }


def holds_rewards(record: JsonObject) -> bool:
    found = _by_meaning(record)
    return "reward" in found and ("episode" in found or "task" in found)


def _number(value: object, name: str) -> float:
    text = str(value).lower().replace("\u2212", "-")
    if text in _TRUTH:
        return _TRUTH[text]
    found = _NUMBER.fullmatch(text)
    number = float(found[1].replace(",", ".")) / (100 if found[2] else 1) if found else math.nan
    if not math.isfinite(number):
        raise RecordError(
            f"the {name} is empty" if value in (None, "") else f"the {name} {value!r} is not a number"
        )
    return number


def read_reward(record: JsonObject) -> Reward:
    found = _by_meaning(record)
    episode, task = label(found, "episode"), label(found, "task")
    if episode is None and task is None:
        raise RecordError("it names no episode or case")
    trial = None if found.get("trial") in (None, "") else int(_number(found["trial"], "trial"))
    return Reward(_number(found.get("reward"), "reward"), episode, task, trial, label(found, "run"))


def _header(line: str) -> tuple[str, list[str]] | None:
    for delimiter in ",;\t|":
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        if holds_rewards(dict.fromkeys(cells)):
            return delimiter, cells
    return None


def table_records(lines: Iterable[str]) -> Iterator[tuple[int, JsonObject | RecordError]]:
    """The rows under the first line that is a header. Titles above it and blank rows are passed over."""
    rest, above = iter(lines), 0
    try:
        for above, line in enumerate(rest, 1):  # noqa: B007 (the count is used after the loop)
            if header := _header(line):
                break
        else:
            yield 1, RecordError("no row is a header with a reward column and an episode or case column")
            return
        delimiter, names = header
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            if any(cell.strip() for cell in cells[len(names) :]):
                problem = "it has more cells than the header; quote a decimal comma, or use semicolons"
                yield above + reader.line_num, RecordError(problem)
            elif any(cell.strip(" \x1a") for cell in cells) and cells != names:
                yield above + reader.line_num, dict(zip(names, cells, strict=False))
    except csv.Error as error:
        yield above, RecordError(f"the table cannot be read past here: {error}")
