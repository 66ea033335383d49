"""What the witness costs a real model: python tests/bench/witness_cost.py URL MODEL [ROUNDS]

One proxy runs the same episodes with the witness off and on, in turns. Prints the ratios of their times.
"""

import json
import statistics
import sys
import tempfile
import time

import httpx

import toolglass
from toolglass.relay.witness import WitnessWaits

SCHEMA = {"type": "object", "properties": {"host": {"type": "string"}}, "required": ["host"]}
TOOLS = [
    {"type": "function", "function": {"name": "ping", "description": "Ping a host", "parameters": SCHEMA}}
]
TURNS = 3


def first_token_s(client, url, body):
    began, first = time.perf_counter(), None
    with client.stream("POST", url, json=body) as reply:
        reply.raise_for_status()
        for line in reply.iter_lines():
            choices = json.loads(line[5:])["choices"] if line.startswith("data: {") else []
            if first is None and any(
                one["delta"].get("content") or one["delta"].get("tool_calls") for one in choices
            ):
                first = time.perf_counter() - began
    return first or time.perf_counter() - began


def episode(client, url, model, stream, number):
    """The seconds to each turn's first token, summed, and those of the whole episode."""
    messages, waited, began = [], 0, time.perf_counter()
    for turn in range(TURNS):
        host = f"db{number}{turn}"
        messages.append({"role": "user", "content": f"Ping the host {host}."})
        body = {"model": model, "messages": messages, "tools": TOOLS, "temperature": 0, "max_tokens": 60}
        waited += first_token_s(client, url, body | {"stream": stream})
        call = {
            "id": host,
            "type": "function",
            "function": {"name": "ping", "arguments": f'{{"host": "{host}"}}'},
        }
        messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": host, "content": "up"})
    return waited, time.perf_counter() - began


def replays_s(client, proxy):
    began = time.perf_counter()
    while client.get(proxy.admin_url + "/api/status").json()["pending"]:
        time.sleep(0.2)
    return max(0, time.perf_counter() - began - WitnessWaits().quiet_s)


def spread(ratios):
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def main(upstream, model, rounds="10"):
    with (
        tempfile.TemporaryDirectory() as folder,
        toolglass.serve(upstream, db=f"{folder}/t.db") as proxy,
        httpx.Client(timeout=300, trust_env=False) as client,
    ):
        for stream in False, True:
            ratios = []
            for number in range(int(rounds) + 1):
                took = {}
                for turn, side in enumerate(("off", "on") if number % 2 else ("on", "off")):
                    url = f"{proxy.url}/witness/{side}/v1/chat/completions"
                    # Hosts of its own, so that neither side finds the other's prompts in the stack's cache.
                    took[side] = (
                        *episode(client, url, model, stream, 100 + 2 * number + turn),
                        replays_s(client, proxy),
                    )
                (first_off, total_off, _), (first_on, total_on, replays) = took["off"], took["on"]
                ratios.append((first_on / first_off, total_on / total_off, replays / total_off))
            first, total, replays = zip(*ratios[1:], strict=True)  # the first round warms the stack up
            kind = "streamed" if stream else "whole"
            print(f"{kind}: first token {spread(first)}, episode {spread(total)}, replays {spread(replays)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
