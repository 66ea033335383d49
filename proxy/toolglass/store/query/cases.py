"""Single turns with gold and single tasks, by group, for the analyses that follow a case across its views."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from sqlalchemy import ColumnElement, Connection, and_, case, func, select

from toolglass.analysis.filters import Filters
from toolglass.analysis.reports.flips import CaseTurn
from toolglass.analysis.reports.report import GroupKey
from toolglass.analysis.reports.tasks import BREAKDOWNS, TaskResult, TaskRow
from toolglass.store.db.schema import E, case_tags, scores, task_results
from toolglass.store.query.filters import Grouping
from toolglass.verdicts.causes import code_of
from toolglass_adapters.model.codes import FlagName, Outcome
from toolglass_adapters.wire.jsonio import loads

_TASK_TAGS = ("category", *BREAKDOWNS)


@cache
def _tools(joined: str | None) -> tuple[str, ...]:
    return tuple(joined.split(" + ")) if joined else ()


def _code(cause: str | None) -> str | None:
    return cause and code_of(cause)


def _truth(value: int | None) -> bool | None:
    return None if value is None else bool(value)


def has_views(connection: Connection) -> bool:
    return connection.scalar(select(case_tags.c.name).where(case_tags.c.name == "pair").limit(1)) is not None


def is_gold_turn(connection: Connection, filters: Filters) -> ColumnElement[bool]:
    condition = and_(E.counted == 1, E.retried == 0, scores.c.case_key.is_not(None))
    if connection.dialect.name == "sqlite" and not (filters.runs or filters.since_us):
        # With no index to narrow by, it would read every exchange to find the few with gold.
        return condition & E.id.in_(select(scores.alias().c.exchange_id))
    return condition


def case_turns(
    connection: Connection, by: Sequence[str], filters: Filters, rule: str
) -> dict[GroupKey, list[CaseTurn]]:
    """The turns with gold of each group, in starting order."""
    grouping = Grouping([*by, "suite", "tag:pair", "tool", "tag:view", "tag:intervention"], filters)
    suffix = "_bfcl" if rule == "bfcl" else ""
    score = [scores.c[name + suffix] for name in ("correct", "failed_stage")]
    query = grouping.rows(
        *grouping.labelled(), scores.c.case_key, E.episode_id, *score, E.cause, scores.c.tool_stages
    )
    found = defaultdict(list)
    counted = query.where(is_gold_turn(connection, filters))
    for row in map(tuple, connection.execute(counted.order_by(E.started_at, E.id))):
        suite, pair, tool, view, intervention, key, episode, correct, stage, cause, by_tool = row[len(by) :]
        family = f"{suite}/{pair}" if pair else key
        stages = {name: both[rule == "bfcl"] for name, both in loads(by_tool).items()} if by_tool else {}
        result = _truth(correct), stage, _code(cause), stages
        found[row[: len(by)]].append(CaseTurn(family, episode, _tools(tool), view, intervention, *result))
    return found


def task_rows(connection: Connection, by: Sequence[str], filters: Filters) -> dict[GroupKey, list[TaskRow]]:
    found = defaultdict(list)
    if connection.scalar(select(task_results.c.episode_id).limit(1)):
        grouping = Grouping([*by, "tool", *(f"tag:{name}" for name in _TASK_TAGS)], filters)
        keys = [
            task_results.c[name]
            for name in (
                "episode_id",
                "case_key",
                "ending",
                "correct",
                "grounded",
                "violated",
                "injected_errors",
            )
        ]
        query = grouping.query(keys, func.max(case((SPOILED, E.cause))), with_gold=True)
        for row in map(
            tuple, connection.execute(query.where(E.counted == 1, E.retried == 0, keys[0].is_not(None)))
        ):
            tool, *values, _, key, ending, correct, grounded, violated, injected, cause = row[len(by) :]
            tags = {name: value for name, value in zip(_TASK_TAGS, values, strict=True) if value}
            result = TaskResult(
                ending, bool(correct), _truth(grounded), _truth(violated), injected_errors=injected
            )
            found[row[: len(by)]].append(TaskRow(key, tags, _tools(tool), _code(cause), result))
    return found


# The stack kept the turn from the model, or the model's call from the harness.
SPOILED = (
    (E.produced == 0)
    | (E.hidden == 1)
    | (
        (E.blame == "stack")
        & (E.delivered == 0)
        & E.cause.in_((Outcome.TEXT_CALL, FlagName.CALL_IN_REASONING))
    )
    | (E.cause == FlagName.PROMPT_TRUNCATED)
)
