"""What a capture record may say beside its exchange: gold, its episode's reward, and gaps in the record."""

from typing import NamedTuple

from toolglass_adapters.formats.captures import moment_us
from toolglass_adapters.formats.gold import Case, Gold
from toolglass_adapters.formats.records import label, required_label
from toolglass_adapters.formats.rewards import read_reward
from toolglass_adapters.formats.suites import check_gold, read_gold_call
from toolglass_adapters.model.gap import ANY_RUN, Gap
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_object, as_objects, as_text

TASK_RESULT_KEYS: tuple[str, ...] = ("ending", "correct", "grounded", "violated", "failed_stage", "answer")
TASK_RESULT_KEYS += ("expected", "injected_errors", "note")


class Labels(NamedTuple):
    case: Case | None
    reward: tuple[float, str | None] | None
    """With its task."""
    task_result: tuple[Case, list[object]] | None
    """With the values of `TASK_RESULT_KEYS`."""
    gaps: list[tuple[str, Gap]]
    """Each with its source."""


def _case(found: JsonObject) -> Case:
    """It keeps its key, which is a hash of more than the store holds."""
    gold = Gold(list(map(read_gold_call, as_objects(found.get("calls")))), as_objects(found.get("tools")))
    gold.nested_choices = found.get("nested_choices") is True
    tags = {name: as_text(value) for name, value in as_object(found.get("tags")).items()}
    case = check_gold(Case(required_label(found, "id"), [], gold, tags, suite=as_text(found.get("suite"))))
    case.key = required_label(found, "key")
    return case


def _task_result(found: JsonObject) -> tuple[Case, list[object]]:
    marks = [None if found.get(key) is None else int(bool(found[key])) for key in ("grounded", "violated")]
    answer, expected, note = (as_text(found.get(key)) or None for key in ("answer", "expected", "note"))
    texts = [
        label(found, "failed_stage"),
        answer,
        expected,
        as_count(found.get("injected_errors")) or 0,
        note,
    ]
    ending = required_label(found, "ending")
    return _case(as_object(found.get("gold"))), [ending, int(bool(found.get("correct"))), *marks, *texts]


def _gap(found: JsonObject) -> tuple[str, Gap]:
    first, last = (
        moment_us(found[key] / 1e6 if type(found.get(key)) is int else None)
        for key in ("first_us", "last_us")
    )
    run = None if found.get("run") is None else label(found, "run") or ANY_RUN
    gap = Gap(run, required_label(found, "cause"), first, last, as_count(found.get("lost")) or 0)
    return required_label(found, "source"), gap


def read_labels(record: JsonObject) -> Labels:
    """Only an export's own `gold` is read: other files may use that key for something else."""
    gold, result, reward = as_object(record.get("gold")), as_object(record.get("task_result")), None
    if record.get("reward") is not None:
        reward = read_reward({"episode": "this", "reward": record["reward"]}).value, label(record, "task")
    gaps = list(map(_gap, as_objects(record.get("gaps"))))
    return Labels(
        _case(gold) if "key" in gold else None, reward, _task_result(result) if result else None, gaps
    )
