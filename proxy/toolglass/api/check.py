"""`check`: gates for CI."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TypeAlias

from toolglass.analysis.compare.gates import (
    GATE_RATES,
    GateResult,
    GateStatus,
    Threshold,
    against_baseline,
    against_threshold,
    overall,
)
from toolglass.analysis.compare.pairing import checked_rate
from toolglass.analysis.filters import Filters
from toolglass.api.guard import trial_of
from toolglass.api.handle import Handle, filters_from
from toolglass.api.report import report_of
from toolglass.config.sections import Guard, revised
from toolglass.errors import Option, ToolglassError
from toolglass.store.db.database import Database
from toolglass.store.query.comparison import cautions_about, selected_rows
from toolglass.store.query.gaps import gaps_to_warn_of
from toolglass.store.query.selection import Selection
from toolglass.util import clock, defaults, parsing
from toolglass.util.parsing import OneOrMore, When
from toolglass.util.text import count, first_few

Bounds: TypeAlias = Mapping[str, float | str] | Sequence[tuple[str, float | str]]
"""A share for each rate, such as 0.9 or "90%"."""


@dataclass(frozen=True, slots=True)
class CheckResult:
    """The gates that were checked. It is true only if all of them passed."""

    status: GateStatus
    checks: list[GateResult]
    warnings: list[str]

    def __bool__(self) -> bool:
        return self.status == "passed"


def _thresholds(bounds: Bounds, option: str) -> list[Threshold]:
    if any(isinstance(one, str) for one in ([] if isinstance(bounds, Mapping) else list[object](bounds))):
        raise ToolglassError(Option(option), ' takes a dict, such as {"tcr": 0.8}')

    return [
        Threshold(
            checked_rate(rate, GATE_RATES),
            parsing.share(value, Option(option), f" {rate}"),
            option == "at_least",
        )
        for rate, value in (bounds.items() if isinstance(bounds, Mapping) else bounds)
    ]


def _nothing_to_check(database: Database, filters: Filters) -> ToolglassError:
    said = "no exchange that offered tools or has gold matches, so there is nothing to check"
    return ToolglassError(". ".join([said, *gaps_to_warn_of(database, filters)]))


def _threshold_results(
    database: Database, filters: Filters, by: OneOrMore, thresholds: Sequence[Threshold]
) -> list[GateResult]:
    groups = report_of(database, filters, by).groups if thresholds else []
    if thresholds and not groups:
        raise _nothing_to_check(database, filters)
    return [against_threshold(group, threshold) for group in groups for threshold in thresholds]


def _span_in(baseline: str) -> Selection | None:
    """For a baseline such as `7d..1d`. A run's name may have dots too."""
    start, dots, end = baseline.partition("..")
    try:
        times = parsing.moment_us(start or None), parsing.moment_us(end)
    except ToolglassError:
        return None
    return Selection(baseline, *times, is_a_span=True) if dots else None


def _sides(baseline: str, filters: Filters) -> tuple[Selection, Selection]:
    if (span := _span_in(baseline)) is None:
        return Selection(baseline), Selection(filters.runs[0], filters.since_us)
    if (span.since_us or 0) >= (end_us := span.until_us or 0):
        raise ToolglassError(Option("baseline"), f" {baseline!r} ends before it starts; write it as 7d..1d")
    since_us = max(end_us, filters.since_us or 0)
    if filters.runs:
        return span, Selection(filters.runs[0], since_us)
    return span, Selection(f"the traffic since {clock.as_shown(since_us)} UTC", since_us, is_a_span=True)


def _baseline_results(
    database: Database, baseline: str, filters: Filters, rates: Sequence[str], margin: float
) -> tuple[list[GateResult], list[str]]:
    """The gates against a baseline, with warnings of what else changed between the two runs."""
    first, second = _sides(baseline, filters)
    with database.reading() as connection:
        before, after = (selected_rows(connection, side) for side in (first, second))
        changes = cautions_about(connection, first, second)
    if not (after := [row for row in after if not filters.models or row.setup.model in filters.models]):
        raise _nothing_to_check(database, filters)
    before = [row for row in before if row.setup.model in filters.models] or before
    return list(against_baseline((first.text, second.text), before, after, rates, margin)), changes


def _guard_result(database: Database, filters: Filters, limits: Guard) -> GateResult:
    trial, wronged = trial_of(database, filters, limits)
    if not trial.good and not trial.bad:
        raise ToolglassError(
            "no episode has a reward to judge the guard by; attach some with `toolglass label`"
        )
    named = f" ({first_few(wronged, 5)})" if wronged else ""
    detail = (
        f"it would stop {trial.good_stopped:,} of {count(trial.good, 'good episode')}{named}, let "
        f"{trial.bad_let_run:,} of "
        f"{count(trial.bad, 'bad one')} run, and save {trial.turns_saved:,} of {count(trial.turns, 'turn')}"
    )
    status: GateStatus = "failed" if wronged else "passed" if trial.good else "inconclusive"
    return GateResult(
        "Episodes with rewards", "the guard stops no good one", status, detail, "guard", counts=asdict(trial)
    )


def check(
    self: Handle,
    *,
    run: str | None = None,
    at_least: Bounds = (),
    at_most: Bounds = (),
    baseline: str | None = None,
    rate: OneOrMore | None = None,
    margin: float | str = defaults.CHECK_MARGIN,
    guard: bool = False,
    threshold: Mapping[str, object] | None = None,
    by: OneOrMore = defaults.BY,
    model: OneOrMore | None = None,
    since: When | None = None,
) -> CheckResult:
    """Checks rates against floors and ceilings, a run against a `baseline`, or the `guard` against rewards.

    The baseline is a run, or a time range such as `7d..1d` for the traffic after it.
    `rate` and `margin` are for the baseline, and `threshold` has other limits for the guard.
    """
    thresholds = _thresholds(at_least, "at_least") + _thresholds(at_most, "at_most")
    rates, size = [checked_rate(one) for one in parsing.names(rate)], parsing.margin(margin)
    if not isinstance(threshold, Mapping | None):
        raise ToolglassError(Option("threshold"), ' takes a dict, such as {"max_repeats": 3}')
    if threshold and not guard:
        raise ToolglassError(Option("threshold"), " is for ", Option("guard"))
    if not thresholds and baseline is None and not guard:
        bounds = Option("at_least", "RATE=VALUE"), ", ", Option("at_most", "RATE=VALUE")
        raise ToolglassError(
            "give something to check: ", *bounds, ", ", Option("baseline", "RUN"), " or ", Option("guard")
        )
    if rates and baseline is None:
        raise ToolglassError(
            Option("rate"), " is for ", Option("baseline"), "; a threshold names its own rate"
        )
    if baseline is not None and run in (None, baseline) and not _span_in(baseline):
        raise ToolglassError(
            Option("baseline"), " needs another run to judge against it, as ", Option("run", "NAME")
        )
    filters, limits = (
        filters_from(run or None, model, since=since),
        revised(self.settings.guard, threshold or {}, "guard"),
    )
    with self.connected() as database:
        results = _threshold_results(database, filters, by, thresholds)
        warnings = gaps_to_warn_of(database, filters)
        if baseline is not None:
            regressions, warnings = _baseline_results(database, baseline, filters, rates, size)
            results += regressions
        if guard:
            results.append(_guard_result(database, filters, limits))
    return CheckResult(overall(results), results, warnings)
