"""The report. Every front end shows this one structure."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field
from typing import Any, TypeAlias

from toolglass.analysis.filters import Filters
from toolglass.analysis.reports import channels
from toolglass.analysis.reports.accuracy import Accuracy, Success
from toolglass.analysis.reports.costs import Costs
from toolglass.analysis.reports.findings import Finding, Setup
from toolglass.analysis.reports.flips import Pollution
from toolglass.analysis.reports.gaps import gap_as_json, gap_warnings
from toolglass.analysis.reports.incidents import Incident
from toolglass.analysis.reports.rates import Rate
from toolglass.analysis.reports.scorecard import Cell
from toolglass.analysis.reports.summary import Summary, no_such_run, summary_of
from toolglass.analysis.reports.tasks import TASK_RATES, Tasks
from toolglass.config.sections import Scorecard
from toolglass.util.text import count, first_few
from toolglass_adapters.model.codes import FlagName, Outcome
from toolglass_adapters.model.gap import Gap
from toolglass_adapters.wire.jsonio import JsonObject

GroupKey: TypeAlias = tuple[str | None, ...]


@dataclass(slots=True)
class Group:
    """The counts and rates of the exchanges that share a key."""

    key: dict[str, str | None]
    episodes: int = 0
    turns: int = 0
    failed: int = 0
    """The turns in which a fault reached the harness."""
    attempts: int = 0
    produced: int = 0
    calls: int = 0
    undecided_prose: int = 0
    """Prose turns that fidelity counts as misses, though they may have been right."""
    without_prose: dict[str, float] = field(default_factory=dict)
    """For the rates that count those, the top of the interval if they are left out."""
    witnessed: int = 0
    """The exchanges whose verdicts rest on the model's own text."""
    unwitnessed_open: int = 0
    """Those whose blame is open for want of it, and that were sent without the witness."""
    outcomes: dict[str, int] = field(default_factory=dict)
    blames: dict[str, dict[str, int]] = field(default_factory=dict)
    """The outcomes again, under their blame or `none`."""
    flags: dict[str, int] = field(default_factory=dict)
    unchecked: dict[str, int] = field(default_factory=dict)
    stack_versions: list[str] = field(default_factory=list)
    runs: list[str] = field(default_factory=list)
    scored_runs: list[str] = field(default_factory=list)
    """Those in which it has gold, a task or a reward."""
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
        del fields["rates"], fields["without_prose"]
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
    """Outcomes and rates by group, and what went wrong."""

    by: list[str]
    rule: str
    ci: str
    groups: list[Group]
    findings: list[Finding]
    left_out: dict[str, int]
    """Exchanges in no group: `passthrough`, `proxy_refused`, `wrong_path`, `no_tools` and `probe`."""
    gaps: list[Gap]
    filters: Filters
    saved_as: str | None = None
    """Its `report_id` in `v_rates`, if it was saved."""
    turns_by_setup: dict[Setup, int] = field(default_factory=dict)
    tool_errors: int | None = None
    """The valid calls whose results were errors. None if no call's result is known."""
    tools_left_out: str | None = None
    """Says which tools a channel could not offer, if any."""
    costs: Costs = field(default_factory=Costs)
    incidents: list[Incident] = field(default_factory=list)
    """Those that go on, and then the latest."""
    pivot: str | None = None
    """The key whose values are the columns of its table."""
    rates: list[str] = field(default_factory=list)
    """Those that were chosen for its table and its figure."""
    is_by_seed: bool = False
    """Whether the independent units are the seeds of the paper's experiment."""
    scorecard_rules: Scorecard | None = None
    unknown_runs: list[str] = field(default_factory=list)
    """Those of the filters that no exchange has."""

    @property
    def failed_turns(self) -> int:
        return sum(group.failed for group in self.groups)

    @property
    def ok(self) -> bool:
        """Whether no fault reached the harness. One that was repaired is still a finding."""
        is_astray = bool(self.findings) and not self.groups  # no request got as far as a model
        return not (self.failed_turns or is_astray)

    @property
    def leading_rate(self) -> str:
        return "fidelity" if self.rule == "paper" else "delivered"

    @property
    def summary(self) -> Summary:
        return summary_of(self)

    def as_json(self) -> JsonObject:
        return {
            "ok": self.ok,
            "summary": asdict(self.summary),
            "by": self.by,
            "rule": self.rule,
            "ci": self.ci,
            "groups": [group.as_json() for group in self.groups],
            "findings": [asdict(finding) for finding in self.findings],
            "incidents": [asdict(one) | {"message": str(one)} for one in self.incidents],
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
            "costs": asdict(self.costs),
            "left_out": self.left_out,
            "gaps": [gap_as_json(gap) for gap in self.gaps],
            "notes": self.notes(),
        }

    def comparisons(self) -> list[channels.ChannelComparison]:
        """The channels side by side, for each set-up that was tried on several."""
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

    def pooled_runs(self) -> list[str]:
        """The runs that share a group's scores with another run."""
        return sorted(
            {run for group in self.groups if len(group.scored_runs) > 1 for run in group.scored_runs}
        )

    def scored_runs(self) -> list[str]:
        return sorted({run for group in self.groups for run in group.scored_runs})

    def notes(self) -> list[str]:
        """What a reader has to know in order not to over-read the numbers."""
        return self.gap_notes() + self.other_notes()

    def gap_notes(self) -> list[str]:
        return gap_warnings(self.gaps)

    def other_notes(self) -> list[str]:
        notes = []
        if not self.groups and not self.findings:
            notes.append(self.summary.headline)
        if self.unknown_runs and self.groups:
            notes.append(no_such_run(self.unknown_runs))
        if runs := self.pooled_runs():
            notes.append(f"The scores pool several runs ({first_few(runs, 8)}), which `--by run` sets apart.")
        if still_open := sum(group.unwitnessed_open for group in self.groups):
            notes.append(
                f"The blame for {count(still_open, 'failure')} is open, since the wire does not show what "
                "the model wrote. With `--witness`, Toolglass asks the stack for that, which settles them."
            )
        if undecided := sum(group.undecided_prose for group in self.groups):
            notes.append(
                f"Without gold, nothing says whether a call was due in {count(undecided, 'prose turn')}. "
                + (
                    "They count as missed."
                    if self.rule == "paper"
                    else "Only fidelity counts them, as missed."
                )
            )
        unchecked = sum((Counter(group.unchecked) for group in self.groups), Counter[str]())
        if unseen := unchecked.pop(FlagName.CALL_ALTERED, 0):
            notes.append(
                f"The witness could not check {count(unseen, 'exchange')}, so only the wire counts there. "
                "`toolglass show` says why for each."
            )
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
                FlagName.WRONG_PATH: "sent to a path that the server lacks (wrong_path)",
                Outcome.PASSTHROUGH: "not analysed (passthrough)",
                Outcome.PROXY_REFUSED: "refused by Toolglass (proxy_refused)",
            }
            listed = ", ".join(f"{n:,} {reasons[name]}" for name, n in sorted(self.left_out.items()))
            notes.append(f"Exchanges outside all rates: {listed}.")
        if self.ci == "bootstrap" and any(group.episodes < 30 for group in self.groups):
            notes.append("Bootstrap intervals are far too narrow on few episodes.")
        return notes
