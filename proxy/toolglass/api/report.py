"""`report`: outcomes, rates and findings."""

from functools import cache
from threading import Thread
from typing import Literal, TypeAlias, Unpack, get_args

from toolglass.analysis.compare.pairing import checked_rate
from toolglass.analysis.filters import Filters
from toolglass.analysis.reports.chart import report_chart
from toolglass.analysis.reports.report import Report
from toolglass.analysis.reports.table import TABLE_RATES
from toolglass.analysis.stats.intervals import warm_up
from toolglass.api.figures import check_figure, pivot_keys, write_figure
from toolglass.api.handle import Handle, Senders, filters_from
from toolglass.config.sections import Scorecard, revised
from toolglass.errors import ToolglassError
from toolglass.store.db.database import Database
from toolglass.store.query.report import build_report
from toolglass.store.write.saved_rates import save_report
from toolglass.util import defaults, parsing
from toolglass.util.files import FilePath
from toolglass.util.parsing import OneOrMore, When

Rule: TypeAlias = Literal["default", "paper", "bfcl"]
IntervalMethod: TypeAlias = Literal["beta", "bootstrap"]


@cache
def warm_up_meanwhile(method: str) -> None:
    """Imports what intervals need while the database counts."""
    Thread(target=warm_up, args=[method]).start()


def report_of(
    database: Database,
    filters: Filters,
    by: OneOrMore = defaults.BY,
    rule: Rule = defaults.RULE,
    ci: IntervalMethod | None = None,
    scorecard: Scorecard | None = None,
    whole: Filters | None = None,
) -> Report:
    parsing.check_choice(rule, get_args(Rule), "rule")
    method = ci or ("bootstrap" if rule == "paper" else "beta")
    parsing.check_choice(method, get_args(IntervalMethod), "ci")
    if scorecard and not any(scorecard.weights.model_dump().values()):
        raise ToolglassError("scorecard.weights: at least one must be above 0")
    warm_up_meanwhile(method)
    return build_report(database, filters, parsing.keys(by), rule, method, scorecard, whole)


def report(
    self: Handle,
    *,
    by: OneOrMore = defaults.BY,
    run: OneOrMore | None = None,
    model: OneOrMore | None = None,
    channel: OneOrMore | None = None,
    since: When | None = None,
    until: When | None = None,
    rule: Rule = defaults.RULE,
    ci: IntervalMethod | None = None,
    scorecard: bool = False,
    core: OneOrMore | None = None,
    save: bool = False,
    pivot: OneOrMore | None = None,
    rate: OneOrMore | None = None,
    figure: FilePath | None = None,
    **senders: Unpack[Senders],
) -> Report:
    """Outcomes, rates with their intervals, and what went wrong, for each group of the keys in `by`.

    `scorecard` adds a score for each tool, of which `core` names those that matter most. `save` keeps the
    rates for the view `v_rates`. `pivot` lays out its table, `figure` is a file to draw it in, and `rate`
    chooses what those two show.
    """
    check_figure(figure)
    keys, column = pivot_keys(by, pivot)
    rates = [checked_rate(one, TABLE_RATES) for one in parsing.keys(",".join(parsing.names(rate)))]
    filters, rules = filters_from(run, model, channel, since, until, **senders), self.settings.scorecard
    if core:
        rules = revised(rules, {"core_tools": parsing.names(core)}, "scorecard")
    with self.connected(writable=save) as database:
        built = report_of(database, filters, keys, rule, ci, rules if scorecard else None)
        built.pivot, built.rates = column, rates
        if save:
            built.saved_as = save_report(database, built)
    if figure:
        write_figure(report_chart(built), figure)
    return built
