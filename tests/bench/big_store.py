"""Fills a store, through the recorder's own code, with ten-turn episodes of which 1,000 run at once."""

import json
import random
import sys
import tempfile
import time
from itertools import count, islice
from pathlib import Path

from toolglass.recorder.drain import Recorder
from toolglass.recorder.gold import attach_gold
from toolglass.spool.writer import Entry, Spool
from toolglass.util import clock
from toolglass_adapters.formats.gold import Case, Gold, GoldCall
from toolglass_adapters.model.exchange import BODIES, Exchange
from toolglass_adapters.protocols.chat.writing import function_spec

TURNS, AT_ONCE, BATCH, RUN = 10, 1000, 10_000, 1000
TOOLS = [function_spec(f"tool_{n}", "Do one thing", item={"type": "integer"}) for n in range(5)]
GOLD = Gold([GoldCall("tool_0", {"item": [1]})], TOOLS)
APART_US = 10**5
FIELDS = ("started_us", "path", "status", "ending", "duration_ms", "upstream", "run", "case")


def _episode(number, rng):
    messages, model = [{"role": "user", "content": f"Task {number}: {rng.random()}"}], f"model-{number % 4}"
    for turn in range(TURNS):
        item = rng.randrange(10**6) if rng.random() > 0.05 else "none"
        function = {"name": f"tool_{turn % 5}", "arguments": json.dumps({"item": item})}
        call = {"id": f"call_{rng.getrandbits(48):x}", "function": function}
        said = {"role": "assistant", **({"tool_calls": [call]} if turn + 1 < TURNS else {"content": "Done."})}
        reply = {"id": call["id"], "choices": [{"message": said, "finish_reason": "stop"}]}
        yield {
            "request_body": json.dumps({"model": model, "messages": messages, "tools": TOOLS}).encode(),
            "response_body": json.dumps({**reply, "system_fingerprint": "b1-abcdef0"}).encode(),
            "duration_ms": rng.lognormvariate(7, 0.5),
            "run": f"run-{number // RUN}",
            "case": None if turn else f"case-{number % RUN}",
        }
        messages += [said, {"role": "tool", "tool_call_id": call["id"], "content": f"Result {item}"}]


def traffic(start_us, apart_us=APART_US):
    rng, times = random.Random(start_us), count(start_us, apart_us)
    for first in count(0, AT_ONCE):
        for turn in zip(*(_episode(first + number, rng) for number in range(AT_ONCE)), strict=True):
            for fields, at_us in zip(turn, times, strict=False):
                fixed = {
                    "path": "/v1/chat/completions",
                    "status": 200,
                    "ending": "complete",
                    "upstream": "gpu",
                }
                yield Exchange(clock.new_id(at_us), at_us, **fixed, **fields)


def record(database, exchanges):
    """The seconds that a recorder takes for them, from a spool to the database."""
    with tempfile.TemporaryDirectory() as folder, Recorder(database, Path(folder)) as recorder:
        spool = Spool(Path(folder))
        for exchange in exchanges:
            fields = {name: getattr(exchange, name) for name in FIELDS}
            Entry(spool, exchange.id).append(fields, [getattr(exchange, name) for name in BODIES], last=True)
        spool.close()
        began = time.perf_counter()
        recorder.drain()
        return time.perf_counter() - began


def grow(database, size):
    """To that many exchanges, which end about now, and returns how many it has. First turns have gold."""
    with database.reading() as connection:
        stored = connection.exec_driver_sql("SELECT coalesce(max(arrival), 0) FROM exchanges").scalar()
    exchanges = traffic(clock.now_us() - size * APART_US + stored * APART_US)
    for done in range(stored, size, BATCH):
        print(f"storing {done:,} of {size:,} exchanges", end="\r", file=sys.stderr)
        record(database, batch := list(islice(exchanges, BATCH)))
        attach_gold(database, {one.id: Case(one.case, [], GOLD, suite="big") for one in batch if one.case})
    return max(stored, size)
