"""Turns counted exchanges into a report's groups and faults."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from toolglass.analysis.filters import NONE
from toolglass.analysis.reports.findings import Fault, Setup
from toolglass.analysis.reports.rates import (
    COUNTING_PROSE,
    RATES,
    Rate,
    TurnClass,
    hits_of,
    is_produced,
    rate_among,
    rate_from,
)
from toolglass.analysis.reports.report import Group, GroupKey
from toolglass.channels import BUILT_IN
from toolglass.verdicts.advice import OPEN_OUTCOMES
from toolglass.verdicts.outcomes import NAMES, OUTSIDE_RATES
from toolglass_adapters.model.codes import Blame, FlagName

_FAR_APART = 0.15

_MakeUp: TypeAlias = tuple[tuple[TurnClass, int], ...]
"""How many exchanges of each kind an episode has. A great many episodes share a few of these."""
_Fractions: TypeAlias = dict[str, dict[tuple[int, int], list[str]]]
"""For each rate, the episodes with each number of hits and denominator."""


class Tally(NamedTuple):
    """Exchanges that are alike in all that a report reads."""

    group: GroupKey
    setup: Setup
    kind: TurnClass
    probe: str | None
    cause: str | None
    blame: str | None
    unchecked: str | None
    calls_each: int
    basis: str
    run: str | None
    repaired: bool
    example: str
    """The id of the newest."""
    exchanges: int
    by_episode: Mapping[str, int]


class Counting(NamedTuple):
    rule: str
    ci: str
    cases: Mapping[str, str]
    """The case of each episode that has one. The episodes of a case are one independent unit."""
    name_of: Callable[[str], str]
    """The name to show for an episode's id."""


def _count(group: Group, tally: Tally, rule: str) -> None:
    kind, number = tally.kind, tally.exchanges
    group.attempts += number
    group.outcomes[kind.outcome] = group.outcomes.get(kind.outcome, 0) + number
    blamed = group.blames.setdefault(tally.blame or "none", {})
    blamed[kind.outcome] = blamed.get(kind.outcome, 0) + number
    for name in tally.unchecked.split(",") if tally.unchecked else ():
        group.unchecked[name] = group.unchecked.get(name, 0) + number
    if tally.basis == "witness":
        group.witnessed += number
    elif tally.blame == Blame.UNDETERMINED and kind.outcome in OPEN_OUTCOMES:
        was_tried = FlagName.CALL_ALTERED in (tally.unchecked or "").split(",")
        group.unwitnessed_open += 0 if was_tried else number
    if kind.is_turn:
        group.turns += number
        group.calls += number * tally.calls_each
        group.produced += number * is_produced(kind, rule)
        group.failed += number * kind.has_failed
        group.undecided_prose += number * kind.is_undecided_prose


def _make_ups(tallies: list[Tally]) -> dict[_MakeUp, list[str]]:
    """Each make-up, with the episodes that have it."""
    numbers: dict[str, list[int]] = defaultdict(list)  # plain numbers are quick to hash
    for index, tally in enumerate(tallies):
        for episode, number in tally.by_episode.items():
            numbers[episode] += index, number
    episodes: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for episode, flat in numbers.items():
        episodes[tuple(flat)].append(episode)
    found: dict[_MakeUp, list[str]] = defaultdict(list)
    for key, alike in episodes.items():
        found[tuple(zip((tallies[index].kind for index in key[::2]), key[1::2], strict=True))] += alike
    return found


def _fractions(make_ups: Mapping[_MakeUp, list[str]], rule: str) -> _Fractions:
    found: _Fractions = {name: defaultdict(list) for name in RATES}
    for make_up, episodes in make_ups.items():
        fractions: dict[str, tuple[int, int]] = {}
        for kind, number in make_up:
            for name, hit in hits_of(kind, rule).items():
                hits, n = fractions.get(name, (0, 0))
                fractions[name] = hits + number * hit, n + number
        for name, fraction in fractions.items():
            found[name][fraction] += episodes
    return found


def _warning(
    name: str, rate: Rate, fractions: Mapping[tuple[int, int], list[str]], name_of: Callable[[str], str]
) -> str:
    """Names the episode that pulls the pooled value furthest from the mean."""
    direction = 1 if rate.pooled > rate.mean else -1
    heaviest = max(fractions, key=lambda one: direction * (one[0] - rate.mean * one[1]))
    return (
        f"Mean {name.replace('_', ' ')} ({rate.mean:.0%}) is far from the pooled value ({rate.pooled:.0%}): "
        f"episode {name_of(min(fractions[heaviest]))} alone holds {heaviest[1]:,} of the {rate.n:,} turns."
    )


def _over_cases(
    fractions: Mapping[tuple[int, int], list[str]], units: int, counting: Counting
) -> Rate | None:
    """A rate whose repeats of a case are averaged first."""
    shares, case_of = defaultdict(list), counting.cases.get
    for (hits, n), episodes in fractions.items():
        for case in map(case_of, episodes, episodes):
            shares[case].append(hits / n)
    hits, n = (sum(one[part] * len(alike) for one, alike in fractions.items()) for part in (0, 1))
    return rate_from([math.fsum(one) / len(one) for one in shares.values()], hits, n, units, counting.ci)


