"""Stores the gold, rewards, task results and gaps that came with imported exchanges."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from toolglass.config.sections import Privacy
from toolglass.recorder.gold import attach_gold
from toolglass.recorder.privacy import private_text
from toolglass.store.db.database import Database
from toolglass.store.db.rows import ExchangeRows
from toolglass.store.write.gaps import save_gaps
from toolglass.store.write.judgements import save_rewards
from toolglass.store.write.tasks import restore_task_results
from toolglass.util.text import storable
from toolglass_adapters.formats.gold import Case
from toolglass_adapters.formats.labels import TASK_RESULT_KEYS, Labels


def _private(result: tuple[Case, list[object]], privacy: Privacy) -> tuple[Case, list[object]]:
    case, values = result
    kept = dict(zip(TASK_RESULT_KEYS, values, strict=True))
    for key in ("answer", "expected", "note"):
        kept[key] = storable(private_text(str(kept[key] or ""), privacy)) or None
    return case, list(kept.values())


def save_labels(
    database: Database, new: Sequence[ExchangeRows], labels: Mapping[str, Labels], privacy: Privacy
) -> None:
    """`labels` is by exchange id. Only new exchanges get theirs, so as not to undo a later `label`."""
    found = [(item, labels[item.exchange.id]) for item in new if item.exchange.id in labels]
    of_episodes = [(item.episode_id, one) for item, one in found if item.episode_id]
    if cases := {item.exchange.id: one.case for item, one in found if one.case}:
        attach_gold(database, cases)
    if rewards := {episode_id: one.reward for episode_id, one in of_episodes if one.reward}:
        save_rewards(database, rewards)
    if results := {key: _private(one.task_result, privacy) for key, one in of_episodes if one.task_result}:
        restore_task_results(database, results)
    gaps = defaultdict(list)
    for source, gap in (pair for one in labels.values() for pair in one.gaps):
        gaps[source].append(gap)
    for source, listed in gaps.items():
        save_gaps(database, source, listed)
