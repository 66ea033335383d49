"""Which exchanges a command looks at, and what it groups them by."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Select, Text, and_, case, cast, func, literal, select, true

from toolglass.analysis.filters import NONE, SENDER_KEYS, Filters
from toolglass.errors import ToolglassError
from toolglass.store.db import schema
from toolglass.store.db.schema import E, case_tags, cases, exchanges, scores, task_results
from toolglass.util import clock
from toolglass.util.text import storable

CASE_KEY = func.coalesce(scores.c.case_key, task_results.c.case_key)
"""Of a turn's gold, or else of its episode's task."""
REPLAY = case((E.replay_of.is_not(None), E.run))
_NEVER_US = 2**53
_IN_PROFILE = {
    "stack": E.stack,
    "stack_version": E.stack_version,
    "model": E.model,
    "channel": E.channel,
    "run": E.run,
    "replay": REPLAY,
    "upstream": E.upstream,
    "protocol": E.protocol,
}
_DIMENSIONS = _IN_PROFILE | {"episode": func.coalesce(E.episode_name, E.episode_id)}
_DIMENSIONS |= {name: E[name] for name in SENDER_KEYS} | {"seed": cast(E.seed, Text)}
_GOLD_DIMENSIONS = {
    "case": func.coalesce(scores.c.case_id, E.case_id),
    "suite": cases.c.suite,
    "tool": cases.c.tool,
}


def is_among(column: ColumnElement[Any], values: Sequence[Any]) -> ColumnElement[bool]:
    among = column.in_([storable(value) if isinstance(value, str) else value for value in values])
    return among | column.is_(None) if NONE in values else among


def at_time(at_us: int) -> ColumnElement[Any]:
    return cast(literal(clock.iso(at_us)), schema.TIME)


def passing(filters: Filters) -> ColumnElement[bool]:
    """The condition that an exchange passes the filters."""
    chosen = [(E.run, filters.runs), (E.model, filters.models), (E.channel, filters.channels)]
    chosen += [(E[name], values) for name, values in filters.senders.items()]
    conditions = [is_among(column, values) for column, values in chosen if values]
    if filters.since_us is not None:
        conditions.append(E.started_at >= at_time(filters.since_us))
    if filters.since_us is not None or filters.until_us is not None:
        # With only a start, SQLite would rather read every exchange than use the index.
        conditions.append(E.started_at < at_time(_NEVER_US if filters.until_us is None else filters.until_us))
    return and_(true(), *conditions)


class Grouping:
    """Builds the queries of one report, each with the group's key as its first columns."""

    def __init__(self, by: Sequence[str], filters: Filters) -> None:
        self.size, self._where = len(by), passing(filters)
        self.columns: list[ColumnElement[Any]] = []
        self._with_gold: FromClause = exchanges.outerjoin(scores, scores.c.exchange_id == E.id)
        self._with_gold = self._with_gold.outerjoin(task_results, task_results.c.episode_id == E.episode_id)
        if {"suite", "tool"}.intersection(by):
            self._with_gold = self._with_gold.outerjoin(cases, cases.c.case_key == CASE_KEY)
        for name in by:
            self.columns.append(self._column(name))
        self.beyond_profile = [
            column for name, column in zip(by, self.columns, strict=True) if name not in _IN_PROFILE
        ]
        self._source = exchanges if _DIMENSIONS.keys() >= set(by) else self._with_gold

    def _column(self, name: str) -> ColumnElement[Any]:
        if name.startswith("tag:"):
            tag = case_tags.alias()
            named = and_(tag.c.case_key == CASE_KEY, tag.c.name == storable(name.removeprefix("tag:")))
            self._with_gold = self._with_gold.outerjoin(tag, named)
            return tag.c.value
        known = _DIMENSIONS | _GOLD_DIMENSIONS
        if name not in known:
            raise ToolglassError(f"cannot group by {name!r}; choose from {', '.join(known)} or tag:NAME")
        return known[name]

    def query(
        self, keys: Sequence[ColumnElement[Any]], *totals: ColumnElement[Any], with_gold: bool = False
    ) -> Any:
        return self.grouped([*self.columns, *keys], *totals, with_gold=with_gold)

    def grouped(
        self, keys: Sequence[ColumnElement[Any]], *totals: ColumnElement[Any], with_gold: bool = False
    ) -> Any:
        """A query that is grouped by these keys alone."""
        labelled = [key.label(f"key_{index}") for index, key in enumerate(keys)]
        source = self._with_gold if with_gold else self._source
        return select(*labelled, *totals).select_from(source).where(self._where).group_by(*labelled)

    def labelled(self) -> list[ColumnElement[Any]]:
        """The key's columns under names of their own, since a key may be there twice."""
        return [column.label(f"key_{index}") for index, column in enumerate(self.columns)]

    def rows(self, *columns: ColumnElement[Any]) -> Select[Any]:
        """Single exchanges, with their scores."""
        return select(*columns).select_from(self._with_gold).where(self._where)
