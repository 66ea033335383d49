"""A store of a million exchanges in 100,000 episodes. A hundredth is really recorded, and the rest are
copies.
"""

import json
import random
import sys

from toolglass import clock
from toolglass.config import Settings
from toolglass.store import schema
from toolglass.store.bulk import insert_rows
from toolglass.store.gold import attach_gold
from toolglass.store.opening import migrated
from toolglass.store.writer import judged, store
from toolglass_adapters.exchange import Exchange
from toolglass_adapters.gold import Case, Gold, GoldCall
from toolglass_adapters.protocols.chat.writing import function_spec

EPISODES, TURNS, COPIES = 1000, 10, 100
TOOLS = [function_spec(f"tool_{n}", "Do one thing", item={"type": "integer"}) for n in range(5)]
SPAN_US = 3600 * 10**6


def episode(number, start_us, rng):
    messages, model = [{"role": "user", "content": f"Task {number}"}], f"model-{number % 4}"
    for turn in range(TURNS):
        item = rng.randrange(10**6) if rng.random() > 0.05 else "none"
        call = {
            "id": f"c{number}-{turn}",
            "function": {"name": f"tool_{turn % 5}", "arguments": json.dumps({"item": item})},
        }
        said = {"role": "assistant", **({"tool_calls": [call]} if turn + 1 < TURNS else {"content": "Done."})}
        reply = {"choices": [{"message": said, "finish_reason": "stop"}], "system_fingerprint": "b1-abcdef0"}
        at_us = start_us + SPAN_US * number // EPISODES + turn * 10**5
        yield Exchange(
            clock.new_id(at_us),
            at_us,
            path="/v1/chat/completions",
            request_body=json.dumps({"model": model, "messages": messages, "tools": TOOLS}).encode(),
            response_body=json.dumps(reply).encode(),
            status=200,
            ending="complete",
            duration_ms=rng.lognormvariate(7, 0.5),
            upstream="gpu",
            run="run-0",
            case=f"case-{number}",
        )
        messages = [
            *messages,
            said,
            {"role": "tool", "tool_call_id": call["id"], "content": f"Result {item}"},
        ]


def _copied(row, copy):
    """An hour later, under other ids, in another run."""
    row = dict(row)
    for key in ("id", "exchange_id", "episode_id", "parent_id"):
        if row.get(key):
            row[key] = f"{int(row[key][:13], 16) + copy * SPAN_US:013x}{row[key][13:]}"
    if "started_at" in row:
        row |= {
            "started_at": clock.iso(clock.stored_us(row["started_at"]) + copy * SPAN_US),
            "run": f"run-{copy}",
        }
        row["arrival"] += copy * EPISODES * TURNS
    if "started_us" in row:
        row["started_us"] += copy * SPAN_US
    return tuple(row.values())


def fill(db, copies=COPIES):
    """Each episode's first turn has gold."""
    rng, start_us = random.Random(0), clock.now_us() - (copies + 1) * SPAN_US
    exchanges = [one for number in range(EPISODES) for one in episode(number, start_us, rng)]
    gold = Gold([GoldCall("tool_0", {"item": [1]})], TOOLS)
    with migrated(Settings(db=db)) as database:
        store(database, [judged(one) for one in exchanges])
        attach_gold(database, {one.id: Case(one.case, [], gold, suite="big") for one in exchanges[::TURNS]})
        with database.reading() as connection:
            tables = (schema.exchanges, schema.details, schema.calls, schema.flags, schema.scores)
            rows = {table: connection.execute(table.select()).mappings().all() for table in tables}
        for copy in range(1, copies):
            print(f"storing {copy + 1}% of the exchanges", end="\r", file=sys.stderr)
            with database.writing() as connection:
                for table, found in rows.items():
                    insert_rows(connection, table, [_copied(row, copy) for row in found])
    return exchanges[0].id
