"""Lays out what `explain` found, and what that changed."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, fields

from toolglass.analysis.detail.exchange import ExchangeDetail
from toolglass.analysis.detail.explanation import Statement, cautions, statements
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


def _as_json(before: ExchangeDetail, after: ExchangeDetail) -> JsonObject:
    found = list(statements(after.facts))
    return {
        **{key: after.row[key] for key in ("id", "outcome", "blame", "reason", "fix")},
        "flags": after.flags,
        "before": {"blame": before.row["blame"], "flags": _flags(before)},
        "evidence": [asdict(one) for one in found],
        "notes": cautions(found),
    }


def print_explanations(
    pairs: Sequence[tuple[ExchangeDetail, ExchangeDetail]], output: Format, full: bool, *, single: bool
) -> None:
    """Each pair is an exchange before and after it was explained."""
    if output is Format.JSON:
        explained = [_as_json(*pair) for pair in pairs]
        print(as_json(explained[0] if single else explained))
    elif output is not Format.TABLE:
        rows = (
            [after.row["id"], after.row["outcome"], after.row["blame"], *astuple(one)]
            for _, after in pairs
            for one in statements(after.facts)
        )
        print_rows(["id", "outcome", "blame", *(one.name for one in fields(Statement))], rows, output)
    else:
        for number, (before, after) in enumerate(pairs):
            if number:
                say("\n" + "-" * 40 + "\n", "dim")
            print_summary(after)
            print_evidence(after.facts, full)
            labelled("settled", _change(before, after), "bold")
