"""A report's numbers and groups in words, for every layout."""

from collections.abc import Iterator

from toolglass.analysis.filters import Filters
from toolglass.analysis.reports.accuracy import Accuracy
from toolglass.analysis.reports.findings import stack_title
from toolglass.analysis.reports.flips import Pollution
from toolglass.analysis.reports.rates import Rate
from toolglass.analysis.reports.report import Group, Report
from toolglass.analysis.reports.scorecard import Cell
from toolglass.analysis.reports.tasks import TOOL_FAILED, Tasks
from toolglass.analysis.stats.format import Bounded, points, with_interval
from toolglass.util import clock
from toolglass.util.text import capitalised, count
from toolglass_adapters.model.codes import FlagName, Outcome

SCORECARD_LEGEND = (
    "95% intervals are in brackets. A score with * leaves out the missing parts. "
    "A mark with ? has a mean below its threshold, and an interval that reaches above it."
)


def _why_undefined(group: Group) -> str:
    refused = group.outcomes.get(Outcome.GATED, 0) + group.outcomes.get(Outcome.REJECTED, 0)
    dropped = group.flags.get(FlagName.TOOLS_DROPPED, 0)
    if group.produced or not (refused or dropped):
        return "undefined"
    return f"{'refused' if refused >= dropped else 'dropped'} {max(refused, dropped)}/{group.attempts}"


def mean_cell(group: Group, name: str) -> str:
    rate = group.rates[name]
    if rate is None:
        return _why_undefined(group) if name == "fidelity" else "-"
    if not group.produced:  # a bare 0% here would be read as the model's
        return f"{rate.hits} of {rate.n}"
    return with_interval(rate)


def pooled_cell(rate: Rate | None) -> str:
    return f"{points(rate.pooled)}% {rate.hits}/{rate.n}" if rate else ""


def title_of(group: Group, without: str = "") -> str:
    key = {
        name: value for name, value in group.key.items() if name != without and (value or name != "replay")
    }
    words = [key.pop("model") or "unnamed model"] if "model" in key else []
    if "stack" in key:
        stack = stack_title(key.pop("stack")) or "an unidentified stack"
        key.pop("stack_version", None)
        words.append(" ".join([stack, *filter(None, [" and ".join(group.stack_versions)])]))
    named = [" on ".join(words)] if words else []
    return ", ".join(named + [f"{name} {value or '(none)'}" for name, value in key.items()]) or "All traffic"


def size_of(group: Group) -> str:
    parts = [count(group.episodes, "episode"), count(group.turns, "turn")]
    if group.attempts != group.turns:
        parts.append(count(group.attempts, "attempt"))
    parts.append(f"{group.calls / group.episodes:.1f} calls per episode")
    if group.undecided_prose:
        parts.append(f"{group.undecided_prose:,} undecided prose")
    return ", ".join(parts)


def listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {n:,}" for name, n in sorted(counts.items(), key=lambda item: -item[1]))


def _accuracy_lines(accuracy: Accuracy) -> Iterator[tuple[str, str]]:
    for name, rate, what in (("TCR", accuracy.tcr, "right calls"), ("OCR", accuracy.ocr, "unwanted calls")):
        if rate:
            counts = f"{rate.hits:,}/{rate.n:,} over {count(rate.cases, 'case')}"
            yield name, f"{with_interval(rate)}, {what} {counts}"
    yield "BTA", with_interval(accuracy.bta) if accuracy.bta else "undefined: it needs both TCR and OCR"
    rates = (("TCR", accuracy.tcr), ("OCR", accuracy.ocr), ("BTA", accuracy.bta))
    worst = [
        f"{name} {points(one.worst)}%" for name, one in rates if one and abs(one.worst - one.mean) > 1e-9
    ]
    if accuracy.unanswered or worst:
        share = f"{accuracy.unanswered:,} of {count(accuracy.cases, 'case')}"
        at_worst = f". At worst: {', '.join(worst)}" if worst else ""
        yield "unscored", f"{share}, where the model's answer is not known{at_worst}"


def counted_cell(rate: Rate | None) -> str:
    return f"{with_interval(rate)}, {rate.hits:,}/{rate.n:,}" if rate else "undefined"


