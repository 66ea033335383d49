"""The file of a figure, and the keys of a table."""

from importlib import import_module
from pathlib import Path

from toolglass.analysis.reports.chart import Chart
from toolglass.errors import Option, ToolglassError
from toolglass.util import parsing
from toolglass.util.files import FilePath, destination
from toolglass.util.parsing import OneOrMore

_KINDS = ("svg", "pdf", "png")
_MOST_ROWS = 300


def check_figure(figure: FilePath | None) -> None:
    """Raises now, before any long work, if it could not be drawn afterwards."""
    if figure is None:
        return
    if (path := Path(figure)).suffix[1:].lower() not in _KINDS:
        raise ToolglassError(Option("figure"), f" {path} must end in .svg, .pdf or .png")
    if not path.parent.is_dir():
        raise ToolglassError(f"cannot write {path}: there is no folder {path.parent}")
    import_module("toolglass.api.drawing")


def write_figure(chart: Chart, figure: FilePath) -> None:
    from toolglass.api.drawing import draw

    if not chart.rows:
        raise ToolglassError("no turn that counts in a rate matches, so there is nothing to draw")
    if len(chart.rows) > _MOST_ROWS:
        raise ToolglassError(f"{len(chart.rows):,} rows are too many to draw; group by fewer keys, or filter")
    with destination(figure) as file:
        draw(chart, file, Path(figure).suffix[1:].lower())


def pivot_keys(by: OneOrMore, pivot: OneOrMore | None) -> tuple[list[str], str | None]:
    """The keys to group by, and the one for the columns: a pivot's last. Any others of it are the rows."""
    *rows, column = parsing.keys(pivot or ()) or [""]
    if not column:
        return parsing.keys(by), None
    return [*(name for name in rows or parsing.keys(by) if name != column), column], column
