"""Reads incidents, and the exchanges that describe one."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, select

from toolglass.analysis.filters import Filters
from toolglass.analysis.incidents.scopes import Scope
from toolglass.analysis.incidents.watcher import Course
from toolglass.analysis.reports.incidents import WATCHED, Incident, changes_before, usual_value
from toolglass.store.db.rows import Values
from toolglass.store.db.schema import E, details, incidents
from toolglass.store.query.filters import at_time, passing
from toolglass.util import clock
from toolglass_adapters.wire.jsonio import dumps, loads

IS_WATCHED = and_(E.counted == 1, E.replay_of.is_(None), E.case_id.is_(None))
"""A suite's cases and a replay come in an order of their own, which says nothing about time."""
_FAILURES_READ, _EARLIER_READ = 200, 1000
_LATELY = 10  # times the usual gap between failures


def _within(scope: Scope) -> ColumnElement[bool]:
    return and_(IS_WATCHED, *(E[key] == name for key, name in scope.names.items()))


def _failed_in(cause: str, scope: Scope, started_us: int, ended_us: int | None) -> ColumnElement[bool]:
    span = Filters(since_us=started_us, until_us=ended_us and ended_us + 1)
    return and_(E.cause == cause, passing(span), _within(scope))


def description_of(connection: Connection, course: Course) -> Values | None:
    """The columns of an incident that its exchanges give. None if they have no true times, or are gone."""
    columns = select(E.id, E.started_at, E.blame, E.client, *(E[name] for name in WATCHED))
    failed = _failed_in(course.cause, course.scope, course.started_us, course.ended_us)
    failures = connection.execute(columns.where(failed).order_by(E.started_at).limit(_FAILURES_READ))
    if not (rows := failures.mappings().all()):
        return None
    blame = Counter(row["blame"] for row in rows).most_common(1)[0][0]
    example = next(row["id"] for row in reversed(rows) if row["blame"] == blame)
    wire = connection.execute(select(details.c.wire).where(details.c.exchange_id == example)).scalar_one()
    if loads(wire).get("timed") is False:
        return None
    before = columns.where(E.started_at < at_time(course.started_us)).order_by(E.started_at.desc())
    earlier = connection.execute(before.where(_within(course.scope)).limit(_EARLIER_READ)).mappings().all()
    clients = sorted({row["client"] for row in (*rows, *earlier) if row["client"]})
    lately = round(_LATELY / max(0.01, course.since.rate))
    if len(earlier) <= lately and course.scope.replica:  # a new replica has taken over from others
        wider = _within(course.scope._replace(replica=None))
        earlier = connection.execute(before.where(wider).limit(_EARLIER_READ)).mappings().all()
    return {
        "blame": blame or "undetermined",
        "changed": changes_before(rows, earlier, min(lately, len(earlier) // 2)),
        "stack_version": usual_value(rows, "stack_version"),
        "clients": dumps(clients).decode(),
        "example_id": example,
    }


def incident_from(row: Mapping[Any, Any]) -> Incident:
    values: Values = {one.name: row[one.name] for one in fields(Incident)}
    values |= {
        name: row[name] and clock.iso(clock.stored_us(row[name])) for name in ("started_at", "ended_at")
    }
    values |= {"clients": loads(row["clients"]), "has_no_traffic": bool(row["has_no_traffic"])}
    return Incident(**values)


def _has_a_match(connection: Connection, incident: Incident, filters: Filters) -> bool:
    ended_us = clock.stored_us(incident.ended_at) if incident.ended_at else None
    failed = _failed_in(incident.cause, incident.scope, clock.stored_us(incident.started_at), ended_us)
    return connection.scalar(select(E.id).where(failed, passing(filters)).limit(1)) is not None


def incidents_in(connection: Connection, filters: Filters) -> list[Incident]:
    """Those with a failure that passes the filters: the ones that go on first, and then the latest."""
    query = select(incidents).order_by(incidents.c.ended_at.is_not(None), incidents.c.started_at.desc())
    found = map(incident_from, connection.execute(query).mappings().all())
    return [one for one in found if _has_a_match(connection, one, filters)]


def open_incidents(connection: Connection) -> list[Incident]:
    query = select(incidents).where(incidents.c.ended_at.is_(None)).order_by(incidents.c.started_at.desc())
    return list(map(incident_from, connection.execute(query).mappings()))
