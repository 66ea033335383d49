"""Stores imported exchanges, except those that an earlier import of a shorter file has stored."""

from collections.abc import Mapping, Sequence

from toolglass.store.db import schema
from toolglass.store.db.bulk import insert_rows, select_in
from toolglass.store.db.database import Database
from toolglass.store.db.rows import ExchangeRows
from toolglass.store.write.exchanges import store_new


def store_imported(
    database: Database, batch: Sequence[ExchangeRows], keys: Mapping[str, bytes]
) -> list[ExchangeRows]:
    """Returns the new ones. `keys` is by exchange id, and lacks those that have an id of their own."""
    with database.writing() as connection:
        found = select_in(
            connection, "SELECT import_key FROM imports WHERE import_key IN ({})", keys.values()
        )
        known = {bytes(key) for (key,) in found}
        unknown = [item for item in batch if keys.get(item.exchange.id) not in known]
        new = store_new(database, connection, unknown)
        # Also for those that a release without keys stored, so that their file may grow from now on.
        ids = [item.exchange.id for item in unknown]
        insert_rows(connection, schema.imports, [(keys[one], one) for one in ids if one in keys])
    return new
