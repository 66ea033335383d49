"""`compare`: whether one run or group is better than another."""

from toolglass.analysis.compare.comparison import Comparison
from toolglass.analysis.compare.table import comparison_chart
from toolglass.analysis.stats.sampling import Budget
from toolglass.api.figures import check_figure, write_figure
from toolglass.api.handle import Handle
from toolglass.errors import Option, ToolglassError
from toolglass.store.query.comparison import build_comparison
from toolglass.store.query.selection import Selection
from toolglass.util import defaults, parsing
from toolglass.util.files import FilePath
from toolglass.util.parsing import OneOrMore


def budget_from(given: int | str | None) -> Budget | None:
    try:
        return None if given is None else Budget.parse(given)
    except ValueError as error:
        raise ToolglassError(Option("budget"), f": {error}") from None


def compare(
    self: Handle,
    a: str,
    b: str,
    *,
    rate: str | None = None,
    margin: float | str = defaults.MARGIN,
    budget: int | str | None = None,
    strata: str = defaults.STRATA,
    pivot: OneOrMore | None = None,
    figure: FilePath | None = None,
) -> Comparison:
    """Whether `b` is better or worse than `a` on a rate by more than `margin`, or that the data cannot tell.

    Each is a run, or a group such as `model=granite,channel=native`. With a `budget`, the answer comes from
    so many tasks, once each group of `strata` has its share. With no `rate`, gold or rewards lead if both
    sides have them, and otherwise `delivered`. With `pivot`, its `cells` compare the two within each group of
    those keys. `figure` is a file to draw the differences in.
    """
    check_figure(figure)
    size, share, keys = parsing.margin(margin), budget_from(budget), parsing.keys(pivot or ())
    with self.connected() as database:
        found = build_comparison(database, Selection(a), Selection(b), rate, size, share, strata, keys)
    if figure:
        write_figure(comparison_chart(found), figure)
    return found
