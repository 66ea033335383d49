"""Reads all the rows of one exchange."""

from sqlalchemy import Connection, select, text

from toolglass.analysis.detail.exchange import ExchangeDetail
from toolglass.store.db.database import Database
from toolglass.store.db.schema import E
from toolglass.store.query.exchanges import load_exchanges, resolve_id
from toolglass.store.query.tasks import tasks_of_episodes
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.wire.jsonio import JsonObject


def _rows(connection: Connection, sql: str, exchange_id: str) -> list[JsonObject]:
    found = connection.execute(text(sql), {"id": exchange_id}).mappings()
    return [{key: value for key, value in row.items() if key != "exchange_id"} for row in found]


def _turn_before(connection: Connection, exchange_id: str) -> Exchange | None:
    place = select(E.parent_id, E.attempt)
    row = connection.execute(place.where(E.id == exchange_id)).first()
    while row and row.parent_id and row.attempt > 1:
        row = connection.execute(place.where(E.id == row.parent_id)).first()
    return next(iter(load_exchanges(connection, [row.parent_id])), None) if row and row.parent_id else None


def load_detail(database: Database, given_id: str) -> ExchangeDetail:
    with database.reading() as connection:
        found = resolve_id(connection, given_id)
        row = _rows(connection, "SELECT * FROM v_exchanges WHERE id = :id", found)[0]
        return ExchangeDetail(
            row,
            _rows(connection, "SELECT * FROM v_calls WHERE exchange_id = :id ORDER BY position", found),
            _rows(connection, "SELECT * FROM v_flags WHERE exchange_id = :id ORDER BY flag", found),
            next(iter(_rows(connection, "SELECT * FROM v_scores WHERE exchange_id = :id", found)), None),
            load_exchanges(connection, [found])[0],
            _turn_before(connection, found),
            tasks_of_episodes(connection, [row["episode_id"]]).get(row["episode_id"]),
        )
