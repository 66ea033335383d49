"""When each finding was first and last seen, and whether it still goes on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, func, select

from toolglass.analysis.filters import Filters
from toolglass.analysis.reports.findings import Finding, Setup
from toolglass.analysis.reports.incidents import Incident
from toolglass.store.db.schema import E, flags
from toolglass.store.query.filters import REPLAY, at_time, passing
from toolglass.util import clock
from toolglass.verdicts.checks import FLAGS
from toolglass_adapters.model.codes import Blame

_HOUR_US = 3600 * 10**6
_GAPS_MISSED = 7  # by chance, so many usual gaps pass without it once in a thousand times
_MOST_READ = 20_000


def _spans(
    connection: Connection, query: Select[Any], *keys: ColumnElement[Any]
) -> dict[Any, tuple[int, int]]:
    """By set-up and these keys."""
    columns = (E.stack, E.stack_version, E.model, E.channel, REPLAY, *keys)
    labelled = [one.label(f"key_{number}") for number, one in enumerate(columns)]
    rows = connection.execute(query.add_columns(*labelled).group_by(*labelled))
    return {
        (Setup(*key[:5]), *key[5:]): (clock.stored_us(first), clock.stored_us(last))
        for first, last, *key in rows
    }


def _spans_of(
    connection: Connection, findings: Sequence[Finding], filters: Filters
) -> list[list[tuple[int, int]]]:
    times = select(func.min(E.started_at), func.max(E.started_at)).where(passing(filters))
    counted = times.where(E.counted == 1)
    causes = sorted({one.cause for one in findings if one.is_cause})
    side = sorted({one.cause for one in findings if one.count and not one.is_cause and one.cause in FLAGS})
    failed = _spans(connection, times.where(E.cause.in_(causes), E.probe.is_(None)), E.cause, E.blame)
    with_flags = counted.join(flags, flags.c.exchange_id == E.id).where(flags.c.flag.in_(side))
    flagged = _spans(connection, with_flags, flags.c.flag, flags.c.blame) if side else {}
    is_avoided = any(one.avoided for one in findings)
    avoided = _spans(connection, counted.where(E.avoids.is_not(None)), E.avoids) if is_avoided else {}
    found = []
    for one in findings:
        own, key = failed if one.is_cause else flagged, (one.setup, one.cause)
        usual = None if not one.is_cause or one.blame == Blame.UNDETERMINED else one.blame
        spans = (
            own.get((*key, one.blame)) or own.get((*key, usual)),
            avoided.get(key) if one.avoided else None,
        )
        found.append([span for span in spans if span])
    return found


def _has_gone_on_without(connection: Connection, finding: Finding, last_us: int, filters: Filters) -> bool:
    later = select(E.id).where(passing(filters), E.counted == 1)

    def exists_after(query: Select[Any], at_us: int, skipping: int = 0) -> bool:
        after = query.where(E.started_at > at_time(at_us)).order_by(E.started_at)
        return connection.scalar(after.offset(skipping).limit(1)) is not None

    if exists_after(later, last_us + 24 * _HOUR_US):
        return True
    alike = later.where(E.model.is_not_distinct_from(finding.model), E.channel == finding.channel)
    enough = round(_GAPS_MISSED * finding.total / (finding.count + finding.avoided))
    return (
        enough <= _MOST_READ
        and exists_after(alike, last_us + _HOUR_US)
        and exists_after(alike, last_us, enough)
    )


def with_sightings(
    connection: Connection, findings: Sequence[Finding], filters: Filters, incidents: Sequence[Incident]
) -> list[Finding]:
    """Those that go on come first."""
    found = []
    for finding, spans in zip(
        findings, _spans_of(connection, findings, filters) if findings else (), strict=True
    ):
        if not spans:
            found.append(finding)
            continue
        first_us, last_us = min(first for first, _ in spans), max(last for _, last in spans)
        first, last = clock.iso(first_us), clock.iso(last_us)
        own = (one for one in incidents if one.cause == finding.cause and one.model in (None, finding.model))
        ends = [one.ended_at for one in own if one.started_at <= last <= (one.ended_at or last)]
        has_ended = bool(ends) and all(ends)
        ongoing = not (has_ended or _has_gone_on_without(connection, finding, last_us, filters))
        found.append(replace(finding, first_seen=first, last_seen=last, ongoing=ongoing))
    return sorted(found, key=lambda one: not one.ongoing)
