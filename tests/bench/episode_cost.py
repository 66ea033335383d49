"""The CPU time of recording one long episode: python tests/bench/episode_cost.py [OTHER_CHECKOUT]

Another checkout takes turns with this one, for a ratio.
"""

import json
import os
import random
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT))

from tests.bench import workloads  # noqa: E402

TURNS, ROUNDS = 300, 5


def write_episode(path, turns):
    workload = workloads.WORKLOADS["a_whole"]
    with path.open("w") as file:
        for body, serial in workloads.episode(workload, random.Random(0), turns):
            bodies = {
                "request": json.loads(body),
                "response_body": workloads.reply_to(workload, serial).decode(),
            }
            print(json.dumps({"path": "/v1/chat/completions", "status": 200, **bodies}), file=file)


def cpu_to_import(checkout, path):
    sources = {"PYTHONPATH": f"{checkout}/proxy:{checkout}/adapters"}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "toolglass", "import", path]
        subprocess.run(command, cwd=folder, env=os.environ | sources, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    checkouts = [ROOT, *map(Path, sys.argv[1:2])]
    with tempfile.TemporaryDirectory() as folder:
        whole, start_up = Path(folder, "whole.jsonl"), Path(folder, "first.jsonl")
        write_episode(whole, TURNS)
        write_episode(start_up, 1)
        rounds = [
            [cpu_to_import(one, whole) - cpu_to_import(one, start_up) for one in checkouts]
            for _ in range(ROUNDS)
        ]
    print(f"{TURNS} turns: {median(one[0] for one in rounds):.2f} s of CPU, without start-up")
    if checkouts[1:]:
        ratios = sorted(this / other for this, other in rounds)
        print(f"{median(ratios):.2f} times the other checkout's ({ratios[0]:.2f} to {ratios[-1]:.2f})")


if __name__ == "__main__":
    main()
