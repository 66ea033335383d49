"""Comparisons as a table, and as a chart."""

from collections.abc import Mapping

from toolglass.analysis.compare.comparison import Comparison, gain_sign
from toolglass.analysis.reports.chart import Chart, ChartRow, key_words
from toolglass.analysis.reports.table import Entry, Table, pivoted, rate_title
from toolglass.analysis.stats.format import points, signed

_DIFFERENCE = "B - A in points"


def _cells(found: Comparison) -> list[tuple[Mapping[str, str | None], Comparison]]:
    return [*found.cells] or [({}, found)]


def _figures(found: Comparison) -> dict[str, str]:
    rate, measure = rate_title(found.rate), found.measure
    labels = f"{rate} in A", f"{rate} in B", f"{_DIFFERENCE} [95% interval]", "independent units", "B is"
    if measure is None:
        return dict.fromkeys(labels, "undefined")
    change = measure.difference
    difference = f"{signed(change.mean)} [{signed(change.low)}, {signed(change.high)}]"
    figures = (
        f"{points(measure.a)}%",
        f"{points(measure.b)}%",
        difference,
        f"{measure.units:,}",
        found.verdict,
    )
    return dict(zip(labels, figures, strict=True))


def _notes(found: Comparison) -> list[str]:
    notes = [f"A is {found.names[0]}, and B is {found.names[1]}."]
    notes += [f"Less {rate_title(found.rate)} is better."] if gain_sign(found.rate) < 0 else []
    notes += [f"The margin is {100 * found.margin:g} points."] if found.margin else []
    if len(found.cells) > 1:
        notes.append("Each cell is a test of its own, so among many, one may show a difference by chance.")
    return [*notes, *found.warnings]


def comparison_table(found: Comparison) -> Table:
    cells = _cells(found)
    keys = list(cells[0][0])
    entries = [Entry(key, _figures(one)) for key, one in cells]
    return pivoted(entries, keys, keys[-1] if keys else None, _notes(found))


def _mix(outcomes: Mapping[str, int]) -> dict[tuple[str, bool], int]:
    return {(name, False): number for name, number in outcomes.items()}


def comparison_chart(found: Comparison) -> Chart:
    rows = []
    for key, one in _cells(found):
        difference = one.measure.difference if one.measure else None
        rows.append(ChartRow(key_words(key), "A", [None], _mix(one.outcomes[0])))
        rows.append(
            ChartRow(
                key_words(key), "B" if difference else "B (undefined)", [difference], _mix(one.outcomes[1])
            )
        )
    notes = ["The lines are 95% intervals.", *_notes(found)]
    return Chart([f"{rate_title(found.rate)}: {_DIFFERENCE}"], rows, notes, shows_differences=True)