def _pollution_lines(pollution: Pollution) -> Iterator[tuple[str, str]]:
    for name, view in pollution.views.items():
        rates = (("TCR", view.tcr), ("OCR", view.ocr), ("BTA", view.bta))
        yield (
            name,
            ", ".join(f"{label} {with_interval(rate)}" for label, rate in rates if rate) or "undefined",
        )
    if pollution.flip_rate:
        repeat = pollution.repeat_flip_rate
        floor = counted_cell(repeat) if repeat else "not measured, as no original was sent twice"
        yield "flips", f"{counted_cell(pollution.flip_rate)}; on a plain repeat {floor}"
        width = max(map(len, pollution.interventions))
        yield from (
            ("", f"{name:<{width}}  {counted_cell(rate)}") for name, rate in pollution.interventions.items()
        )
    else:
        yield "flips", "undefined: no original that was right has an answered polluted view"


def _task_lines(tasks: Tasks) -> Iterator[tuple[str, str]]:
    yield "tasks", listed(tasks.endings)
    for tag, rates in tasks.success_by.items():
        for number, (value, rate) in enumerate(rates.items() if any(rates.values()) else ()):
            yield "" if number else f"by {tag}", f"{value:<4}{counted_cell(rate)}"
    for label, rate, what in (
        ("violated", tasks.policy_violations, "of tasks with a policy"),
        ("refused", tasks.right_refusals, "of unanswerable tasks"),
        ("grounded", tasks.grounded, "of answers"),
        ("recovery", tasks.recovery, "of tasks that met an injected error"),
    ):
        if rate:
            yield label, f"{counted_cell(rate)} {what}"


def gold_lines(group: Group) -> Iterator[tuple[str, str]]:
    """Each with its label."""
    if group.accuracy:
        yield from _accuracy_lines(group.accuracy)
    if success := group.success:
        counts = f"{success.hits:,}/{success.n:,} over {count(success.tasks, 'task')}"
        yield "success", f"{with_interval(success)}, {counts}"
        if len(success.pass_k) > 1:
            yield "pass^k", ", ".join(f"{k}: {value:.3f}" for k, value in success.pass_k.items())
    if group.pollution:
        yield from _pollution_lines(group.pollution)
    if group.tasks:
        yield from _task_lines(group.tasks)


def funnels(group: Group) -> Iterator[tuple[str, dict[str, int], bool | None]]:
    """Each sieve with its title, and whether its turns wanted a call. It starts with how many went in."""
    if accuracy := group.accuracy:
        yield f"{count(accuracy.sieve['turns'], 'turn')} wanted a call", accuracy.sieve, True
        yield f"{count(accuracy.restraint['turns'], 'turn')} wanted no call", accuracy.restraint, False
    if tasks := group.tasks:
        yield count(tasks.episodes, "task"), {"episodes": tasks.episodes, **tasks.sieve}, None


def marks_of(cell: Cell) -> str:
    return ", ".join(mark.name if mark.certain else f"{mark.name}?" for mark in cell.marks)


def spoiled_by(cell: Cell) -> str:
    return f"spoiled by the {'MCP server' if cell.spoiled == TOOL_FAILED else 'stack'}"


def spoiled_words(cell: Cell) -> str:
    return f"{spoiled_by(cell)}: {cell.spoiled}, with {cell.unanswered:,} of {cell.trials:,} unanswered"


def method_of(report: Report) -> str:
    interval = {"beta": "pseudo-episode Beta", "bootstrap": "percentile bootstrap"}[report.ci]
    rule = "" if report.rule == "default" else f" Counted by the {report.rule} rule."
    if report.is_by_seed:
        return f"Means are over seeds, with 95% intervals ({interval} over seeds).{rule}"
    cases = " (TCR, OCR and BTA over cases)" if any(group.accuracy for group in report.groups) else ""
    if any(
        one and one.episodes + one.left_out < group.episodes
        for group in report.groups
        for one in group.rates.values()
    ):
        cases = " and cases, whose repeats count once"
    return f"Means are over episodes{cases}, with 95% intervals ({interval}).{rule}"


def score_rates(group: Group) -> dict[str, Bounded]:
    """The main rates of gold and rewards that it has."""
    rates: dict[str, Bounded | None] = {}
    if gold := group.accuracy:
        rates |= {"TCR": gold.tcr, "OCR": gold.ocr, "BTA": gold.bta}
    rates |= {"success": group.success, "flips": group.pollution.flip_rate if group.pollution else None}
    return {name: rate for name, rate in rates.items() if rate}


def scope_of(filters: Filters) -> str:
    """Every filter, in words."""
    named = {"run": filters.runs, "model": filters.models, "channel": filters.channels, **filters.senders}
    parts = [f"{name} {' or '.join(values)}" for name, values in named.items() if values]
    times = (("since", filters.since_us), ("until", filters.until_us))
    parts += [f"{name} {clock.as_shown(at_us)} UTC" for name, at_us in times if at_us is not None]
    return capitalised(", ".join(parts)) or "All traffic"
