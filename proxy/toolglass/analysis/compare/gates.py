"""Gates for CI. A gate passes or fails only if the whole interval says so."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple, TypeAlias

from toolglass.analysis.compare.comparison import Comparison, compare, gain_sign
from toolglass.analysis.compare.pairing import ALL_RATES, Row, hit_of, paired_by, pairs_of
from toolglass.analysis.reports.rates import COUNTING_PROSE, RATES
from toolglass.analysis.reports.report import Group
from toolglass.analysis.reports.tasks import TASK_RATES
from toolglass.analysis.reports.wording import listed, title_of
from toolglass.analysis.stats.format import difference_words, points
from toolglass.util.text import count

GateStatus: TypeAlias = Literal["passed", "failed", "inconclusive"]
GATE_RATES = (*ALL_RATES, "flip_rate", *TASK_RATES)
_NOTHING_CAME = "the stack returned nothing that the model wrote"
_USUAL_RATES = ("delivered", "tcr", "success")


class Threshold(NamedTuple):
    rate: str
    value: float
    at_least: bool

    def __str__(self) -> str:
        return f"{self.rate} {'>=' if self.at_least else '<='} {100 * self.value:g}%"


@dataclass(frozen=True, slots=True)
class GateResult:
    group: str
    check: str
    status: GateStatus
    detail: str
    rate: str
    mean: float | None = None
    low: float | None = None
    high: float | None = None
    counts: dict[str, int] | None = None


def _status(passes: bool, fails: bool) -> GateStatus:
    return "passed" if passes else "failed" if fails else "inconclusive"


def _known_share(group: Group, rate: str) -> float:
    """Of the cases or tasks behind a rate, those on which the model's answer is known."""
    if rate in ("success", *TASK_RATES) and group.tasks:
        return group.tasks.sieve["served"] / group.tasks.episodes
    if rate in ("tcr", "ocr", "bta") and group.accuracy:
        found = [
            one for name in ("tcr", "ocr") if rate in (name, "bta") and (one := getattr(group.accuracy, name))
        ]
        return fmean(one.cases / (one.cases + one.unanswered) for one in found)
    return 1


def against_threshold(group: Group, threshold: Threshold) -> GateResult:
    rate, named = group.all_rates().get(threshold.rate), (title_of(group), str(threshold))
    if rate is None and not group.produced:
        why = f"{_NOTHING_CAME}: {listed(group.flags or group.outcomes)}"
        return GateResult(*named, "failed", why, threshold.rate)
    if rate is None:
        return GateResult(
            *named, "inconclusive", "undefined: nothing here counts in this rate", threshold.rate
        )
    mean, low, high, known = rate["mean"], rate["low"], rate["high"], _known_share(group, threshold.rate)
    least, most = known * low, known * high + 1 - known  # what is not known could have gone either way
    if group.undecided_prose and threshold.rate in COUNTING_PROSE:  # which may have been right
        most = high = max(high, group.without_prose[threshold.rate])
    above, below = (
        (least >= threshold.value, high < threshold.value),
        (most <= threshold.value, low > threshold.value),
    )
    status = _status(*(above if threshold.at_least else below))
    detail, counts = f"{points(mean)}% [{points(low)}-{points(rate['high'])}]", None
    if threshold.rate == "delivered":
        counts = {"failed": rate["n"] - rate["hits"], "turns": rate["n"]}
        detail += f", {counts['failed']:,} of {count(rate['n'], 'turn')} failed"
    if group.undecided_prose and threshold.rate in ("delivered", *COUNTING_PROSE):
        detail += f", with {count(group.undecided_prose, 'prose turn')} that cannot be judged"
    if known < 1:
        detail += f", with {points(1 - known)}% unanswered"
    if status == "inconclusive":
        detail += ": too few episodes to know" if high == rate["high"] else ": attach gold to know"
    return GateResult(*named, status, detail, threshold.rate, mean, low, rate["high"], counts)


def _lost_share(before: Sequence[Row], after: Sequence[Row], rate: str) -> float:
    """Of the baseline's cases or requests, those that were not run again or have no answer this time."""
    if (by := paired_by(before, after)) is None:
        return fmean(not row.answered for row in after)
    needs_the_model = rate not in RATES or rate in ("call_validity", "fidelity")
    rates = ("tcr", "ocr") if rate == "bta" else (rate,)
    lost = [
        not any(row.answered for row in pair.b)
        or (not _has(pair.b, rates) and any(row.kind.is_undecided_prose for row in pair.b))
        or (
            needs_the_model
            and not _has(pair.b, rates)
            and (rate not in RATES or not pair.b[-1].kind.rate_facts.produced)
        )
        for pair in pairs_of(before, after, by)
        if _has(pair.a, rates)
    ]
    return fmean(lost) if lost else 0


def _has(rows: Sequence[Row], rates: Sequence[str]) -> bool:
    return any(hit_of(row, rate) is not None for row in rows for rate in rates)


def _against_baseline(
    name: str, found: Comparison, before: Sequence[Row], after: Sequence[Row]
) -> GateResult:
    named = name, f"{found.rate} within {100 * found.margin:g} points of {found.names[0]}"
    if not any(row.kind.rate_facts.produced for row in after):
        return GateResult(*named, "failed", _NOTHING_CAME, found.rate)
    if found.measure is None:
        return GateResult(*named, "inconclusive", "undefined on one side", found.rate)
    difference, lost = found.measure.difference, _lost_share(before, after, found.rate)
    gain = difference if gain_sign(found.rate) > 0 else -difference
    status = _status((1 - lost) * gain.low - lost >= -found.margin, found.verdict == "worse")
    detail = f"from {points(found.measure.a)}% to {points(found.measure.b)}%, {difference_words(difference)}"
    if lost:
        detail += f", with {points(lost)}% not run, unanswered or not judged"
    if status == "inconclusive":
        detail += ": too few episodes to know"
    return GateResult(*named, status, detail, found.rate, difference.mean, difference.low, difference.high)


def _by_setup(rows: Sequence[Row]) -> dict[str, list[Row]]:
    found = defaultdict(list)
    for row in rows:
        found[f"{row.setup.model or 'unnamed model'}, channel {row.setup.channel}"].append(row)
    return found


def against_baseline(
    names: tuple[str, str], baseline: Sequence[Row], rows: Sequence[Row], rates: Sequence[str], margin: float
) -> Iterator[GateResult]:
    """Each model and channel meets its own baseline, or the whole one if it has none of its own."""
    own, now = _by_setup(baseline), _by_setup(rows)
    for name, after in sorted(now.items()):
        before = own.get(name, baseline)
        usual = [rate for rate in _USUAL_RATES if _has(before, [rate])]
        for rate in rates or usual or _USUAL_RATES[:1]:
            yield _against_baseline(name, compare(names, before, after, rate, margin), before, after)
    for name in sorted(own.keys() - now.keys()) if own.keys() & now.keys() else ():
        yield GateResult(
            name, f"no regression from {names[0]}", "inconclusive", f"it is not in {names[1]}", ""
        )


def overall(results: Sequence[GateResult]) -> GateStatus:
    statuses = {result.status for result in results}
    return _status(statuses == {"passed"}, "failed" in statuses)
