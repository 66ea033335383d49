"""Pairs each recorded polluted case with its oracle view."""

from typing import Any, NamedTuple

from toolglass.analysis.filters import Filters
from toolglass.store.db.database import Database
from toolglass.store.db.schema import E
from toolglass.store.query.filters import Grouping


class Views(NamedTuple):
    polluted_id: str
    oracle_id: str
    pair: str
    intervention: str


def paired_views(database: Database, filters: Filters) -> list[Views]:
    """One for each polluted case, however often and to whichever models it was sent."""
    grouping = Grouping(["suite", "tag:pair", "tag:view", "tag:intervention"], filters)
    query = grouping.rows(*grouping.labelled(), E.id).where(
        grouping.columns[1].is_not(None), E.body_state == "exact"
    )
    with database.reading() as connection:
        latest: dict[tuple[Any, ...], str] = {
            tuple(row[:-1]): row[-1] for row in connection.execute(query.order_by(E.started_at))
        }
    return [
        Views(found, latest[suite, pair, "oracle", None], pair, intervention)
        for (suite, pair, view, intervention), found in sorted(latest.items(), key=str)
        if view == "polluted" and (suite, pair, "oracle", None) in latest
    ]
