"""Costs that must not outgrow the job: python tests/bench/growth_cost.py [redaction|memory|order ...]"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.append(str(Path(__file__).parents[2]))

from tests.support import wire
from toolglass.api.connect import migrated
from toolglass.config.sections import RecordPolicy
from toolglass.config.settings import Settings
from toolglass.recorder import pipeline

SOURCE = "".join(path.read_text() for path in sorted(Path(json.__file__).parents[1].glob("[a-h]*.py")))


def episode(rng, turns, first, each, secret=""):
    """An agent that reads Python's own library: `first` characters, and `each` more on every turn."""

    def new_call():
        return wire.call(
            arguments=json.dumps({"host": str(rng.random())}), call_id=f"c{rng.getrandbits(48):x}"
        )

    def read(size):
        start = rng.randrange(len(SOURCE) - size)
        return (
            SOURCE[start : start + size].replace("@", " at ").replace("token", "word").replace("passw", "p")
        )

    messages = [wire.user(f"Task {rng.random()}"), wire.assistant("Reading."), wire.user(secret + " Go on.")]
    for size in [each] * (first // each):
        made = new_call()
        messages += [wire.assistant(None, made), wire.result(read(size), made["id"])]
    for _ in range(turns):
        said = wire.assistant(None, made := new_call())
        sent = wire.as_bytes(wire.request(*messages))
        yield wire.exchange(sent, wire.completion(said, usage=(len(sent) // 3, 20)))
        messages += [said, wire.result(read(each), made["id"])]


def recording_s(folder, exchanges, **privacy):
    with migrated(Settings(db=tempfile.mkdtemp(dir=folder) + "/t.db")) as database:
        began = time.process_time()
        for one in exchanges:
            pipeline.record(database, [one], RecordPolicy(privacy=privacy))
        return time.process_time() - began


def redaction(folder):
    rng = random.Random(0)
    for title, turns, secret in (
        ("15 turns", 15, ""),
        ("60 turns", 60, ""),
        ("15 turns, a key in each", 15, "sk-" + "a1" * 12),
    ):
        ratios = []
        for _ in range(6):
            exchanges = list(episode(rng, turns, 400_000, 4000, secret))
            ratios.append(recording_s(folder, exchanges, redact=True) / recording_s(folder, exchanges))
        ratios = sorted(ratios[1:])
        print(f"Redaction, {title} from 400 KB: {median(ratios):.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})")


def command(folder, *arguments):
    """Its CPU seconds, and the peak memory of its largest process in MB."""
    words = [sys.executable, "-m", "toolglass", *map(str, arguments)]
    child = subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, words
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def memory(folder):
    with migrated(Settings(db=f"{folder}/long.db")) as database:
        for one in episode(random.Random(0), 200, 1_600_000, 4000):
            one.run, one.upstream_url = "long", "http://127.0.0.1:9"
            pipeline.record(database, [one], RecordPolicy())
    print(f"200 turns of 2 MB, in a database of {Path(folder, 'long.db').stat().st_size / 1e6:.1f} MB:")
    for arguments in (["db", "reclassify"], ["export"], ["replay", "long", "--dry-run"]):
        print(f"  {' '.join(arguments)}: {command(folder, *arguments, '--db', 'long.db')[1]:.0f} MB")


def order(folder):
    lines = []
    for number in range(8000):
        messages = [wire.user("Is db1 up?")]
        for turn in range(3):
            said = wire.assistant(None, wire.call(call_id=f"call_{number}_{turn}"))
            bodies = {"request": wire.request(*messages), "response_body": wire.completion(said)}
            lines.append(
                json.dumps({"path": wire.CHAT, "status": 200, "started_at": 1.79e9 + len(lines), **bodies})
            )
            messages += [said, wire.result(call_id=f"call_{number}_{turn}")]
    times = []
    for name, ordered in (("oldest", lines), ("newest", lines[::-1])):
        Path(folder, name).write_text("\n".join(ordered))
        times.append(command(folder, "import", name, "--db", f"{name}.db")[0])
    print(
        f"Importing {len(lines):,} exchanges newest first: {times[1] / times[0]:.2f}x the CPU of oldest first"
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ("memory", "order", "redaction"):
        with tempfile.TemporaryDirectory() as scratch:
            {"redaction": redaction, "memory": memory, "order": order}[part](scratch)
