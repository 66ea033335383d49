"""Rates as a table for a paper: rows by some keys, columns by another, and each figure labelled."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from toolglass.analysis.filters import NONE
from toolglass.analysis.reports.findings import stack_title
from toolglass.analysis.reports.rates import RATES, Rate
from toolglass.analysis.reports.report import Group, Report
from toolglass.analysis.reports.tallies import place_in_order
from toolglass.analysis.reports.tasks import TASK_RATES, UNSCORED
from toolglass.analysis.reports.wording import method_of
from toolglass.analysis.stats.format import Bounded, points, with_interval
from toolglass_adapters.model.codes import Blame, FlagName

TABLE_RATES = (*RATES, "tcr", "ocr", "bta", "success", "flip_rate", *TASK_RATES)
SPOILED_MARK = "\N{DAGGER}"
_SPOILED_NOTE = (
    f"{SPOILED_MARK} The stack was at fault in at least half of these requests, so the figure does not "
    "measure the model."
)
_UNDEFINED = "undefined"


class Entry(NamedTuple):
    """The figures of one group, each under its label."""

    key: Mapping[str, str | None]
    figures: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Table:
    keys: list[str]
    """They name the first cells of a row. The next is the label of its figures."""
    column_key: str | None
    columns: list[str]
    rows: list[list[str]]
    notes: list[str]

    @property
    def header(self) -> list[str]:
        return [*self.keys, "figure", *self.columns]


def shown_value(name: str, value: str | None) -> str:
    return (stack_title(value) if name == "stack" else value) or NONE


def pivoted(entries: Sequence[Entry], by: Sequence[str], column_key: str | None, notes: list[str]) -> Table:
    """Without a `column_key`, it has one column. A cell is empty where there was no such group."""
    keys = [name for name in by if name != column_key]
    values = {one.key[column_key] if column_key else "value" for one in entries}
    columns = sorted(values, key=lambda value: place_in_order(column_key or "", value))
    cells: dict[tuple[str, ...], dict[str, dict[str | None, str]]] = {}
    for entry in entries:
        row = cells.setdefault(tuple(shown_value(name, entry.key[name]) for name in keys), {})
        for label, figure in entry.figures.items():
            row.setdefault(label, {})[entry.key[column_key] if column_key else "value"] = figure
    rows = [
        [*key, label, *(figures.get(column, "") for column in columns)]
        for key, row in cells.items()
        for label, figures in row.items()
    ]
    return Table(keys, column_key, [shown_value(column_key or "", one) for one in columns], rows, notes)


def rate_title(name: str) -> str:
    return name.upper() if name in ("tcr", "ocr", "bta") else name.replace("_", " ")


def rate_named(group: Group, name: str) -> Bounded | None:
    if name in RATES:
        return group.rates[name]
    if name == "success":
        return group.success
    holder = group.tasks if name in TASK_RATES else group.pollution if name == "flip_rate" else group.accuracy
    found: Bounded | None = getattr(holder, name, None)
    return found


def main_rates(report: Report) -> list[str]:
    """The leading rate, and those of gold and rewards that any group has."""
    scores = ("tcr", "ocr", "bta", "success", "flip_rate", "recovery")
    return [
        report.leading_rate,
        *(one for one in scores if any(rate_named(group, one) for group in report.groups)),
    ]


def is_spoiled(group: Group) -> bool:
    """The paper's rule counts prose against a model that never saw the tools."""
    at_fault = sum(group.blames.get(Blame.STACK, {}).values())
    return 2 * min(group.failed, max(at_fault, group.flags.get(FlagName.TOOLS_DROPPED, 0))) >= group.turns > 0


def _figures(group: Group, names: Iterable[str], unit: str) -> Iterator[tuple[str, str]]:
    mark = SPOILED_MARK * is_spoiled(group)
    for name in names:
        rate, title = rate_named(group, name), rate_title(name)
        if name in RATES:
            pooled = f"{points(rate.pooled)}% ({rate.hits:,}/{rate.n:,})" if isinstance(rate, Rate) else None
            yield f"{title}, pooled (hits/turns)", (pooled or _UNDEFINED) + mark
        label = f"{title}, mean by {unit}" if name in RATES else title
        yield f"{label} [95% interval]", (with_interval(rate) if rate else _UNDEFINED) + mark


def report_table(report: Report) -> Table:
    """By the report's own `pivot` and `rates`."""
    names, unit = report.rates or main_rates(report), "seed" if report.is_by_seed else "episode"
    entries = [Entry(group.key, dict(_figures(group, names, unit))) for group in report.groups]
    notes = [method_of(report), *report.gap_notes()]
    if any(figure.startswith(_UNDEFINED) for one in entries for figure in one.figures.values()):
        notes.append("A rate is undefined where nothing counts in it, as when every request was refused.")
    notes += [_SPOILED_NOTE] if any(map(is_spoiled, report.groups)) else []
    if report.ci == "bootstrap" and any(group.episodes < 30 for group in report.groups):
        notes.append(f"Bootstrap intervals are far too narrow on so few {unit}s.")
    tasks = [group.tasks for group in report.groups if group.tasks]
    if unscored := sum(one.endings.get(ending, 0) for one in tasks for ending in UNSCORED):
        notes.append(
            f"Success leaves out {unscored:,} of {sum(one.episodes for one in tasks):,} tasks, which the "
            "stack or the MCP server spoiled, or which were stopped."
        )
    if runs := report.pooled_runs():
        notes.append(f"The scores pool {len(runs)} runs.")
    return pivoted(entries, report.by, report.pivot, notes)
