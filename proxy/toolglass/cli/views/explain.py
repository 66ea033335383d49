"""Lays out what `explain` found, and what that changed."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, fields

from toolglass.analysis.detail.exchange import ExchangeDetail
from toolglass.analysis.detail.explanation import Statement, cautions
from toolglass.api.explain import Explanation
from toolglass.cli.options import Format
from toolglass.cli.output import labelled, print_rows, say
from toolglass.cli.views.show import print_evidence, print_summary
from toolglass.util.jsonout import as_json
from toolglass_adapters.wire.jsonio import JsonObject


def _flags(detail: ExchangeDetail) -> list[str]:
    return [flag["flag"] for flag in detail.flags]


def _change(before: ExchangeDetail, after: ExchangeDetail) -> str:
    changes = [f"flag {flag} was added" for flag in _flags(after) if flag not in _flags(before)]
    changes += [f"flag {flag} was withdrawn" for flag in _flags(before) if flag not in _flags(after)]
    if before.row["blame"] != after.row["blame"]:
        changes.append(
            f"the blame went from {before.row['blame'] or 'nobody'} to {after.row['blame'] or 'nobody'}"
        )
    return "; ".join(changes) or "the blame and flags are as they were"


def _as_json(explained: Explanation) -> JsonObject:
    before, after, found = explained.before, explained.after, explained.evidence
    return {
        **{key: after.row[key] for key in ("id", "outcome", "blame", "reason", "fix")},
        "basis": after.row["basis"],
        "tested_fix": explained.tested_fix,
        "flags": after.flags,
        "before": {"blame": before.row["blame"], "flags": _flags(before)},
        "evidence": [asdict(one) for one in found],
        "notes": cautions(found),
    }


def _print_one(explained: Explanation, full: bool) -> None:
    """It ends with the cause and the fix."""
    after = explained.after
    print_summary(after, with_advice=False)
    print_evidence(after.facts, full)
    say()
    labelled("settled", _change(explained.before, after), "bold")
    labelled("cause", after.row["reason"] or "No fault was found.", "bold")
    labelled("fix", after.row["fix"])


def print_explanations(found: Sequence[Explanation], output: Format, full: bool, *, single: bool) -> None:
    if output is Format.JSON:
        explained = list(map(_as_json, found))
        print(as_json(explained[0] if single else explained))
    elif output is not Format.TABLE:
        rows = (
            [*(explained.after.row[key] for key in ("id", "outcome", "blame")), *astuple(one)]
            for explained in found
            for one in explained.evidence
        )
        print_rows(["id", "outcome", "blame", *(one.name for one in fields(Statement))], rows, output)
    else:
        for number, one in enumerate(found):
            if number:
                say("\n" + "-" * 40 + "\n", "dim")
            _print_one(one, full)
