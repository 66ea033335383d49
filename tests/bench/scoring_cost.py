"""How long scoring 100,000 stored turns takes, beside recording them: python tests/bench/scoring_cost.py"""

import json
import random
import subprocess
import sys
import tempfile
import time

from toolglass.api.connect import migrated
from toolglass.config.sections import RecordPolicy
from toolglass.config.settings import Settings
from toolglass.experiments.run.suites import BUILT_IN
from toolglass.recorder.files import load_suite
from toolglass.recorder.pipeline import record
from toolglass.util.clock import new_id, now_us
from toolglass_adapters.model.exchange import Exchange

TURNS, BATCH = 100_000, 1000


def answered(case, number, rng):
    """Mostly right, with wrong values and prose among them."""
    calls = []
    for wanted in case.gold.calls if rng.random() > 0.1 else []:
        arguments = {
            key: values[0] if rng.random() > 0.1 else number for key, values in wanted.allowed.items()
        }
        calls.append(
            {"id": f"c{number}", "function": {"name": wanted.name, "arguments": json.dumps(arguments)}}
        )
    choice = {"message": {"content": None if calls else "No.", "tool_calls": calls}, "finish_reason": "stop"}
    started = now_us()
    return Exchange(
        new_id(started),
        started,
        path="/v1/chat/completions",
        request_body=json.dumps({"model": "m", "messages": case.messages, "tools": case.gold.tools}).encode(),
        response_body=json.dumps({"choices": [choice]}).encode(),
        status=200,
        ending="complete",
        episode=str(number),
        case=case.id,
    )


def main():
    cases, rng = load_suite(BUILT_IN["basics"], None, print), random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        db, recording = f"{scratch}/scoring.db", 0
        with migrated(Settings(db=db)) as database:
            for start in range(0, TURNS, BATCH):
                print(f"storing {start:,} of {TURNS:,}", end="\r", file=sys.stderr)
                batch = [answered(cases[n % len(cases)], n, rng) for n in range(start, start + BATCH)]
                began = time.perf_counter()
                record(database, batch, RecordPolicy())
                recording += time.perf_counter() - began
        for command in (["label", "basics"], ["db", "rescore"], ["report"]):
            began = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "toolglass", *command, "--db", db], check=True, capture_output=True
            )
            took = time.perf_counter() - began
            print(f"{' '.join(command)}: {took:.1f} s, {took / recording:.2f} of the time to record them")


if __name__ == "__main__":
    main()
