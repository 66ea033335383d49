"""What a figure shows: a row for each group, with its rates and its mix of outcomes."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from toolglass.analysis.reports.report import Report
from toolglass.analysis.reports.table import (
    SPOILED_MARK,
    is_spoiled,
    main_rates,
    rate_named,
    rate_title,
    report_table,
    shown_value,
)
from toolglass.analysis.stats.format import Bounded
from toolglass_adapters.model.codes import Blame


class ChartRow(NamedTuple):
    section: str
    """Neighbours that share it stand together."""
    label: str
    values: list[Bounded | None]
    """One for each panel."""
    outcomes: Mapping[tuple[str, bool], int]
    """By the outcome, and whether it was the stack's fault."""


class Chart(NamedTuple):
    panels: list[str]
    rows: list[ChartRow]
    notes: list[str]
    shows_differences: bool = False


def key_words(key: Mapping[str, str | None]) -> str:
    return ", ".join(
        f"seed {value}" if name == "seed" and value else shown_value(name, value)
        for name, value in key.items()
    )


def report_chart(report: Report) -> Chart:
    names, rows = report.rates or main_rates(report), []
    last = report.pivot or next(reversed(report.by), "")
    for group in report.groups:
        outcomes = Counter[tuple[str, bool]]()
        for blame, counts in group.blames.items():
            outcomes.update({(outcome, blame == Blame.STACK): number for outcome, number in counts.items()})
        section = key_words({name: value for name, value in group.key.items() if name != last})
        label = key_words({last: group.key[last]}) if last else "all traffic"
        values = [rate_named(group, name) for name in names]
        rows.append(ChartRow(section, label + SPOILED_MARK * is_spoiled(group), values, outcomes))
    order = list(dict.fromkeys(row.section for row in rows))
    rows.sort(key=lambda row: order.index(row.section))
    return Chart([f"{rate_title(name)} (%)" for name in names], rows, report_table(report).notes)
