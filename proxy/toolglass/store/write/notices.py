"""Which incidents the webhook has yet to hear of. A claim keeps two recorders from sending the same one."""

from typing import NamedTuple

from sqlalchemy import select

from toolglass.analysis.reports.incidents import Incident
from toolglass.store.db.database import Database
from toolglass.store.db.schema import incidents
from toolglass.store.query.incidents import incident_from
from toolglass.util import clock

OPENED, ENDED = 1, 2
_CLAIM_US = 60 * 10**6
_STALE_US = 86400 * 10**6


class Notice(NamedTuple):
    incident: Incident
    stage: int


def claim_notice(database: Database) -> Notice | None:
    now, own = clock.now_us(), incidents.c
    is_due = (own.told < OPENED) | ((own.told < ENDED) & own.ended_at.is_not(None))
    is_news = (own.told > 0) | (own.last_us > now - _STALE_US)
    query = (
        select(incidents).where(is_due, is_news, own.tell_after_us <= now).order_by(own.started_at).limit(1)
    )
    with database.reading() as connection:
        if connection.execute(query).first() is None:
            return None
    with database.writing() as connection:
        if (row := connection.execute(query).mappings().first()) is None:
            return None
        connection.execute(
            incidents.update().where(own.id == row["id"]).values(tell_after_us=now + _CLAIM_US)
        )
    return Notice(incident_from(row), row["told"] + 1)


def release_notice(database: Database, notice: Notice, retry_in_s: float | None) -> None:
    """With no time to try again, it has been sent."""
    later = {"tell_after_us": clock.now_us() + round((retry_in_s or 0) * 10**6)}
    with database.writing() as connection:
        update = incidents.update().where(incidents.c.id == notice.incident.id)
        connection.execute(update.values(later if retry_in_s else later | {"told": notice.stage}))
