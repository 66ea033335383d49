"""The relay's CPU beside mitmdump's, with recording on: python tests/bench/relay_cost.py [s a channels c]

Other load on a machine moves these figures by up to 2x, so the two take turns in short rounds, and the
result is the median of the rounds' ratios.
"""

import resource
import sys
import tempfile
from dataclasses import replace
from statistics import median

import proxies
import uvloop

ROUNDS = 11
WORKLOADS = {"s": (16, 1.5), "a": (8, 1.5)}  # clients, and seconds a round


async def compare(first, second, workload):
    """Prints how many times more CPU a request costs the second than the first."""
    clients, seconds = WORKLOADS[workload]
    costs = []
    for number in range(ROUNDS + 1):
        print(f"workload {workload.upper()}, round {number} of {ROUNDS}", end="\r", file=sys.stderr)
        pair = [await proxy.measure(workload, clients, seconds) for proxy in (first, second)]
        if any(result["errors"] or result.get("recorded", result["ok"]) < result["ok"] for result in pair):
            sys.exit(f"requests failed or were not recorded: {pair}")
        costs.append([result["cpu_ms"] for result in pair])
    del costs[0]  # it warms up
    ratios = sorted(theirs / ours for ours, theirs in costs)
    ours, theirs = map(median, zip(*costs, strict=True))
    print(
        f"{workload.upper()}: {first.name} {ours:.2f} ms, {second.name} {theirs:.2f} ms of CPU a request; "
        f"ratio {median(ratios):.2f} (rounds from {ratios[0]:.2f} to {ratios[-1]:.2f})"
    )


async def many_streams(proxy):
    result = await proxy.measure("c", 1000, 0, ramp=1.0)
    print(
        f"C: of 1,000 streams {result['ok']} finished, {result['identical']} intact and {result['recorded']} "
        f"recorded, in {result['wall_s']:.0f} s; first byte p99 {result['ttfb99_ms']:.0f} ms; "
        f"peak {result['rss_mb']:.0f} MB"
    )


def main():
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 8192), hard))
    with (
        tempfile.TemporaryDirectory() as scratch,
        proxies.mock_upstream() as upstream,
        proxies.toolglass(upstream, scratch) as toolglass,
        proxies.mitmdump(upstream, scratch) as mitmdump,
    ):
        for part in sys.argv[1:] or ("s", "a", "channels", "c"):
            if part == "channels":
                for channel in ("text", "constrained"):
                    label = b"x-toolglass-channel: %s\r\n" % channel.encode()
                    uvloop.run(compare(toolglass, replace(toolglass, name=channel, headers=label), "a"))
            else:
                uvloop.run(many_streams(toolglass) if part == "c" else compare(toolglass, mitmdump, part))


if __name__ == "__main__":
    main()
