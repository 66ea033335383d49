"""`label`: attaches gold or rewards to traffic that is already recorded."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from toolglass.analysis.filters import Filters
from toolglass.analysis.scoring.labels import RewardMatcher, match_gold
from toolglass.api.bad_lines import BadLine, BadLines
from toolglass.api.handle import Handle, filters_from
from toolglass.errors import Option
from toolglass.recorder.files import load_rewards, load_suite
from toolglass.recorder.gold import attach_gold
from toolglass.store.db.database import Database
from toolglass.store.query.labels import recorded_episodes, recorded_turns
from toolglass.store.write.judgements import save_rewards
from toolglass.util.files import FilePath
from toolglass.util.monitor import SILENT, Monitor
from toolglass.util.parsing import OneOrMore, When
from toolglass.util.text import first_few
from toolglass_adapters.formats.gold import Case
from toolglass_adapters.formats.rewards import Reward

_NAMED_CASES = 10


@dataclass(frozen=True, slots=True)
class LabelResult:
    """What `label` attached."""

    kind: Literal["gold", "rewards"]
    counts: dict[str, int]
    """What matched by which rule, and what did not."""
    bad_lines: list[BadLine]


def _attach_gold(database: Database, cases: list[Case], filters: Filters, monitor: Monitor) -> dict[str, int]:
    matches = match_gold(cases, recorded_turns(database, filters))
    matched = matches.by_label | matches.by_messages
    with monitor.progress("Scoring", len(matched)) as advance:
        attach_gold(database, matched, advance)
    seen = {case.id for case in matched.values()}
    if missing := [case.id for case in cases if case.id not in seen]:
        monitor.note(f"No exchange matched: {first_few(missing, _NAMED_CASES)}")
    return {
        "cases_matched": len(seen),
        "cases_unmatched": len(missing),
        "exchanges_by_label": len(matches.by_label),
        "exchanges_by_messages": len(matches.by_messages),
        "exchanges_ambiguous": matches.ambiguous,
        "exchanges_unmatched": matches.unmatched,
    }


def _subject(reward: Reward) -> str:
    if reward.episode:
        return reward.episode
    return f"case {reward.task}" if reward.trial is None else f"case {reward.task}, trial {reward.trial}"


def _attach_rewards(
    database: Database,
    rewards: list[tuple[int, Reward]],
    filters: Filters,
    bad: BadLines,
    monitor: Monitor,
) -> dict[str, int]:
    episodes, unmatched = recorded_episodes(database, filters), BadLines(bad.file, monitor)
    first_trial = min((one.trial for _, one in rewards if one.trial is not None), default=0)
    matcher, rules = (
        RewardMatcher(episodes, first_trial),
        dict.fromkeys(("by_name", "by_case", "by_order"), 0),
    )
    found: dict[str, tuple[float, str | None]] = {}
    for line, reward in rewards:
        rule, fitting = matcher.match(reward)
        if len(fitting) != 1:
            advice = f"; narrow it with {monitor.spell(Option('run'))}" if fitting else ""
            unmatched(line, f"{len(fitting)} episodes match {_subject(reward)}{advice}")
        elif fitting[0].id in found:
            bad(line, f"{_subject(reward)} already has a reward on an earlier line")
        else:
            found[fitting[0].id] = reward.value, reward.task or fitting[0].case_id
            rules[rule] += 1
    save_rewards(database, found)
    counts = {f"rewards_{rule}": number for rule, number in rules.items()}
    return counts | {
        "rewards_unmatched": len(unmatched.found),
        "episodes_unmatched": len(episodes) - len(found),
    }


def label(
    self: Handle,
    file: FilePath,
    *,
    answers: FilePath | None = None,
    run: OneOrMore | None = None,
    model: OneOrMore | None = None,
    since: When | None = None,
    monitor: Monitor = SILENT,
) -> LabelResult:
    """Attaches the gold of a suite, or the rewards in a CSV or JSON Lines file. `answers` are BFCL's."""
    from toolglass.experiments.run.suites import suite_path

    path, bad = suite_path(os.fspath(file)), BadLines(file, monitor)
    filters = filters_from(run, model, since=since)
    with self.connected(writable=True) as database:
        if (rewards := load_rewards(path, bad)) is not None:
            counts = _attach_rewards(database, rewards, filters, bad, monitor)
            return LabelResult("rewards", counts, bad.found)
        cases = load_suite(path, Path(answers) if answers else None, bad)
        return LabelResult("gold", _attach_gold(database, cases, filters, monitor), bad.found)
