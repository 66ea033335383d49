"""Draws a chart with matplotlib. Only this module needs the extra `plots`."""

import textwrap
import warnings
from itertools import groupby
from typing import IO, Any

from toolglass.analysis.reports.chart import Chart, ChartRow
from toolglass.util.extras import needing_extra
from toolglass.util.text import clip, printable
from toolglass.verdicts.outcomes import NAMES
from toolglass_adapters.model.codes import Outcome

with needing_extra("plots", "A figure", "matplotlib"):
    import matplotlib
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

# Paul Tol's muted colours, which stay apart in common colour blindness.
_COLOURS: dict[str, str] = {
    Outcome.VALID_CALL: "#44aa99",
    Outcome.TEXT_CALL: "#88ccee",
    Outcome.PROSE: "#dddddd",
    Outcome.GATED: "#cc6677",
    Outcome.INVALID_ARGUMENTS: "#ddcc77",
    Outcome.MALFORMED_CALL: "#999933",
    Outcome.UNKNOWN_TOOL: "#aa4499",
    Outcome.EMPTY: "#882255",
    Outcome.TRUNCATED: "#332288",
}
_SPARE_COLOURS = ("#117733", "#ee8866", "#777777", "#663333", "#225555", "#ffaabb", "#bbcc33", "#222255")
_HATCH = "////"
_STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,  # a name from the wire may hold `$`
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "toolglass",
    "hatch.linewidth": 0.5,
    **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
}
_ROW_IN, _PANEL_IN, _LINE_IN = 0.21, 2.0, 0.15
_DPI, _MOST_PIXELS = 200, 20_000


def _places(rows: list[ChartRow]) -> tuple[list[int], list[tuple[str, bool]]]:
    """Each row's line, and the label of every line with whether it heads a section."""
    places, labels = [], list[tuple[str, bool]]()
    for section, alike in groupby(rows, lambda row: row.section):
        labels += [(section, True)] if section else []
        for row in alike:
            places.append(len(labels))
            labels.append((row.label, False))
    return places, [(clip(printable(text), 60), is_heading) for text, is_heading in labels]


def _draw_rates(axes: Axes, chart: Chart, panel: int, places: list[int]) -> None:
    for place, row in zip(places, chart.rows, strict=True):
        if (value := row.values[panel]) is not None:
            axes.plot(
                [100 * value.low, 100 * value.high],
                [place] * 2,
                "|-",
                color="#444444",
                linewidth=1.2,
                markersize=5,
            )
            axes.plot(100 * value.mean, place, "o", color="black", markersize=4.5)
        elif not chart.shows_differences:
            axes.text(50, place, "undefined", color="#777777", ha="center", va="center", fontsize=8)
    if chart.shows_differences:
        axes.axvline(0, color="#777777", linewidth=0.8, linestyle="--")
    axes.set(xlim=(-105 if chart.shows_differences else -5, 105), title=chart.panels[panel])
    axes.set_xticks(range(-100, 101, 50) if chart.shows_differences else range(0, 101, 25))
    axes.grid(axis="x", color="#e6e6e6")


def _draw_outcomes(axes: Axes, rows: list[ChartRow], places: list[int]) -> list[Patch]:
    """Gives the legend's entries."""
    seen = [name for name in NAMES if any(name == one for row in rows for one, _ in row.outcomes)]
    seen.sort(key=lambda name: list(_COLOURS).index(name) if name in _COLOURS else len(_COLOURS))
    spare = iter(_SPARE_COLOURS * len(NAMES))
    colours = {name: _COLOURS.get(name) or next(spare) for name in seen}
    for place, row in zip(places, rows, strict=True):
        total, start = sum(row.outcomes.values()), 0.0
        for (name, is_the_stacks), number in sorted(
            row.outcomes.items(), key=lambda one: (seen.index(one[0][0]), one[0][1])
        ):
            size = 100 * number / total
            hatch = _HATCH * is_the_stacks
            axes.barh(
                place, size, 0.75, start, color=colours[name], hatch=hatch, edgecolor="#333333", linewidth=0
            )
            start += size
        if total:
            axes.text(102, place, f"{total:,}", va="center", fontsize=8, color="#555555")
    axes.set(xlim=(0, 112), xticks=range(0, 101, 25), title="outcomes (%), and requests")
    entries = [Patch(color=colour, label=name) for name, colour in colours.items()]
    if any(is_the_stacks for row in rows for _, is_the_stacks in row.outcomes):
        entries.append(Patch(facecolor="white", edgecolor="#333333", hatch=_HATCH, label="the stack's fault"))
    return entries


def _figure(chart: Chart) -> Figure:
    places, labels = _places(chart.rows)
    width = 3.6 + _PANEL_IN * len(chart.panels) + 0.065 * max(len(text) for text, _ in labels)
    caption = textwrap.fill(printable(" ".join(chart.notes)), int(width * 16))
    lines = caption.count("\n") + 1
    figure = Figure(figsize=(width, 1.3 + _ROW_IN * len(labels) + _LINE_IN * lines), layout="constrained")
    *of_rates, of_outcomes = figure.subplots(
        1, len(chart.panels) + 1, sharey=True, width_ratios=[*[1] * len(chart.panels), 1.6]
    )
    for panel, axes in enumerate(of_rates):
        _draw_rates(axes, chart, panel, places)
    entries = _draw_outcomes(of_outcomes, chart.rows, places)
    of_rates[0].set_yticks(range(len(labels)), [text for text, _ in labels])
    of_rates[0].set_ylim(len(labels) - 0.4, -0.6)
    for label, (_, is_heading) in zip(of_rates[0].get_yticklabels(), labels, strict=True):
        label.set_fontweight("bold" if is_heading else "normal")
    for axes in figure.axes:
        axes.tick_params(axis="y", length=0)
        axes.title.set_fontsize(9)
    figure.legend(
        handles=entries, loc="outside upper center", ncols=min(len(entries), int(width / 1.5)), frameon=False
    )
    figure.supxlabel(caption, x=0.01, ha="left", fontsize=8)
    return figure


def draw(chart: Chart, file: IO[bytes], kind: str) -> None:
    """`kind` is `svg`, `pdf` or `png`. The same chart gives the same bytes."""
    undated: Any = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a box in the figure shows it
        figure = _figure(chart)
        figure.savefig(
            file, format=kind, metadata=undated, dpi=min(_DPI, _MOST_PIXELS / figure.get_figheight())
        )
