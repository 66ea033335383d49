"""Adds up what a report's latest requests cost in prompt tokens."""

from sqlalchemy import Connection, Subquery, func, select

from toolglass.analysis.filters import Filters
from toolglass.analysis.reports.costs import Costs, Rereading, UnusedTools
from toolglass.store.db.schema import E, calls, tools
from toolglass.store.query.filters import passing

_LATEST = 10_000  # no index has these columns


def _rereading(connection: Connection, latest: Subquery) -> Rereading | None:
    one = latest.c
    read = one.prompt_tokens - one.cached_tokens
    share_ms = one.prefill_ms * one.reread_tokens / func.nullif(read, 0)
    sums = map(func.sum, (read, one.reread_tokens, share_ms, one.duration_ms))
    rows = connection.execute(
        select(one.reread_for, func.count(), *sums).where(read >= 0).group_by(one.reread_for)
    )
    by_change = {change: [float(total or 0) for total in totals] for change, *totals in rows}
    if not by_change:
        return None
    requests, tokens, again, again_ms, duration_ms = map(sum, zip(*by_change.values(), strict=True))
    costliest = max(by_change, key=lambda change: by_change[change][2])
    return Rereading(int(requests), int(tokens), int(again), again_ms or None, duration_ms or None, costliest)


def _unused_tools(connection: Connection, latest: Subquery) -> UnusedTools | None:
    one = latest.c
    uses = select(one.toolset, func.count(), func.avg(one.prompt_tokens)).where(one.toolset.is_not(None))
    commonest = uses.group_by(one.toolset).order_by(func.count().desc(), one.toolset).limit(1)
    if (found := connection.execute(commonest).first()) is None:
        return None
    toolset, requests, prompt_tokens = found
    called = set(
        connection.scalars(select(calls.c.name).distinct().where(calls.c.exchange_id.in_(select(one.id))))
    )
    listed = select(tools.c.name, tools.c.tokens).where(tools.c.toolset == toolset, tools.c.tokens > 0)
    offered = connection.execute(listed.order_by(tools.c.tokens.desc(), tools.c.position)).all()
    unused = {name: tokens for name, tokens in offered if name not in called}
    return UnusedTools(toolset, requests, len(offered), unused, prompt_tokens and float(prompt_tokens))


def costs_of(connection: Connection, filters: Filters) -> Costs:
    columns = (E.id, E.toolset, E.prompt_tokens, E.cached_tokens, E.reread_tokens, E.reread_for)
    chosen = select(*columns, E.prefill_ms, E.duration_ms).where(passing(filters), E.counted == 1)
    latest = chosen.order_by(E.started_at.desc()).limit(_LATEST).subquery()
    return Costs(_rereading(connection, latest), _unused_tools(connection, latest))
