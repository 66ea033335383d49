"""The (polluted, oracle, gold) triples of a recorded polluted suite."""

from collections.abc import Iterator, Sequence

from toolglass.store.db.database import Database
from toolglass.store.query.exchanges import load_exchanges
from toolglass.store.query.gold import stored_gold
from toolglass.store.query.triples import Views
from toolglass.util.batches import batched
from toolglass.verdicts.facts import facts_of
from toolglass_adapters.formats.triples import Triple, write_triple
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.protocols import CHAT
from toolglass_adapters.protocols.chat.writing import write_request
from toolglass_adapters.wire.codings import decode_body
from toolglass_adapters.wire.jsonio import JsonObject, as_objects, load_object

_BATCH = 50


def messages_of(exchange: Exchange) -> list[JsonObject]:
    """Those of its request, as Chat Completions has them."""
    facts = facts_of(exchange)
    sent = load_object(decode_body(exchange.request_body, exchange.request_headers)) or {}
    return as_objects((sent if facts.protocol is CHAT else write_request(facts.request)).get("messages"))


def triples(database: Database, pairs: Sequence[Views]) -> Iterator[list[JsonObject]]:
    for batch in batched(pairs, _BATCH):
        ids = list({exchange_id for one in batch for exchange_id in one[:2]})
        with database.reading() as connection:
            messages = {one.id: messages_of(one) for one in load_exchanges(connection, ids)}
            gold = stored_gold(connection, ids, {})
        yield [
            write_triple(
                Triple(
                    gold[one.polluted_id].case_id,
                    one.pair,
                    one.intervention,
                    messages[one.polluted_id],
                    messages[one.oracle_id],
                    gold[one.polluted_id].gold,
                )
            )
            for one in batch
        ]