def _rates(tallies: list[Tally], counting: Counting) -> tuple[int, _Fractions, dict[str, Rate | None]]:
    """How many episodes there are, their fractions, and the rates."""
    make_ups, cases = _make_ups(tallies), counting.cases
    episodes, fractions = sum(map(len, make_ups.values())), _fractions(make_ups, counting.rule)
    units = len({cases.get(one, one) for alike in make_ups.values() for one in alike}) if cases else None
    rates = {
        name: _over_cases(found, units, counting)
        if units and units < episodes
        else rate_among({one: len(alike) for one, alike in found.items()}, episodes, counting.ci)
        for name, found in fractions.items()
    }
    return episodes, fractions, rates


def _summarise(group: Group, tallies: list[Tally], counting: Counting) -> None:
    for tally in tallies:
        _count(group, tally, counting.rule)
    group.outcomes = {name: group.outcomes[name] for name in NAMES if name in group.outcomes}
    group.stack_versions = sorted({version for tally in tallies if (version := tally.setup.stack_version)})
    group.runs = sorted({tally.run or NONE for tally in tallies})
    group.episodes, fractions, group.rates = _rates(tallies, counting)
    if group.undecided_prose:
        decided = _rates([one for one in tallies if not one.kind.is_undecided_prose], counting)[2]
        group.without_prose = {name: rate.high if (rate := decided[name]) else 1 for name in COUNTING_PROSE}
    for name in ("fidelity", "call_validity"):
        if (rate := group.rates[name]) and abs(rate.mean - rate.pooled) > _FAR_APART:
            group.warnings.append(_warning(name, rate, fractions[name], counting.name_of))
            break


def place_in_order(dimension: str, value: str | None) -> tuple[int, str]:
    """The sort key of one value of a group's key.

    Built-in channels go from the least intervention to the most, and missing values last.
    """
    if dimension == "seed" and value:
        return 0, value.zfill(10)
    known = list(BUILT_IN) if dimension == "channel" else []
    return known.index(value) if value in known else len(known) + (value is None), value or ""


def groups_of(tallies: Iterable[Tally], by: list[str], counting: Counting) -> dict[GroupKey, Group]:
    """A report's groups, with their counts and rates."""
    rows: dict[GroupKey, list[Tally]] = defaultdict(list)
    for tally in tallies:
        if tally.kind.rate_facts.counted:
            rows[tally.group].append(tally)
    groups = {}
    for key in sorted(rows, key=lambda key: list(map(place_in_order, by, key))):
        groups[key] = Group(dict(zip(by, key, strict=True)))
        _summarise(groups[key], rows[key], counting)
    return groups


def _why_left_out(tally: Tally) -> str:
    if tally.probe:
        return "probe"
    if tally.cause == FlagName.WRONG_PATH:
        return FlagName.WRONG_PATH.value
    return tally.kind.outcome if tally.kind.outcome in OUTSIDE_RATES else "no_tools"


def left_out_of(tallies: Iterable[Tally]) -> dict[str, int]:
    left_out = Counter[str]()
    for tally in tallies:
        if not tally.kind.rate_facts.counted:
            left_out[_why_left_out(tally)] += tally.exchanges
    return dict(left_out)


def totals_of(tallies: Iterable[Tally]) -> Counter[Setup]:
    """How many counted exchanges each set-up has."""
    totals = Counter[Setup]()
    for tally in tallies:
        if tally.kind.rate_facts.counted:
            totals[tally.setup] += tally.exchanges
    return totals


def faults_of(
    tallies: Sequence[Tally], texts_of: Callable[[list[str]], Mapping[str, tuple[str | None, str | None]]]
) -> list[Fault]:
    """The failures, by set-up, cause and blame. `texts_of` gives the evidence and fix of each example."""
    totals, produced = totals_of(tallies), Counter[Setup]()
    faults: dict[tuple[Setup, str, str], list[Tally]] = defaultdict(list)
    for tally in tallies:
        is_astray = _why_left_out(tally) == FlagName.WRONG_PATH  # in no rate, and still to be mended
        totals[tally.setup] += tally.exchanges * is_astray
        if tally.kind.rate_facts.counted or is_astray:
            produced[tally.setup] += tally.exchanges * tally.kind.rate_facts.produced
            if tally.cause:
                faults[tally.setup, tally.cause, tally.blame or Blame.UNDETERMINED].append(tally)
    examples = {key: max((one.exchanges, one.example) for one in found)[1] for key, found in faults.items()}
    texts = texts_of(list(examples.values()))
    return [
        Fault(
            *key,
            sum(one.exchanges for one in found),
            totals[key[0]],
            produced[key[0]],
            examples[key],
            *texts[examples[key]],
            turns=sum(one.exchanges for one in found if one.kind.is_failed_turn),
            accepted=sum(one.exchanges for one in found if not (one.kind.has_failed or one.repaired)),
            repaired=sum(one.exchanges for one in found if one.repaired),
        )
        for key, found in faults.items()
    ]
