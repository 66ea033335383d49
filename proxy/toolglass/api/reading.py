"""`show`, `sql` and `tail`: reading what is stored as it is."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

from toolglass.analysis.detail.exchange import ExchangeDetail
from toolglass.api.handle import Handle, Senders, filters_from
from toolglass.errors import DatabaseUnreachableError, ToolglassError
from toolglass.store.db.database import Database
from toolglass.store.db.user_sql import run_read_only
from toolglass.store.query.detail import load_detail
from toolglass.store.query.exchanges import Follower, scored_rows, view_columns
from toolglass.util import defaults, parsing
from toolglass.util.extras import needing_extra
from toolglass.util.jsonout import plain
from toolglass.util.parsing import OneOrMore
from toolglass.util.tables import distinct_names
from toolglass.util.text import storable
from toolglass_adapters.wire.jsonio import JsonObject

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_POLL_S = 0.3


@dataclass(frozen=True, slots=True)
class QueryResult:
    """The rows of a query. Iterating gives each as a dict. Values are the same on both databases."""

    columns: list[str]
    rows: list[tuple[Any, ...]]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[JsonObject]:
        return (dict(zip(self.columns, row, strict=True)) for row in self.rows)

    def to_pandas(self) -> "pd.DataFrame":
        with needing_extra("pandas", "to_pandas", "pandas"):
            import pandas as pd
        return pd.DataFrame(self.rows, columns=self.columns)

    def to_arrow(self) -> "pa.Table":
        with needing_extra("parquet", "to_arrow", "pyarrow"):
            import pyarrow as pa
        try:
            return pa.table({name: [row[at] for row in self.rows] for at, name in enumerate(self.columns)})
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise ToolglassError(
                f"a column holds values of several types; CAST it in the query: {error}"
            ) from error


def show(self: Handle, exchange_id: str) -> ExchangeDetail:
    """One exchange, by its id, the start or end of that, or `last`."""
    with self.connected() as database:
        return load_detail(database, storable(exchange_id.strip()))


@contextmanager
def sql_cursor(self: Handle, query: str) -> Iterator[tuple[list[str], Iterator[tuple[Any, ...]]]]:
    """Like `sql`, but gives the columns and an iterator of rows, for results too large to hold."""
    statement = storable(query).removeprefix("\ufeff")
    with self.connected() as database, run_read_only(database, statement) as (columns, rows):
        yield columns, (tuple(map(plain, row)) for row in rows)


def sql(self: Handle, query: str) -> QueryResult:
    """Runs one read-only statement. A column whose name is taken gets a number, as in `id_2`."""
    with sql_cursor(self, query) as (columns, rows):
        return QueryResult(distinct_names(columns), list(rows))


def exchange_columns(handle: Handle) -> list[str]:
    """The keys of the rows that `tail` gives."""
    with handle.connected() as database:
        return [*view_columns(database), "score"]


def _rows(database: Database, ids: Sequence[str]) -> Iterator[JsonObject]:
    for row in scored_rows(database, ids):
        yield {key: value if key == "score" else plain(value) for key, value in row.items()}


def tail(
    self: Handle,
    *,
    lines: int = defaults.TAIL_LINES,
    follow: bool = True,
    run: OneOrMore | None = None,
    model: OneOrMore | None = None,
    **senders: Unpack[Senders],
) -> Iterator[JsonObject]:
    """The latest rows of `v_exchanges` with `flags` and `score`, and with `follow` each new one, for ever."""
    parsing.check_range(lines, 0, 10**9, "lines")
    with self.connected() as database:
        follower = Follower(database, filters_from(run, model, **senders))
        yield from _rows(database, follower.latest(lines))
        while follow:
            time.sleep(_POLL_S)
            with suppress(DatabaseUnreachableError):  # the next look catches up
                yield from _rows(database, follower.new())
