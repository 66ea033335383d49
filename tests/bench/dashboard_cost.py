"""The dashboard on a million exchanges, and the relay while it is browsed.

    python tests/bench/dashboard_cost.py [FILE]

A database file that is given is filled to that size, and kept.
"""

import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

import big_store
import httpx
import proxies
import uvloop
from load import quantile

from toolglass.api.connect import migrated
from toolglass.config.settings import Settings

PAGES = [
    "/",
    "/?model=model-1",
    "/?run=run-50",
    "/?since=all",
    "/exchanges",
    "/exchanges?outcome=invalid_arguments&tool=tool_3",
    "/exchanges?run=run-0",
    "/exchanges?q=nowhere",
    "/exchanges/{id}",
    "/episodes",
    "/episodes?flag=repeated_call",
    "/episodes?run=run-3&outcome=invalid_arguments",
    "/review",
    "/scores",
    "/compare?a=run-1&b=run-2",
]


def fetch(client, path):
    """Seconds to the first answer, and to the one that is no longer waiting for its numbers."""
    began = time.perf_counter()
    page = client.get(path).raise_for_status()
    first = time.perf_counter() - began
    while "data-pending" in page.text:
        page = client.get(path).raise_for_status()
    return first, time.perf_counter() - began


def relay_latency(proxy):
    result, _ = uvloop.run(proxy.measure("s", 2, clients=1))
    return median(result.seconds), quantile(result.seconds, 0.99)


def browsing(client, paths, stop):
    while not stop.is_set():
        for path in paths:
            fetch(client, path)


def main():
    with tempfile.TemporaryDirectory() as scratch, proxies.mock_upstream() as upstream:
        db = sys.argv[1] if sys.argv[1:] else f"{scratch}/big.db"
        with migrated(Settings(db=db)) as database:
            big_store.grow(database, 10**6)
        with (
            proxies.toolglass(upstream, scratch, Path(db).absolute()) as proxy,
            httpx.Client(base_url=proxy.admin, timeout=300, trust_env=False) as client,
        ):
            print(f"{'starting its process':<50}{fetch(client, '/api/status')[0]:6.2f} s")
            newest = client.get("/api/exchanges?limit=1").json()["items"][0]["id"]
            for path in PAGES:
                times = [fetch(client, path.format(id=newest)) for _ in range(1 if "all" in path else 3)]
                first, whole = (max(column) for column in zip(*times, strict=True))
                print(
                    f"{path:<50}{first:6.2f} s" + f", filled in after {whole:.1f} s" * (whole > first + 0.01)
                )
            ratios = []
            for _ in range(5):
                alone, stop = relay_latency(proxy), threading.Event()
                reader = threading.Thread(
                    target=browsing, args=(client, ["/", "/exchanges", "/scores"], stop)
                )
                reader.start()
                ratios.append([busy / idle for busy, idle in zip(relay_latency(proxy), alone, strict=True)])
                stop.set()
                reader.join()
            p50, p99 = map(median, zip(*ratios, strict=True))
            print(
                f"The relay's latency while pages are fetched without pause: {p50:.2f}x at the "
                f"median, {p99:.2f}x at p99"
            )


if __name__ == "__main__":
    main()
