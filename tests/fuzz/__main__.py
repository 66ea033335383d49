"""Fuzzes one target with atheris: python -m tests.fuzz TARGET FOLDER [LIBFUZZER OPTIONS]

The folder gets the seeds, the inputs that reach new code, and any input that fails.
"""

import logging
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["toolglass", "toolglass_adapters"], enable_loader_override=False):
    from tests.fuzz.targets import TARGETS

WORDS = [
    '"',
    "null",
    "[]",
    "{}",
    "true",
    "-1",
    "1e999",
    "\\ud800",
    "\\u0000",
    '"type":',
    '"index":',
    '"content":',
    '"tool_calls":',
]
WORDS += ["\r", "\n\n", "data:", "event:", "error:", "<think>", "</think>", "ping", "uptime", "```"]

name, folder = sys.argv[1], Path(sys.argv[2])
target, seeds = TARGETS[name]
(inputs := folder / "inputs").mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(seeds()):
    (inputs / f"seed-{number}").write_bytes(seed)
(words := folder / "words").write_text(
    "".join('"\\x{}"\n'.format(word.encode().hex(" ").replace(" ", "\\x")) for word in WORDS)
)
logging.disable()
options = [f"-artifact_prefix={folder}/", f"-dict={words}", "-max_len=4096", "-timeout=20", *sys.argv[3:]]
atheris.Setup([sys.argv[0], str(inputs), *options], target)
atheris.Fuzz()
