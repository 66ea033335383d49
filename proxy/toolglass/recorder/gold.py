"""Attaches gold to stored exchanges, and scores them. No model is needed, and mostly no body."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from toolglass.analysis.scoring.turn import Score, Turn, scores
from toolglass.recorder.redaction import MARK
from toolglass.store.db import schema
from toolglass.store.db.bulk import delete_in, execute_many, insert_rows, select_in
from toolglass.store.db.database import Database
from toolglass.store.query.exchanges import load_exchanges
from toolglass.store.write.exchanges import ExchangeRows, judged
from toolglass.store.write.fingerprint import refresh_profiles
from toolglass.store.write.verdicts import rewrite_verdicts
from toolglass.util.text import clip, storable
from toolglass.verdicts import classify
from toolglass.verdicts.blame import of_prose
from toolglass.verdicts.outcomes import OUTSIDE_RATES
from toolglass_adapters.formats.gold import Case, Gold
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.wire.jsonio import dumps, loads

_FILTERED = ("content_filter", "refusal")
_BATCH = 3600
_BODIES_AT_ONCE = 200
_CALLS = (
    "SELECT exchange_id, name, arguments, unparsed FROM calls WHERE exchange_id IN ({}) ORDER BY "
    "exchange_id, position"
)


class _StoredTurn(NamedTuple):
    id: str
    outcome: str
    produced: bool
    hidden: bool
    tools_offered: int
    body_state: str
    rightful: bool
    cause: str | None
    unchecked: str | None
    finish_reason: str | None


def _stored_turns(connection: Connection, ids: Collection[str]) -> list[_StoredTurn]:
    sql = f"SELECT {', '.join(_StoredTurn._fields)} FROM exchanges WHERE id IN ({{}})"
    return list(map(_StoredTurn._make, select_in(connection, sql, ids)))


class StoredGold(NamedTuple):
    case_key: str
    case_id: str
    gold: Gold


def save_cases(connection: Connection, cases: Iterable[Case]) -> None:
    new = {case.key: case for case in cases}
    for (known,) in select_in(connection, "SELECT case_key FROM cases WHERE case_key IN ({})", new):
        del new[known]
    rows, tags = [], {}
    for key, case in new.items():
        gold = case.gold.as_json()
        tool = storable(" + ".join(sorted({call.name for call in case.gold.calls}))) or None
        rows.append(
            (key, storable(case.suite), case.id, tool, dumps(gold["calls"]).decode(), dumps(gold).decode())
        )
        tags.update({(key, storable(clip(name, 200))): storable(value) for name, value in case.tags.items()})
    insert_rows(connection, schema.cases, rows)
    insert_rows(connection, schema.case_tags, [(*key, value) for key, value in tags.items()])


def stored_gold(
    connection: Connection, ids: Sequence[str], known: dict[str, StoredGold]
) -> dict[str, StoredGold]:
    """The gold of those exchanges that have any. `known` keeps the cases read so far, by key."""
    keys = dict(
        select_in(connection, "SELECT exchange_id, case_key FROM scores WHERE exchange_id IN ({})", ids)
    )
    sql = "SELECT case_key, case_id, gold FROM cases WHERE case_key IN ({})"
    for key, case_id, gold in select_in(connection, sql, set(keys.values()) - known.keys()):
        known[key] = StoredGold(key, case_id, Gold.from_json(loads(gold)))
    return {exchange_id: known[key] for exchange_id, key in keys.items()}


def judged_with_gold(exchange: Exchange, labelled: StoredGold | None) -> ExchangeRows:
    return judged(exchange, partial(classify, gold=labelled.gold if labelled else None))


@cache
def _stored(result: Score) -> tuple[int | None, str | None]:
    return None if result.correct is None else int(result.correct), result.failed_stage


def score_turns(
    connection: Connection, gold: Mapping[str, StoredGold], facts: Sequence[_StoredTurn] | None = None
) -> None:
    calls: dict[str, list[tuple[str, Any]]] = defaultdict(list)
    withheld = set()
    for exchange_id, name, arguments, unparsed in select_in(connection, _CALLS, gold):
        if (arguments is None and unparsed is None) or MARK in (arguments or unparsed):
            withheld.add(exchange_id)
        calls[exchange_id].append((name, arguments and loads(arguments)))
    rows = []
    for exchange_id, outcome, produced, hidden, *_ in facts or _stored_turns(connection, gold):
        if outcome not in OUTSIDE_RATES:
            (key, case_id, right), turn = (
                gold[exchange_id],
                Turn(outcome, produced, hidden, calls[exchange_id]),
            )
            unknown = exchange_id in withheld and bool(
                right.calls
            )  # privacy has taken what would be compared
            default, bfcl = scores(turn._replace(hidden=True) if unknown else turn, right)
            rows.append(
                (exchange_id, case_id, int(bool(right.calls)), *_stored(default), key, *_stored(bfcl))
            )
    delete_in(connection, "DELETE FROM scores WHERE exchange_id IN ({})", gold)
    insert_rows(connection, schema.scores, rows)


def _settle_prose(
    connection: Connection, gold: Mapping[str, StoredGold], facts: Sequence[_StoredTurn]
) -> None:
    """Gold says whether prose was right. That is all it changes in a verdict, where tools were offered."""
    standings, verdicts, texts = [], [], []
    for row in facts:
        if row.outcome != "prose":
            continue
        wanted = bool(gold[row.id].gold.calls)
        if row.rightful == wanted:
            standings.append((int(not wanted), row.id))
        found = of_prose(wanted, "tools_dropped" in (row.unchecked or "") or row.finish_reason in _FILTERED)
        if row.cause in (None, "prose") and (row.cause or found.cause):
            verdicts.append((found.cause, found.blame, row.id))
            texts.append((found.reason, found.fix, row.id))
    execute_many(connection, "UPDATE exchanges SET rightful = ? WHERE id = ?", standings)
    execute_many(connection, "UPDATE exchanges SET cause = ?, blame = ? WHERE id = ?", verdicts)
    execute_many(connection, "UPDATE details SET reason = ?, fix = ? WHERE exchange_id = ?", texts)
    refresh_profiles(connection, {row[1] for row in standings} | {row[2] for row in verdicts})


def _attach(connection: Connection, gold: Mapping[str, StoredGold]) -> None:
    facts = _stored_turns(connection, gold)
    _settle_prose(connection, gold, facts)
    # Where no tools were offered, nobody has looked for calls in the text yet. Evidence has its own say.
    sql = "SELECT exchange_id FROM observations WHERE exchange_id IN ({})"
    explained = {row[0] for row in select_in(connection, sql, gold)}
    unsearched = [
        row.id
        for row in facts
        if row.body_state == "exact" and (not row.tools_offered or row.id in explained)
    ]
    for start in range(0, len(unsearched), _BODIES_AT_ONCE):
        exchanges = load_exchanges(connection, unsearched[start : start + _BODIES_AT_ONCE])
        rewrite_verdicts(
            connection, [judged_with_gold(exchange, gold[exchange.id]) for exchange in exchanges]
        )
    score_turns(connection, gold, None if unsearched else facts)


def _attach_all(database: Database, gold: Mapping[str, StoredGold], progress: Callable[[int], None]) -> None:
    ids = sorted(gold)
    for start in range(0, len(ids), _BATCH):
        batch = {one: gold[one] for one in ids[start : start + _BATCH]}
        with database.writing() as connection:
            _attach(connection, batch)
        progress(start + len(batch))


def attach_gold(
    database: Database, cases: Mapping[str, Case], progress: Callable[[int], None] = lambda _done: None
) -> None:
    """`cases` is by exchange id. Gold that an exchange had before is replaced."""
    with database.writing() as connection:
        save_cases(connection, cases.values())
    _attach_all(
        database, {one: StoredGold(case.key, case.id, case.gold) for one, case in cases.items()}, progress
    )


def copy_gold(database: Database, originals: Mapping[str, str]) -> None:
    """Give each exchange the gold of its original, if that has any."""
    with database.reading() as connection:
        gold = stored_gold(connection, list(set(originals.values())), {})
    _attach_all(
        database, {copy: gold[one] for copy, one in originals.items() if one in gold}, lambda _done: None
    )


def scored_ids(database: Database) -> list[str]:
    """Those whose calls have been pruned keep the scores that they have."""
    column, exchanges = schema.scores.c.exchange_id, schema.exchanges
    query = select(column).join(exchanges, exchanges.c.id == column).where(exchanges.c.body_state != "pruned")
    with database.reading() as connection:
        return list(connection.scalars(query.order_by(column)))


def rescore(
    database: Database, ids: Sequence[str], progress: Callable[[int], None] = lambda _done: None
) -> None:
    known: dict[str, StoredGold] = {}
    for start in range(0, len(ids), _BATCH):
        with database.writing() as connection:
            score_turns(connection, stored_gold(connection, ids[start : start + _BATCH], known))
        progress(min(len(ids), start + _BATCH))
