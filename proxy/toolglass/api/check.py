"""The queries behind `check`."""

from collections.abc import Sequence
from dataclasses import asdict

from toolglass.analysis.compare.gates import (
    GateResult,
    GateStatus,
    Threshold,
    against_baseline,
    against_threshold,
)
from toolglass.config.sections import Guard
from toolglass.errors import ToolglassError
from toolglass.store.db.database import Database
from toolglass.store.query.comparison import cautions_about, selected_rows
from toolglass.store.query.filters import Filters
from toolglass.store.query.gaps import gaps_to_warn_of
from toolglass.store.query.guard import trial_of
from toolglass.store.query.report import build_report
from toolglass.store.query.selection import Selection
from toolglass.util.text import count


def _nothing_to_check(database: Database, filters: Filters) -> ToolglassError:
    said = "no exchange that offered tools or has gold matches, so there is nothing to check"
    return ToolglassError(". ".join([said, *gaps_to_warn_of(database, filters)]))


def threshold_results(
    database: Database, filters: Filters, by: list[str], thresholds: Sequence[Threshold]
) -> list[GateResult]:
    groups = build_report(database, filters, by, "default", "beta").groups if thresholds else []
    if thresholds and not groups:
        raise _nothing_to_check(database, filters)
    return [against_threshold(group, threshold) for group in groups for threshold in thresholds]


def baseline_results(
    database: Database, baseline: str, filters: Filters, rates: Sequence[str], margin: float
) -> tuple[list[GateResult], list[str]]:
    """With warnings of what else changed between the two runs."""
    first, second = Selection(baseline), Selection(filters.runs[0], filters.since_us)
    with database.reading() as connection:
        before, after = (selected_rows(connection, side) for side in (first, second))
        changes = cautions_about(connection, first, second)
    if not (after := [row for row in after if not filters.models or row.setup.model in filters.models]):
        raise _nothing_to_check(database, filters)
    before = [row for row in before if row.setup.model in filters.models] or before
    return list(against_baseline((first.text, second.text), before, after, rates, margin)), changes


def guard_result(database: Database, filters: Filters, limits: Guard) -> GateResult:
    trial, wronged = trial_of(database, filters, limits)
    if not trial.good and not trial.bad:
        raise ToolglassError(
            "no episode has a reward to judge the guard by; attach some with `toolglass label`"
        )
    named = f" ({', '.join(wronged[:5])}{', …' * (len(wronged) > 5)})" * bool(wronged)
    detail = (
        f"it would stop {trial.good_stopped:,} of {count(trial.good, 'good episode')}{named}, let "
        f"{trial.bad_let_run:,} of "
        f"{count(trial.bad, 'bad one')} run, and save {trial.turns_saved:,} of {count(trial.turns, 'turn')}"
    )
    status: GateStatus = "failed" if wronged else "passed" if trial.good else "inconclusive"
    return GateResult(
        "Episodes with rewards", "the guard stops no good one", status, detail, "guard", counts=asdict(trial)
    )
