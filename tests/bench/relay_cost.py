"""Toolglass beside nginx, mitmdump and LiteLLM: python tests/bench/relay_cost.py [PART ...]

Other load on a machine moves these figures by up to 2x, so the proxies take turns in short rounds, and each
result is the median of the rounds' ratios.
"""

import asyncio
import resource
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from statistics import median

import proxies
import uvloop
from load import quantile
from processes import memory_mb

ROUND_S = 1.5
ROUNDS = {"s": 11, "a": 11, "a_history": 3, "a_stream": 3, "a_tools": 3}
PARTS = (*ROUNDS, "latency", "rust", "channels", "tapped", "c", "start")
CHANNELS = {"channels": ("native", "auto", "text", "constrained"), "tapped": ("native", "auto")}
PEERS = (proxies.nginx, proxies.mitmdump, proxies.litellm)


def compare(title, names, rounds, unit):
    """Each round holds a figure for each name. The first is what the others are divided by."""
    ours, *others = zip(*rounds, strict=True)
    print(f"{title:<30}\n  {names[0]:<13}{median(ours):9.3f} {unit}")
    for name, theirs in zip(names[1:], others, strict=True):
        ratios = sorted(one / own for one, own in zip(theirs, ours, strict=True))
        if less := median(ratios) < 1:
            ratios = sorted(1 / ratio for ratio in ratios)
        shown = f"{median(ratios):.2f}x {'less' if less else 'more'} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        print(f"  {name:<13}{median(theirs):9.3f} {unit}  {shown}")


async def in_turns(everyone, workload, rounds, clients=None):
    found = []
    for number in range(rounds + 1):
        print(f"{workload}, round {number} of {rounds}", end="\r", file=sys.stderr)
        found.append([await proxy.measure(workload, ROUND_S, clients) for proxy in everyone])
    return found[1:]  # the first warms up


async def cpu(everyone, workload, rounds):
    costs = [[cost for _, cost in one] for one in await in_turns(everyone, workload, rounds)]
    compare(f"CPU a request, {workload}", [proxy.name for proxy in everyone], costs, "ms")


async def latency(direct, everyone):
    rounds = await in_turns([direct, *everyone], "s", ROUNDS["s"], clients=1)
    times = [[1e3 * median(result.seconds) for result, _ in one] for one in rounds]
    added = [[through - alone for through in others] for alone, *others in times]
    compare("Added latency, one client, s", [proxy.name for proxy in everyone], added, "ms")


async def many_streams(proxy):
    measuring, peak = asyncio.create_task(proxy.measure("c", 0, ramp_s=1.0)), 0
    while not (await asyncio.wait([measuring], timeout=0.1))[0]:
        peak = max(peak, memory_mb(proxy.pid))
    result, _ = measuring.result()
    print(
        f"1,000 streams at once\n  {result.finished} finished and were recorded, {result.intact} "
        "intact; first "
        f"byte p99 {quantile(result.first_bytes, 0.99):.2f} s; peak {peak:.0f} MB"
    )


def start(upstream, scratch):
    rounds = []
    for _ in range(3):
        rounds.append([])
        for starter in (proxies.toolglass, *PEERS):
            with starter(upstream, scratch) as proxy:
                rounds[-1].append(proxy.start_s)
    compare("Start to the first relayed reply", ["Toolglass", "nginx", "mitmdump", "LiteLLM"], rounds, "s")


def run_part(part, upstream, scratch):
    with ExitStack() as stack:
        own = stack.enter_context(proxies.toolglass(upstream, scratch))
        if part == "c":
            uvloop.run(many_streams(own))
        elif part == "rust":
            rust = stack.enter_context(proxies.litellm(upstream, scratch, rust=True))
            served = [name for name in ("s", "a", "s_messages") if proxies.answers_in_rust(rust, name)]
            print(f"Workloads that LiteLLM serves in Rust: {', '.join(served) or 'none'}")
            for workload in served:
                uvloop.run(cpu([own, rust], workload, ROUNDS["s"]))
        elif part in CHANNELS:
            labelled = [
                replace(own, name=name, headers=b"x-toolglass-channel: %s\r\n" % name.encode(), clients={})
                for name in CHANNELS[part]
            ]
            uvloop.run(cpu(labelled, "a", ROUNDS["a"]))
        else:
            everyone = [own, *(stack.enter_context(peer(upstream, scratch)) for peer in PEERS)]
            uvloop.run(
                latency(upstream, everyone) if part == "latency" else cpu(everyone, part, ROUNDS[part])
            )


def main():
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"there is no part {min(unknown)}; choose from {', '.join(PARTS)}")
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 8192), hard))
    for part in sys.argv[1:] or PARTS:
        flavour = ["ollama"] if part == "tapped" else []
        with proxies.mock_upstream(*flavour) as upstream, tempfile.TemporaryDirectory() as scratch:
            start(upstream, scratch) if part == "start" else run_part(part, upstream, scratch)


if __name__ == "__main__":
    main()
