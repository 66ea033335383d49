"""Everything that is stored about one exchange."""

from dataclasses import asdict, dataclass, field
from functools import cached_property

from toolglass.analysis.detail.explanation import statements
from toolglass.errors import NotFoundError
from toolglass.util import parsing
from toolglass.verdicts.facts import Facts, facts_of
from toolglass_adapters.formats.captures import body_fields
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.wire.jsonio import JsonObject, loads


@dataclass(frozen=True)
class ExchangeDetail:
    """One exchange: its rows of the views, and its bodies."""

    row: JsonObject
    """Its row of `v_exchanges`."""
    calls: list[JsonObject]
    flags: list[JsonObject]
    score: JsonObject | None
    exchange: Exchange = field(repr=False)

    @cached_property
    def facts(self) -> Facts:
        """What tripped the classifier would trip this too, and the exchange still has to be shown."""
        try:
            return facts_of(self.exchange)
        except Exception as error:
            return Facts(self.exchange, unreadable=type(error).__name__)

    def body(self, name: str) -> bytes:
        """The bytes of `request` or `response`, or of `sent` or `delivered` as the channel left those."""
        parsing.check_choice(name, ("request", "response", "sent", "delivered"), "name")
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
