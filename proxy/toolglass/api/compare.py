"""`compare`: whether one run or group is better than another."""

from toolglass.analysis.compare.comparison import Comparison
from toolglass.analysis.stats.sampling import Budget
from toolglass.api.handle import Handle
from toolglass.errors import Option, ToolglassError
from toolglass.store.query.comparison import build_comparison
from toolglass.store.query.selection import Selection
from toolglass.util import defaults, parsing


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
) -> Comparison:
    """Whether `b` is better or worse than `a` on a rate by more than `margin`, or that the data cannot tell.

    Each is a run, or a group such as `model=granite,channel=native`. With a `budget`, the answer comes from
    so many tasks, once each group of `strata` has its share. With no `rate`, gold or rewards lead if both
    sides have them, and otherwise `delivered`.
    """
    size, share = parsing.margin(margin), budget_from(budget)
    with self.connected() as database:
        return build_comparison(database, Selection(a), Selection(b), rate, size, share, strata)
