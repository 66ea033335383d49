"""The queries behind `check`."""

from collections.abc import Sequence

from toolglass.analysis.gates import Result, Threshold, against_baseline, against_threshold
from toolglass.errors import ToolglassError
from toolglass.store.comparing import changes_between, selected_rows
from toolglass.store.database import Database
from toolglass.store.filters import Filters
from toolglass.store.reporting import build_report
from toolglass.store.selection import Selection

_NOTHING = "no exchange that offered tools or has gold matches, so there is nothing to check"


def threshold_results(
    database: Database, filters: Filters, by: list[str], thresholds: Sequence[Threshold]
) -> list[Result]:
    groups = build_report(database, filters, by, "default", "beta").groups if thresholds else []
    if thresholds and not groups:
        raise ToolglassError(_NOTHING)
    return [against_threshold(group, threshold) for group in groups for threshold in thresholds]


def baseline_results(
    database: Database, baseline: str, filters: Filters, rates: Sequence[str], margin: float
) -> tuple[list[Result], list[str]]:
    """With warnings of what else changed between the two runs."""
    first, second = Selection(baseline), Selection(filters.runs[0], filters.since_us)
    with database.reading() as connection:
        before, after = (selected_rows(connection, side) for side in (first, second))
        changes = changes_between(connection, first, second)
    if not (after := [row for row in after if not filters.models or row.setup.model in filters.models]):
        raise ToolglassError(_NOTHING)
    before = [row for row in before if row.setup.model in filters.models] or before
    return list(against_baseline((first.text, second.text), before, after, rates, margin)), changes
