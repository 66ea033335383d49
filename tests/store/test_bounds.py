"""Pruning and reading by bytes, and what one bad exchange may cost."""

import os
import random

import toolglass
from tests.support import wire
from tests.support.running import record, sql
from toolglass.api.connect import migrated
from toolglass.config.settings import Settings
from toolglass.recorder import quarantine, reclassify
from toolglass.store.query import exchanges
from toolglass.store.write import retention, sweep


def large(seed, size=100_000):
    return wire.exchange(wire.request(wire.user(random.Random(seed).randbytes(size).hex())))


def test_a_size_limit_drops_no_more_bodies_than_it_must(db):
    record(
        db, [*map(large, range(20)), *(wire.exchange(wire.request(wire.user(str(n)))) for n in range(300))]
    )

    def size():
        with migrated(Settings(db=str(db))) as database, database.reading() as connection:
            return retention.stored_bytes(connection)

    limit_kb = size() // 1000 - 1250
    assert toolglass.open(db).prune(max_size=f"{limit_kb}KB").bodies == 12  # of about 109 KB each
    assert 0 <= limit_kb * 1000 - size() < 109_000


def test_a_sweep_spares_what_an_exchange_has_come_to_need_meanwhile(db, monkeypatch):
    record(db, [large(1)])
    late, batched = large(1), sweep.batched

    def record_after_the_search(items, *size):
        if items and isinstance(items[0], bytes):
            record(db, [late])
        return batched(items, *size)

    monkeypatch.setattr(sweep, "batched", record_after_the_search)
    assert toolglass.open(db).prune(bodies="1s").bodies == 1
    assert toolglass.open(db).show(late.id).body("request") == late.request_body


def test_batches_are_bounded_by_the_bytes_that_they_unpack_to(db, monkeypatch):
    monkeypatch.setattr(exchanges, "_BATCH_BYTES", 250_000)
    stored = [
        wire.exchange(wire.request(wire.user("x" * size))) for size in (10, 10, *[100_000] * 4, 900_000, 10)
    ]
    record(db, stored)
    with migrated(Settings(db=str(db))) as database:
        batches = list(exchanges.in_batches(database, [one.id for one in stored]))
    assert list(map(len, batches)) == [4, 2, 1, 1]


def test_reclassifying_outlives_an_exchange_that_never_ends_or_crashes(sqlite_db, monkeypatch, caplog):
    record(sqlite_db, [wire.exchange(run=run) for run in ("a", "endless", "b", "crash", "c")])
    judged = reclassify.judged_with_gold

    def badly(exchange, gold):
        while exchange.run == "endless":
            pass
        return os._exit(1) if exchange.run == "crash" else judged(exchange, gold)

    monkeypatch.setattr(reclassify, "judged_with_gold", badly)
    monkeypatch.setattr(quarantine, "_MOST_CPU_S", 0.5)
    done = toolglass.open(sqlite_db).reclassify()
    assert (done.judged, done.kept, caplog.text.count("keeps its verdict")) == (3, 2, 2)
    assert sql(sqlite_db, "SELECT DISTINCT outcome FROM v_exchanges") == [{"outcome": "valid_call"}]
