"""Gates for CI. A gate passes or fails only if the whole interval says so."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from toolglass.analysis.comparison import Comparison, compare, gain_sign
from toolglass.analysis.pairing import ALL_RATES, Row, hit_of
from toolglass.analysis.report import Group
from toolglass.analysis.report_words import listed, title_of
from toolglass.analysis.task_results import TASK_RATES
from toolglass.analysis.wording import difference_words, points
from toolglass.text import count

Status: TypeAlias = Literal["passed", "failed", "inconclusive"]
GATE_RATES = (*ALL_RATES, "flip_rate", *TASK_RATES)
_USUAL_RATES = ("delivered", "tcr", "success")


class Threshold(NamedTuple):
    rate: str
    value: float
    at_least: bool

    def __str__(self) -> str:
        return f"{self.rate} {'>=' if self.at_least else '<='} {100 * self.value:g}%"


@dataclass(frozen=True, slots=True)
class Result:
    group: str
    check: str
    status: Status
    detail: str
    rate: str
    mean: float | None = None
    low: float | None = None
    high: float | None = None


def _status(passes: bool, fails: bool) -> Status:
    return "passed" if passes else "failed" if fails else "inconclusive"


def against_threshold(group: Group, threshold: Threshold) -> Result:
    rate, named = group.all_rates().get(threshold.rate), (title_of(group), str(threshold))
    if rate is None and not group.produced:
        why = (
            "undefined, because the stack returned nothing that the model wrote: "
            f"{listed(group.flags or group.outcomes)}"
        )
        return Result(*named, "failed", why, threshold.rate)
    if rate is None:
        return Result(*named, "inconclusive", "undefined: nothing here counts in this rate", threshold.rate)
    mean, low, high = rate["mean"], rate["low"], rate["high"]
    above, below = (
        (low >= threshold.value, high < threshold.value),
        (high <= threshold.value, low > threshold.value),
    )
    status = _status(*(above if threshold.at_least else below))
    detail = f"{points(mean)}% [{points(low)}-{points(high)}]"
    detail += f", with {count(rate['unanswered'], 'case')} unanswered" if rate.get("unanswered") else ""
    detail += ": too few episodes to know" * (status == "inconclusive")
    return Result(*named, status, detail, threshold.rate, mean, low, high)


def _against_baseline(name: str, found: Comparison) -> Result:
    named = name, f"{found.rate} within {100 * found.margin:g} points of {found.names[0]}"
    if found.measure is None:
        return Result(*named, "inconclusive", "undefined on one side", found.rate)
    difference = found.measure.difference
    gain = difference if gain_sign(found.rate) > 0 else -difference
    holds = gain.low >= -found.margin
    status = _status(holds and not found.unanswered, found.verdict == "worse")
    doubt = f"{count(found.unanswered, 'turn')} got no answer" if holds else "too few episodes to know"
    detail = f"from {points(found.measure.a)}% to {points(found.measure.b)}%, {difference_words(difference)}"
    detail += f": {doubt}" * (status == "inconclusive")
    return Result(*named, status, detail, found.rate, difference.mean, difference.low, difference.high)


def _by_setup(rows: Sequence[Row]) -> dict[str, list[Row]]:
    found = defaultdict(list)
    for row in rows:
        found[f"{row.setup.model or 'unnamed model'}, channel {row.setup.channel}"].append(row)
    return found


def against_baseline(
    names: tuple[str, str], baseline: Sequence[Row], rows: Sequence[Row], rates: Sequence[str], margin: float
) -> Iterator[Result]:
    """Each model and channel meets its own baseline, or the whole one if it has none of its own."""
    own = _by_setup(baseline)
    for name, after in sorted(_by_setup(rows).items()):
        before = own.get(name, baseline)
        usual = [rate for rate in _USUAL_RATES if any(hit_of(row, rate) is not None for row in before)]
        for rate in rates or usual or _USUAL_RATES[:1]:
            yield _against_baseline(name, compare(names, before, after, rate, margin))


def overall(results: Sequence[Result]) -> Status:
    statuses = {result.status for result in results}
    return _status(statuses == {"passed"}, "failed" in statuses)
