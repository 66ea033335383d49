from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolglass.cli import options
from toolglass.cli.options import Format
from toolglass.util import parsing

if TYPE_CHECKING:
    from toolglass.cli.progress import Complaints
    from toolglass.store.db.database import Database
    from toolglass.store.query.filters import Filters
    from toolglass_adapters.formats.gold import Case
    from toolglass_adapters.formats.rewards import Reward

_NAMED_CASES = 10


def _attach_gold(database: "Database", cases: list["Case"], filters: "Filters") -> dict[str, int]:
    from toolglass.analysis.scoring.labels import match_gold
    from toolglass.cli.progress import note, progress
    from toolglass.recorder.gold import attach_gold
    from toolglass.store.query.labels import recorded_turns

    matches = match_gold(cases, recorded_turns(database, filters))
    matched = matches.by_label | matches.by_messages
    with progress("Scoring", len(matched)) as advance:
        attach_gold(database, matched, advance)
    seen = {case.id for case in matched.values()}
    if missing := [case.id for case in cases if case.id not in seen]:
        note(
            f"No exchange matched: {', '.join(missing[:_NAMED_CASES])}{', …' * (len(missing) > _NAMED_CASES)}"
        )
    return {
        "cases_matched": len(seen),
        "cases_unmatched": len(missing),
        "exchanges_by_label": len(matches.by_label),
        "exchanges_by_messages": len(matches.by_messages),
        "exchanges_ambiguous": matches.ambiguous,
        "exchanges_unmatched": matches.unmatched,
    }


def _attach_rewards(
    database: "Database",
    rewards: list[tuple[int, "Reward"]],
    filters: "Filters",
    path: Path,
    bad: "Complaints",
) -> dict[str, int]:
    from toolglass.analysis.scoring.labels import RewardMatcher
    from toolglass.cli.progress import Complaints
    from toolglass.store.query.labels import recorded_episodes, save_rewards

    episodes, unmatched = recorded_episodes(database, filters), Complaints(path)
    matcher = RewardMatcher(
        episodes, min((one.trial for _, one in rewards if one.trial is not None), default=0)
    )
    rules, found = (
        Counter(dict.fromkeys(("by_name", "by_case", "by_order"), 0)),
        dict[str, tuple[float, str | None]](),
    )
    for line, reward in rewards:
        rule, fitting = matcher.match(reward)
        named = reward.episode or f"case {reward.task}" + f", trial {reward.trial}" * (
            reward.trial is not None
        )
        if len(fitting) != 1:
            unmatched(
                line, f"{len(fitting)} episodes match {named}" + "; narrow it with --run" * bool(fitting)
            )
        elif fitting[0].id in found:
            bad(line, f"{named} already has a reward on an earlier line")
        else:
            found[fitting[0].id] = reward.value, reward.task or fitting[0].case_id
            rules[rule] += 1
    save_rewards(database, found)
    counts = {f"rewards_{rule}": number for rule, number in rules.items()}
    return counts | {"rewards_unmatched": unmatched.count, "episodes_unmatched": len(episodes) - len(found)}


def label(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A suite, or rewards as CSV or JSON Lines.")],
    db: options.Db = None,
    answers: options.Answers = None,
    run: options.Runs = None,
    model: options.Models = None,
    since: options.Since = None,
    output: options.FormatOption = Format.TABLE,
    config: options.Config = None,
) -> None:
    """Attach gold or rewards to traffic that is already recorded, and say what matched."""
    from toolglass.api.connect import existing
    from toolglass.cli.output import print_counts
    from toolglass.cli.progress import Complaints
    from toolglass.config.settings import load_settings
    from toolglass.experiments.run.suites import suite_path
    from toolglass.recorder.files import load_rewards, load_suite
    from toolglass.store.query.filters import Filters

    path, complaints = suite_path(file), Complaints(file)
    filters = Filters(runs=run or (), models=model or (), since_us=parsing.moment_us(since))
    with existing(load_settings(config, db=db), writable=True) as database:
        rewards = load_rewards(path, complaints)
        if rewards is None:
            counts = _attach_gold(database, load_suite(path, answers, complaints), filters)
        else:
            counts = _attach_rewards(database, rewards, filters, path, complaints)
    print_counts(counts | {"bad_lines": complaints.count}, output)
    if complaints.count:
        raise typer.Exit(2)
