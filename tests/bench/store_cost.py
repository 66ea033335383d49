"""The store's disk, recording rate and `report`: python tests/bench/store_cost.py [DB ...]

Databases that are given are filled to a million exchanges, and kept. With none, it makes one of each engine.
"""

import random
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from statistics import median

import big_store
import workloads

from toolglass.api.connect import migrated
from toolglass.config.settings import Settings
from toolglass.util import clock
from toolglass_adapters.model.exchange import Exchange

sys.path.append(str(Path(__file__).parents[2]))
from tests.support.postgres import Postgres, find_programs

MILLION = 10**6
SIZE = {
    "sqlite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
    "postgresql": "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables",
}
# A child's peak memory starts from its parent's, so the command runs under a small one.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def opened(db):
    return migrated(Settings(db=str(db)))


def size_of(database):
    with database.reading() as connection:
        return int(connection.exec_driver_sql(SIZE[connection.dialect.name]).scalar())


def disk(new_db, name, turns, episodes):
    """Tables and indexes, with the free space in their pages."""
    workload, rng, raw = workloads.WORKLOADS[name], random.Random(0), 0
    with opened(new_db()) as database:
        empty = size_of(database)
        for _ in range(episodes):
            batch = []
            for body, serial in workloads.episode(workload, rng, turns):
                at_us, reply = clock.now_us(), workloads.reply_to(workload, serial)
                fields = {"request_body": body, "response_body": reply, "status": 200, "ending": "complete"}
                batch.append(Exchange(clock.new_id(at_us), at_us, path="/v1/chat/completions", **fields))
                raw += len(body) + len(reply)
            big_store.record(database, batch)
        stored = size_of(database) - empty
    print(
        f"  disk, {turns} turns, {'streamed' if workload.chunks else 'whole'}: "
        f"{stored / episodes / turns / 1024:.1f} "
        f"KB a turn, 1/{raw / stored:.1f} of the raw bytes"
    )


def report(db, size):
    runs = []
    for _ in range(5):
        began = time.perf_counter()
        peak = subprocess.check_output(
            [sys.executable, "-c", PEAK, sys.executable, "-m", "toolglass", "report", "--db", db]
        )
        runs.append((time.perf_counter() - began, int(peak) / 1024))
    seconds, megabytes = zip(*runs, strict=True)
    print(
        f"  report on {size:,}: {median(seconds):.2f} s (at worst {max(seconds):.2f}), "
        f"{max(megabytes):.0f} MB"
    )


def recording(database, new_db, size):
    """The full store and a new, empty one take turns."""
    rounds, exchanges = [], big_store.traffic(clock.now_us(), 1)
    for _ in range(5):
        with opened(new_db()) as empty:
            rounds.append(
                [big_store.record(one, list(islice(exchanges, big_store.BATCH))) for one in (empty, database)]
            )
    shares = sorted(empty / full for empty, full in rounds)
    print(
        f"  recording at {size:,}: {big_store.BATCH / median(full for _, full in rounds):,.0f} a second, "
        f"{median(shares):.0%} of the rate when empty ({shares[0]:.0%} to {shares[-1]:.0%})"
    )


def measure(db, new_db):
    for name, turns, episodes in (("a", 15, 200), ("a", 150, 20), ("a_whole", 15, 200), ("a_whole", 150, 20)):
        disk(new_db, name, turns, episodes)
    with opened(db) as database:
        for size in (MILLION // 10, MILLION):
            if big_store.grow(database, size) < 1.5 * size:
                if not database.is_sqlite:
                    database.settle_deletions()  # as autovacuum would have, had it been filled over days
                report(db, size)
                recording(database, new_db, size)


def main():
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        postgres = Postgres(find_programs() or sys.exit("PostgreSQL is not installed"), durable=True)
        stack.callback(postgres.remove)
        makers = {"SQLite": lambda: f"{scratch}/{clock.now_us()}.db", "PostgreSQL": postgres.new_database}
        for db in sys.argv[1:] or [new_db() for new_db in makers.values()]:
            print(engine := "PostgreSQL" if "://" in db else "SQLite")
            measure(db, makers[engine])


if __name__ == "__main__":
    main()
