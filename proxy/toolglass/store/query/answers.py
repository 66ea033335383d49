"""Counts the right and wrong answers of each set-up, by the tool that they needed."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, exists, func, select

from toolglass.analysis.filters import Filters
from toolglass.analysis.reports.findings import Setup
from toolglass.analysis.reports.wrong_answers import Answers
from toolglass.store.db.schema import E, flags, scores, task_results
from toolglass.store.query.cases import is_gold_turn
from toolglass.store.query.filters import Grouping
from toolglass_adapters.model.codes import FlagName

_KEYS = ("stack", "stack_version", "model", "channel", "replay", "tool")
_LOSSES = [FlagName.SCHEMA_STRIPPED.value, FlagName.PROMPT_ALTERED.value, FlagName.TOOLS_SKIPPED.value]
_HAS_LOSS = case((exists().where(flags.c.exchange_id == E.id, flags.c.flag.in_(_LOSSES)), 1), else_=0)


def _counted(connection: Connection, rows: Any, noun: str) -> Iterator[Answers]:
    """`rows` has one row for each answer: the keys, its stage, whether it had a loss, and an id."""
    *keys, example = rows.subquery().c
    for *setup, tool, stage, has_loss, number, newest in connection.execute(
        select(*keys, func.count(), func.max(example)).group_by(*keys)
    ):
        yield Answers(Setup(*setup), noun, tool, stage, not has_loss, number, newest)


def turn_answers(connection: Connection, filters: Filters, rule: str) -> Iterator[Answers]:
    """A turn with a fault has that fault's finding instead."""
    grouping, failed = (
        Grouping(_KEYS, filters),
        scores.c["failed_stage_bfcl" if rule == "bfcl" else "failed_stage"],
    )
    stage: ColumnElement[Any] = case(
        (E.cause.is_not(None), None),
        ((scores.c.expects_call == 0) & (failed == "attempted"), "held_back"),
        else_=failed,
    )
    rows = grouping.rows(*grouping.labelled(), stage.label("stage"), _HAS_LOSS.label("has_loss"), E.id)
    return _counted(connection, rows.where(is_gold_turn(connection, filters)), "turn")


def task_answers(connection: Connection, filters: Filters) -> Iterator[Answers]:
    grouping = Grouping(_KEYS, filters)
    keys = [*grouping.labelled(), task_results.c.failed_stage]
    was_hindered = task_results.c.note.is_not(None)  # a call was refused, or a result not shown whole
    has_fault = case((((E.blame != "model") & (E.repaired == 0)) | was_hindered, 1), else_=_HAS_LOSS)
    rows = grouping.rows(*keys, func.max(has_fault).label("has_loss"), func.max(E.id).label("example"))
    rows = rows.where(E.counted == 1, E.retried == 0, task_results.c.episode_id.is_not(None))
    return _counted(connection, rows.group_by(*keys, E.episode_id), "task")
