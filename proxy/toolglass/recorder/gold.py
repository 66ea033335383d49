"""Attaches gold to stored exchanges, and scores them. No model is needed, and mostly no body."""

from collections.abc import Mapping, Sequence
from functools import cache

from sqlalchemy import Connection

from toolglass.analysis.scoring.turn import Score, Turn, scores, stages_by_tool
from toolglass.recorder.judge import judged
from toolglass.recorder.redaction import MARK
from toolglass.store.db.database import Database
from toolglass.store.db.rows import ExchangeRows
from toolglass.store.query.exchanges import batched_by_bytes, load_exchanges
from toolglass.store.query.gold import (
    StoredCall,
    StoredGold,
    StoredTurn,
    stored_calls,
    stored_gold,
    stored_turns,
    with_observations,
)
from toolglass.store.write.gold import ScoreRow, replace_scores, revise_prose, save_cases
from toolglass.store.write.verdicts import rewrite_verdicts
from toolglass.util.batches import batched
from toolglass.util.monitor import Advance, unwatched
from toolglass.verdicts.blame import of_prose
from toolglass.verdicts.outcomes import OUTSIDE_RATES
from toolglass_adapters.formats.gold import Case
from toolglass_adapters.model.codes import FlagName, Outcome
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.wire.jsonio import dumps, loads

_BATCH = 3600


def judged_with_gold(exchange: Exchange, stored: StoredGold | None) -> ExchangeRows:
    return judged(exchange, stored.gold if stored else None)


@cache
def _stored(result: Score) -> tuple[int | None, str | None]:
    return None if result.correct is None else int(result.correct), result.failed_stage


def _is_withheld(call: StoredCall) -> bool:
    """Whether privacy has taken what would be compared."""
    text = call.unparsed if call.arguments is None else call.arguments
    return text is None or MARK in text


def _score_row(turn: StoredTurn, calls: Sequence[StoredCall], stored: StoredGold) -> ScoreRow:
    wants_call = bool(stored.gold.calls)
    hidden = (turn.hidden and not turn.masked) or (wants_call and any(map(_is_withheld, calls)))
    made = [(call.name, loads(call.arguments) if call.arguments else None) for call in calls]
    if turn.masked and turn.hidden and not made:  # what the stack swallowed was a broken call
        made = [("", None)]
    outcome = Outcome.TRUNCATED if turn.masked else turn.outcome
    default, bfcl = scores(scored := Turn(outcome, turn.produced, hidden, made), stored.gold)
    by_tool = stages_by_tool(scored, stored.gold) if False in (default.correct, bfcl.correct) else None
    stages = dumps(by_tool).decode() if by_tool else None
    return ScoreRow(
        turn.id, stored.case_id, int(wants_call), *_stored(default), stored.case_key, *_stored(bfcl), stages
    )


def score_turns(
    connection: Connection, gold: Mapping[str, StoredGold], turns: Sequence[StoredTurn] | None = None
) -> None:
    """Scores stored turns against their gold, which is by exchange id."""
    calls = stored_calls(connection, gold)
    rows = [
        _score_row(turn, calls.get(turn.id, ()), gold[turn.id])
        for turn in turns or stored_turns(connection, gold)
        if turn.outcome not in OUTSIDE_RATES
    ]
    replace_scores(connection, gold, rows)


def _settle_prose(
    connection: Connection, gold: Mapping[str, StoredGold], turns: Sequence[StoredTurn]
) -> None:
    """Says whether prose was right. That is all that gold changes in a verdict, where tools were offered."""
    rightful, diagnoses = {}, {}
    for turn in turns:
        if turn.outcome != Outcome.PROSE or turn.masked:
            continue
        wanted = bool(gold[turn.id].gold.calls)
        if turn.rightful == wanted:
            rightful[turn.id] = not wanted
        found = of_prose(wanted, (turn.unchecked or "").split(","), turn.finish_reason)
        if turn.cause in (None, Outcome.PROSE) and (turn.cause or found.cause):
            diagnoses[turn.id] = found
    revise_prose(connection, rightful, diagnoses)


def _depends_on_gold(turn: StoredTurn) -> bool:
    """With no tools, the text was not searched for calls. A setting defeats only a call that is due."""
    causes = (*(turn.unchecked or "").split(","), turn.cause)
    return not turn.tools_offered or FlagName.REQUEST_CONFLICT in causes or FlagName.TOOLS_SKIPPED in causes


def apply_gold(connection: Connection, gold: Mapping[str, StoredGold]) -> None:
    """Scores stored exchanges, and makes the changes to their verdicts that gold brings."""
    turns = stored_turns(connection, gold)
    _settle_prose(connection, gold, turns)
    # Evidence has its own say.
    explained = with_observations(connection, gold)
    unsearched = [
        row.id
        for row in turns
        if row.body_state == "exact" and (_depends_on_gold(row) or row.id in explained)
    ]
    for ids in batched_by_bytes(connection, unsearched):
        exchanges = load_exchanges(connection, ids)
        rewrite_verdicts(
            connection, [judged_with_gold(exchange, gold[exchange.id]) for exchange in exchanges]
        )
    score_turns(connection, gold, None if unsearched else turns)


def _attach_all(database: Database, gold: Mapping[str, StoredGold], progress: Advance = unwatched) -> None:
    done = 0
    for ids in batched(sorted(gold), _BATCH):
        with database.writing() as connection:
            apply_gold(connection, {one: gold[one] for one in ids})
        progress(done := done + len(ids))


def attach_gold(database: Database, cases: Mapping[str, Case], progress: Advance = unwatched) -> None:
    """Attaches gold to exchanges, and scores them.

    `cases` is by exchange id. Gold that an exchange had before is replaced.
    """
    with database.writing() as connection:
        save_cases(connection, cases.values())
    _attach_all(
        database, {one: StoredGold(case.key, case.id, case.gold) for one, case in cases.items()}, progress
    )


def copy_gold(database: Database, originals: Mapping[str, str]) -> None:
    """Give each exchange the gold of its original, if that has any."""
    with database.reading() as connection:
        gold = stored_gold(connection, list(set(originals.values())), {})
    _attach_all(database, {copy: gold[one] for copy, one in originals.items() if one in gold})


def rescore(database: Database, ids: Sequence[str], progress: Advance = unwatched) -> None:
    done, known = 0, dict[str, StoredGold]()
    for batch in batched(ids, _BATCH):
        with database.writing() as connection:
            score_turns(connection, stored_gold(connection, batch, known))
        progress(done := done + len(batch))
