"""A comparison in words, for every layout."""

from collections.abc import Iterator

from toolglass.analysis.compare.comparison import Comparison, gain_sign
from toolglass.analysis.compare.pairing import ChangedCase
from toolglass.analysis.stats.format import difference_words, points
from toolglass.util.text import count, first_few


def _lead_words(found: Comparison) -> str:
    first, second = found.names
    by = f" by more than {100 * found.margin:g} points" if found.margin else ""
    if found.verdict != "undecided":
        return f"{second} is {found.verdict} than {first} on {found.rate}{by}."
    if found.stopping and found.stopping.within_margin:
        return f"{second} is neither better nor worse than {first} on {found.rate}{by}."
    if found.partial and not found.partial.ready:
        return "The budget is not met yet, so there is no answer."
    return f"The data does not show that {second} is better or worse than {first} on {found.rate}{by}."


def _change_of_habit(found: Comparison) -> str:
    """A gain on one kind of case that was paid for on the other is no gain."""
    verdicts = {one.rate: one.verdict for one in found.others}
    habits = {
        ("better", "worse"): "calls more often: when it should (tcr), but also when it should not (ocr)",
        (
            "worse",
            "better",
        ): "holds back more often: when it should (ocr), but also when it should call (tcr)",
    }
    return habits.get((verdicts.get("tcr", ""), verdicts.get("ocr", "")), "")


def verdict_words(found: Comparison) -> str:
    """With any other rate whose answer is another."""
    unlike = [one for one in found.others if one.verdict not in ("undecided", found.verdict)]
    words = _lead_words(found)
    if habit := _change_of_habit(found):
        words += f" It {habit}."
        unlike = [one for one in unlike if one.rate not in ("tcr", "ocr", "flip_rate")]
    others = " and ".join(f"{one.verdict} on {one.rate}" for one in unlike)
    return words + (f" But {found.names[1]} is {others}." if others else "")


def case_changes(found: Comparison) -> Iterator[tuple[str, list[ChangedCase]]]:
    """Each list that has any, with its title."""
    for cases, how in ((found.to_wrong, "right to wrong"), (found.to_right, "wrong to right")):
        if cases:
            yield f"{count(len(cases), 'case')} went from {how}", cases


def _basis(found: Comparison) -> str:
    measure = found.measure
    if not found.paired_by:
        return f"{count(measure.units if measure else 0, 'episode')} or cases, not paired"
    pairs, units = (measure.pairs, measure.units) if measure else (0, 0)
    how = "replayed request" if found.paired_by == "request" else "case"
    basis = f"{count(pairs, 'pair')} by {how}, in {count(units, 'independent unit')}"
    if found.left_out:
        basis += f"; {count(found.left_out, 'pair')} left out, where the rate is undefined"
    return basis


def _failure_lines(found: Comparison) -> Iterator[tuple[str, str]]:
    if found.failed:
        every, *causes = found.failed
        before, after = (f"{n:,} of {of:,}" for n, of in zip((every.a, every.b), found.turns, strict=True))
        named = first_few([f"{one.cause} {one.a:,} and {one.b:,}" for one in causes], 6, "; ")
        yield "faults", f"a fault reached the harness in {before} turns in A, and in {after} in B: {named}"


def comparison_lines(found: Comparison) -> Iterator[tuple[str, str]]:
    """Each with its label."""
    measure = found.measure
    means = (f"{points(measure.a)}%, ", f"{points(measure.b)}%, ") if measure else ("", "")
    for label, name, mean, setups in zip("AB", found.names, means, found.setups, strict=True):
        yield label, f"{name}: {mean}{first_few(setups, 3, '; ')}"
    if measure:
        direction = ", where less is better" if gain_sign(found.rate) < 0 else ""
        yield "B - A", difference_words(measure.difference) + direction
    for other in found.others:
        sides = f"{points(other.measure.a)}% and {points(other.measure.b)}%"
        yield other.rate, f"{other.verdict}: {sides}, {difference_words(other.measure.difference)}"
    yield from _failure_lines(found)
    yield "from", _basis(found)
    if part := found.partial:
        short = f". Short of their share: {', '.join(part.uncovered)}" if part.uncovered else ""
        yield (
            "budget",
            f"{part.budget:,} of {count(part.tasks, 'task')}, and {part.finished:,} are finished{short}",
        )
    if stop := found.stopping:
        ended = f"stopped after {count(stop.units, 'unit')}" if stop.decided else "did not reach an answer"
        spent = (
            f"{stop.sent:,} of {count(stop.budget, 'request')} sent, {points(stop.saved)}% of the "
            "budget saved"
        )
        yield "test", f"{ended}: {spent}. The answer is the betting test's; the interval only describes"
    if noise := found.noise:
        moved = f", and {found.rate} by {difference_words(noise.difference)}" if noise.difference else ""
        yield (
            "noise",
            (
                f"in {noise.source}, the outcome changed in {noise.changed:,} of "
                f"{count(noise.turns, 'turn')}{moved}"
            ),
        )
    elif found.paired_by and not found.differs_in:
        yield (
            "noise",
            "not measured. The sides name the same set-up, which does not rule out a change in the "
            "weights, the template, the server's flags or the sampling",
        )
    elif found.paired_by:
        yield "noise", f"not measured: replay {found.names[0]} with nothing changed"
