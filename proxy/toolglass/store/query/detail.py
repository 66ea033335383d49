"""Reads all the rows of one exchange."""

from sqlalchemy import Connection, text

from toolglass.analysis.detail.exchange import ExchangeDetail
from toolglass.store.db.database import Database
from toolglass.store.query.exchanges import load_exchanges, resolve_id
from toolglass_adapters.wire.jsonio import JsonObject


def _rows(connection: Connection, sql: str, exchange_id: str) -> list[JsonObject]:
    found = connection.execute(text(sql), {"id": exchange_id}).mappings()
    return [{key: value for key, value in row.items() if key != "exchange_id"} for row in found]


def load_detail(database: Database, given_id: str) -> ExchangeDetail:
    with database.reading() as connection:
        found = resolve_id(connection, given_id)
        return ExchangeDetail(
            _rows(connection, "SELECT * FROM v_exchanges WHERE id = :id", found)[0],
            _rows(connection, "SELECT * FROM v_calls WHERE exchange_id = :id ORDER BY position", found),
            _rows(connection, "SELECT * FROM v_flags WHERE exchange_id = :id ORDER BY flag", found),
            next(iter(_rows(connection, "SELECT * FROM v_scores WHERE exchange_id = :id", found)), None),
            load_exchanges(connection, [found])[0],
        )
