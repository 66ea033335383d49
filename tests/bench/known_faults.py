"""How many faults with a known owner Toolglass places: python tests/bench/known_faults.py

It judges the recordings in tests/data/known-faults again, with their evidence and from the wire alone.
"""

import json
import lzma
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from toolglass.verdicts import classify
from toolglass_adapters.formats.captures import read_capture

FOLDER = Path(__file__).parents[1] / "data" / "known-faults"
COLUMNS = ("faults", "placed", "undetermined", "not seen", "wrong party", "placed from the wire")


def grade(fault, blame):
    if blame == fault:
        return "placed" if fault else "sound"
    return (
        "not seen"
        if blame is None
        else "undetermined"
        if blame == "undetermined" and fault
        else "wrong party"
    )


def tallies(name):
    """By the name of each API."""
    found = defaultdict(Counter)
    with lzma.open(FOLDER / f"{name}.jsonl.xz") as lines:
        for record in map(json.loads, lines):
            exchange, fault = read_capture(record, "", 0), record["fault"]
            verdict = classify(exchange)
            counts = found[verdict.facts.protocol.name]
            counts[grade(fault, verdict.blame)] += 1
            if fault:
                counts["faults"] += 1
                counts["placed from the wire"] += classify(replace(exchange, observations=[])).blame == fault
    return found


def main():
    print("| Stacks | API |", " | ".join(COLUMNS), "|")
    for name in ("usual", "current"):
        for api, counts in sorted(tallies(name).items()):
            print(f"| {name} | {api} |", " | ".join(str(counts[column]) for column in COLUMNS), "|")


if __name__ == "__main__":
    main()
