"""Builds the report from counted rows. Every front end shows this one structure."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, TypeAlias

from toolglass.analysis import channels
from toolglass.analysis.accuracy import Accuracy, Success
from toolglass.analysis.findings import Finding
from toolglass.analysis.flips import Pollution
from toolglass.analysis.rates import RATES, Kind, Rate, heaviest, hits_of, is_produced, rate_of
from toolglass.analysis.scorecard import Cell
from toolglass.analysis.task_results import TASK_RATES, Tasks
from toolglass.channels import BUILT_IN
from toolglass.classify.outcomes import NAMES
from toolglass.text import count
from toolglass_adapters.jsonio import JsonObject

GroupKey: TypeAlias = tuple[str | None, ...]
_FAR_APART = 0.15


class Tally(NamedTuple):
    """The exchanges of one kind in one episode of one group."""

    group: GroupKey
    episode_id: str
    kind: Kind
    exchanges: int
    calls: int
    episode_name: str | None


@dataclass(slots=True)
class Group:
    key: dict[str, str | None]
    episodes: int = 0
    turns: int = 0
    attempts: int = 0
    produced: int = 0
    calls: int = 0
    undecided_prose: int = 0
    """Prose turns that fidelity counts as misses, though they may have been right."""
    outcomes: dict[str, int] = field(default_factory=dict)
    blames: dict[str, dict[str, int]] = field(default_factory=dict)
    """The outcomes again, under their blame or `none`."""
    flags: dict[str, int] = field(default_factory=dict)
    unchecked: dict[str, int] = field(default_factory=dict)
    stack_versions: list[str] = field(default_factory=list)
    rates: dict[str, Rate | None] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    accuracy: Accuracy | None = None
    success: Success | None = None
    pollution: Pollution | None = None
    tasks: Tasks | None = None
    scorecard: list[Cell] | None = None
    """Only if it was asked for."""

    @property
    def rewarded(self) -> bool:
        return bool(self.success or self.tasks)

    def all_rates(self) -> dict[str, JsonObject | None]:
        """The four, and those of gold and rewards if the group has any."""
        rates: dict[str, Any] = dict(self.rates)
        if self.accuracy:
            rates.update(tcr=self.accuracy.tcr, ocr=self.accuracy.ocr, bta=self.accuracy.bta)
        if self.success:
            rates["success"] = self.success
        if self.pollution:
            rates["flip_rate"] = self.pollution.flip_rate
        if self.tasks:
            rates.update({name: getattr(self.tasks, name) for name in TASK_RATES})
        return {name: asdict(rate) if rate else None for name, rate in rates.items()}

    def as_json(self) -> JsonObject:
        fields = asdict(self)
        key, accuracy = fields.pop("key"), fields.pop("accuracy") or {}
        del fields["rates"]
        gold = {name: accuracy.get(name) for name in ("tcr", "ocr", "bta", "sieve", "restraint")}
        counts = {name: accuracy.get(name, 0) for name in ("cases", "unanswered")}
        return {
            **key,
            **fields,
            "calls_per_episode": self.calls / self.episodes,
            **counts,
            **gold,
            **self.all_rates(),
        }


@dataclass(slots=True)
class Report:
    by: list[str]
    rule: str
    ci: str
    groups: list[Group]
    findings: list[Finding]
    left_out: dict[str, int]
    """Exchanges in no group: `passthrough`, `proxy_refused`, `no_tools` and `probe`."""

    def as_json(self) -> JsonObject:
        return {
            "by": self.by,
            "rule": self.rule,
            "ci": self.ci,
            "groups": [group.as_json() for group in self.groups],
            "findings": [asdict(finding) for finding in self.findings],
            "channels": [
                {
                    **one.key,
                    "rate": channels.RATE,
                    "best": one.best,
                    "behind": one.behind,
                    "verdict": one.verdict,
                }
                for one in self.comparisons()
            ],
            "left_out": self.left_out,
            "notes": self.notes(),
        }

    def comparisons(self) -> list[channels.Comparison]:
        """For each set-up that was tried on several channels."""
        others = [name for name in self.by if name != "channel"]
        rates: dict[GroupKey, dict[str, Rate]] = defaultdict(dict)
        for group in self.groups:
            if (channel := group.key.get("channel")) and (rate := group.rates[channels.RATE]):
                rates[tuple(group.key[name] for name in others)][channel] = rate
        return [
            channels.compare_channels(dict(zip(others, key, strict=True)), found)
            for key, found in rates.items()
            if len(found) > 1
        ]

    def notes(self) -> list[str]:
        """What a reader has to know in order not to over-read the numbers."""
        notes = []
        if not self.groups:
            nothing = "No turn offered tools or has gold" if self.left_out else "No exchanges match"
            notes.append(f"{nothing}, so there is nothing to measure.")
        if undecided := sum(group.undecided_prose for group in self.groups):
            notes.append(
                f"Fidelity counts {count(undecided, 'prose turn')} as missed, though without gold the wire "
                "cannot say whether prose was right. For an agent that talks to people, read call validity."
            )
        unchecked = sum((Counter(group.unchecked) for group in self.groups), Counter[str]())
        if unchecked:
            listed = ", ".join(f"{name} on {count(n, 'turn')}" for name, n in sorted(unchecked.items()))
            notes.append(
                f"Not checkable: {listed}. No flag is no proof of health. Most checks need token counts, "
                "which a stream has only with stream_options.include_usage. "
                "`toolglass doctor` tests the stack itself."
            )
        if self.left_out:
            reasons = {
                "no_tools": "offered no tools",
                "probe": "sent as probes",
                "passthrough": "not analysed (passthrough)",
                "proxy_refused": "refused by Toolglass (proxy_refused)",
            }
            listed = ", ".join(f"{n:,} {reasons[name]}" for name, n in sorted(self.left_out.items()))
            notes.append(f"Exchanges outside all rates: {listed}.")
        if self.ci == "bootstrap" and any(group.episodes < 30 for group in self.groups):
            notes.append("Bootstrap intervals are far too narrow on few episodes.")
        return notes


def _warning(name: str, rate: Rate, tallies: dict[str, list[int]], rows: list[Tally]) -> str:
    episode = heaviest(tallies, rate)
    label = next(row.episode_name for row in rows if row.episode_id == episode) or episode
    return (
        f"Mean {name} ({rate.mean:.0%}) is far from the pooled value ({rate.pooled:.0%}): episode "
        f"{label} alone holds {tallies[episode][1]:,} of the {rate.n:,} turns."
    )


def _summarise(group: Group, tallies: list[Tally], rule: str, ci: str) -> None:
    outcomes = Counter[str]()
    per_episode: dict[str, dict[str, list[int]]] = {rate: defaultdict(lambda: [0, 0]) for rate in RATES}
    for _, episode_id, kind, exchanges, calls, _ in tallies:
        outcomes[kind.outcome] += exchanges
        hits = hits_of(kind, rule)
        for name, hit in hits.items():
            tally = per_episode[name][episode_id]
            tally[0] += exchanges * hit
            tally[1] += exchanges
        if kind.is_turn:
            group.turns += exchanges
            group.calls += calls
            group.produced += exchanges * is_produced(kind, rule)
    group.episodes = len({tally.episode_id for tally in tallies})
    group.attempts = outcomes.total()
    group.outcomes = {name: outcomes[name] for name in NAMES if name in outcomes}
    group.rates = {name: rate_of(per_episode[name], group.episodes, ci) for name in RATES}
    for name in ("fidelity", "call_validity"):
        if (rate := group.rates[name]) and abs(rate.mean - rate.pooled) > _FAR_APART:
            group.warnings.append(_warning(name.replace("_", " "), rate, per_episode[name], tallies))
            break


def _place_in_order(dimension: str, value: str | None) -> tuple[int, str]:
    """Built-in channels go from the least intervention to the most, and missing values last."""
    known = list(BUILT_IN) if dimension == "channel" else []
    return known.index(value) if value in known else len(known) + (value is None), value or ""


def groups_of(tallies: Iterable[Tally], by: list[str], rule: str, ci: str) -> dict[GroupKey, Group]:
    rows: dict[GroupKey, list[Tally]] = defaultdict(list)
    for tally in tallies:
        rows[tally.group].append(tally)
    groups = {}
    for key in sorted(rows, key=lambda key: list(map(_place_in_order, by, key))):
        groups[key] = Group(dict(zip(by, key, strict=True)))
        _summarise(groups[key], rows[key], rule, ci)
    return groups
