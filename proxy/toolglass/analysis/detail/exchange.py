"""Everything that is stored about one exchange."""

from dataclasses import asdict, dataclass, field
from functools import cached_property

from toolglass.analysis.detail.explanation import statements
from toolglass.analysis.detail.turn_diff import changes_since
from toolglass.errors import NotFoundError
from toolglass.util import parsing
from toolglass.verdicts.facts import Facts, facts_of
from toolglass_adapters.formats.captures import body_fields
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.wire.jsonio import JsonObject, loads


def result_of(call: JsonObject) -> str | None:
    """What became of a row of `v_calls`, in words."""
    if call["result"] == "ok":
        return "ok" if call["valid"] else "ok: the harness accepted the call all the same"
    return call["result"] and "the harness reported an error"


def _facts_for_display(exchange: Exchange) -> Facts:
    """What tripped the classifier would trip this too, and the exchange still has to be shown."""
    try:
        return facts_of(exchange)
    except Exception as error:
        return Facts(exchange, unreadable=type(error).__name__)


@dataclass(frozen=True)
class ExchangeDetail:
    """One exchange: its rows of the views, and its bodies."""

    row: JsonObject
    """Its row of `v_exchanges`."""
    calls: list[JsonObject]
    flags: list[JsonObject]
    score: JsonObject | None
    exchange: Exchange = field(repr=False)
    turn_before: Exchange | None = field(default=None, repr=False)
    task: JsonObject | None = None
    """Its episode's `reward`, and how its task ended."""

    @cached_property
    def facts(self) -> Facts:
        return _facts_for_display(self.exchange)

    @cached_property
    def changes(self) -> list[str] | None:
        """What the harness changed since the turn before, as lines that start with `-` or `+`.

        None where there is no turn before, or a body is not kept.
        """
        return changes_since(_facts_for_display(self.turn_before), self.facts) if self.turn_before else None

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
            "task": self.task,
            "evidence": [asdict(one) for one in statements(self.facts)] if exchange.observations else [],
            "changes": self.changes,
            "query": exchange.query,
            "ending": exchange.ending,
            "traits": exchange.traits,
            "request_headers": exchange.request_headers,
            "response_headers": exchange.response_headers,
            **body_fields(exchange),
        }
