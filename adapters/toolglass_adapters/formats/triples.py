"""Files of triples: a polluted case, its oracle view and their gold, on each line."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from toolglass_adapters.formats.gold import Case, Gold
from toolglass_adapters.formats.records import RecordError, label, lower_keys, required, required_label
from toolglass_adapters.formats.suites import check_gold, check_messages, read_gold, write_gold
from toolglass_adapters.wire.jsonio import JsonObject


class SuiteLineError(RecordError):
    """The record is a suite's."""


@dataclass(frozen=True, slots=True)
class Triple:
    id: str
    pair: str
    """The id of the original case, which its triples share."""
    intervention: str | None
    polluted: list[JsonObject]
    oracle: list[JsonObject]
    gold: Gold


def write_triple(triple: Triple) -> JsonObject:
    return {
        "id": triple.id,
        "pair": triple.pair,
        "intervention": triple.intervention,
        "tools": triple.gold.tools,
        "polluted": triple.polluted,
        "oracle": triple.oracle,
        "gold": write_gold(triple.gold),
    }


def _read_triple(record: JsonObject) -> Triple:
    if "polluted" not in record and record.keys() & {"messages", "question", "tool"}:
        raise SuiteLineError("it is a line of a suite, and no triple")
    for view in ("polluted", "oracle"):
        check_messages(required(record, view), view)
    name, gold = required_label(record, "id"), read_gold(record, {})
    check_gold(Case(name, record["polluted"], gold))
    pair, intervention = label(record, "pair") or name, label(record, "intervention")
    return Triple(name, pair, intervention, record["polluted"], record["oracle"], gold)


def read_triples(
    records: Iterable[tuple[int, JsonObject | RecordError]],
) -> Iterator[tuple[int, Triple | RecordError]]:
    """Each triple with its line, or what is wrong with it."""
    for line, found in records:
        try:
            yield line, found if isinstance(found, RecordError) else _read_triple(lower_keys(found))
        except RecordError as error:
            yield line, error
