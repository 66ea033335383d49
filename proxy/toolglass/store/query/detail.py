"""Everything that is stored about one exchange."""

from dataclasses import asdict, dataclass
from functools import cached_property

from sqlalchemy import Connection, text

from toolglass.analysis.detail.explanation import statements
from toolglass.errors import NotFoundError
from toolglass.store.db.database import Database
from toolglass.store.query.exchanges import load_exchanges, resolve_id
from toolglass.verdicts.facts import Facts, facts_of
from toolglass_adapters.formats.captures import body_fields
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.wire.jsonio import JsonObject, loads


@dataclass(frozen=True)
class ExchangeDetail:
    row: JsonObject
    """Its row of `v_exchanges`."""
    calls: list[JsonObject]
    flags: list[JsonObject]
    score: JsonObject | None
    exchange: Exchange

    @cached_property
    def facts(self) -> Facts:
        """What tripped the classifier would trip this too, and the exchange still has to be shown."""
        try:
            return facts_of(self.exchange)
        except Exception as error:
            return Facts(self.exchange, unreadable=type(error).__name__)

    def body(self, name: str) -> bytes:
        """`sent` and `delivered` are as the channel left them."""
        if self.row["body_state"] not in ("exact", "redacted"):
            raise NotFoundError(
                f"this exchange's bodies are not stored: its body_state is {self.row['body_state']}"
            )
        exchange = self.exchange
        return {
            "request": exchange.request_body,
            "sent": exchange.sent_request_body or exchange.request_body,
            "response": exchange.response_body,
            "delivered": exchange.delivered_response_body or exchange.response_body,
        }[name]

    def as_json(self) -> JsonObject:
        exchange = self.exchange
        return {
            **self.row,
            "calls": self.calls,
            "flags": self.flags,
            "score": self.score and {**self.score, "gold": loads(self.score["gold"])},
            "evidence": [asdict(one) for one in statements(self.facts)] if exchange.observations else [],
            "query": exchange.query,
            "ending": exchange.ending,
            "traits": exchange.traits,
            "request_headers": exchange.request_headers,
            "response_headers": exchange.response_headers,
            **body_fields(exchange),
        }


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
