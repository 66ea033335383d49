"""Lays a call out as text, with the part that is wrong marked, and beside its gold."""

import json
import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from toolglass.analysis.detail.wrote_and_got import Pieces
from toolglass.analysis.scoring.turn import STAGES
from toolglass.util.jsonout import as_json
from toolglass.util.text import clip
from toolglass.verdicts.calls import CheckedCall, problem_in
from toolglass.verdicts.schemas import violations
from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.model.turn import Call
from toolglass_adapters.wire.json_paths import walk
from toolglass_adapters.wire.jsonio import JsonObject, loads

_MARK = "\0here\0"
_AROUND, _MOST_MARKS = 12, 20
_BROKEN_PART = re.compile(r".[^,}\]\n]{0,40}", re.S)
_CONTEXT = 2000
_WHAT_IS_WRONG = dict(
    zip(STAGES, ("no answer", "whether to call", "syntax", "tool", "argument names", "values"), strict=True)
)


class Marked(NamedTuple):
    before: str
    wrong: str = ""
    after: str = ""

    def clipped(self) -> "Marked":
        before = self.before if len(self.before) <= _CONTEXT else "…" + self.before[-_CONTEXT:]
        rest = (part if len(part) <= _CONTEXT else part[:_CONTEXT] + "…" for part in (self.wrong, self.after))
        return Marked(before, *rest)


def _where_it_breaks(call: Call) -> Marked:
    """All of it, if it is not a case of bad JSON."""
    if "not JSON" not in (call.problem or ""):
        return Marked("", call.raw)
    text = call.raw + call.rest
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        start = error.pos if text[error.pos :].strip() else max(0, len(text) - _AROUND)
        if error.msg.startswith("Expecting ','") and text[start - 1] == '"':  # a quote that is not escaped
            start -= 1
        end = found.end() if (found := _BROKEN_PART.match(text, start)) else len(text)
        return Marked(text[:start], text[start:end], text[end:])
    except (ValueError, RecursionError):
        pass
    return Marked("", call.raw)


def _swapped(value: Any, path: Sequence[str | int]) -> tuple[Any, Any]:
    """A copy with `_MARK` at the end of the path, and what stood there."""
    if not path or (isinstance(value, dict) and path[0] not in value):
        return _MARK, value
    copy = value.copy()
    copy[path[0]], found = _swapped(value[path[0]], path[1:])
    return copy, found


def marked_arguments(checked: CheckedCall) -> Marked:
    arguments = checked.call.arguments
    if arguments is None:
        return _where_it_breaks(checked.call).clipped()
    if checked.fault != Outcome.INVALID_ARGUMENTS:
        return Marked("", "", as_json(arguments)).clipped()
    rest, wrong = _swapped(arguments, checked.path)
    before, _, after = as_json(rest).partition(as_json(_MARK))
    return Marked(before, as_json(wrong, None if checked.path else 2), after).clipped()


def all_marked(checked: CheckedCall, schema: JsonObject | None) -> tuple[Pieces, list[str | None]]:
    """A call's arguments with every wrong value marked, and what is wrong with each."""
    is_invalid = checked.fault == Outcome.INVALID_ARGUMENTS and checked.keywords
    errors = (
        violations(schema, checked.arguments, _MOST_MARKS)
        if schema and checked.arguments and is_invalid
        else []
    )
    paths = {tuple(error.instance_path) for error in errors} - {()}
    problems: list[str | None] = [*map(problem_in, errors)] or [checked.problem]
    if len(errors) < 2 or not paths:
        before, wrong, after = marked_arguments(checked)
        return [(before, False), (wrong, True), (after, False)], problems
    rest, wrongs = checked.arguments, []
    for path, _ in walk(checked.arguments):  # in the order of the text
        if path in paths and not any(path[:size] in paths for size in range(len(path))):
            rest, value = _swapped(rest, path)
            wrongs.append(as_json(value, None))
    pieces: Pieces = []
    for between, wrong in zip_longest(as_json(rest).split(as_json(_MARK)), wrongs, fillvalue=""):
        pieces += [(clip(between, _CONTEXT), False), (clip(wrong, _CONTEXT), True)]
    return pieces, problems


def _gold_lines(call: JsonObject) -> list[str]:
    def line(name: str, values: list[object]) -> str:
        mark = "?" if name in call["optional"] else ""
        right = ["any value"] if name in call.get("any", ()) else [as_json(value, None) for value in values]
        return f"  {name}{mark} = " + " | ".join(right)

    return [call["name"], *(line(name, values) for name, values in call["allowed"].items())]


def _actual_lines(call: JsonObject) -> list[str]:
    if call["arguments"] is None:
        return [call["name"], "  (does not parse)"]
    return [
        call["name"],
        *(f"  {name} = {as_json(value, None)}" for name, value in loads(call["arguments"]).items()),
    ]


def against_gold(score: JsonObject) -> str:
    """A row of `v_scores`, in a few words."""
    if score["correct"] is None:
        return "not scored"
    return "right" if score["correct"] else f"wrong ({_WHAT_IS_WRONG[score['failed_stage']]})"


def gold_beside_actual(score: JsonObject, calls: list[JsonObject]) -> tuple[str, str, str]:
    """The verdict, the gold and the calls, from rows of `v_scores` and `v_calls`."""
    verdict = {1: "right", 0: f"wrong at {score['failed_stage']}"}.get(
        score["correct"], "not scored: not served"
    )
    gold = [line for call in loads(score["gold"]) for line in _gold_lines(call)]
    actual = [line for call in calls for line in _actual_lines(call)]
    return (
        f"{score['case_id']} of {score['suite']}: {verdict}",
        "\n".join(gold) or "(no call)",
        "\n".join(actual) or "(no call)",
    )
