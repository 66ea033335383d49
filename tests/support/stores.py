"""A store with something for every page of the dashboard, and several pages of each list."""

from pathlib import Path

from tests.support import wire
from tests.support.models import calling
from tests.support.running import cli, record
from tests.support.suites import case, write_lines

LOOPING = wire.request(wire.user("Go."), *[wire.assistant(None, wire.call()), wire.result()] * 4)
LONG_NAME = "/srv/models/" + "Qwen3_Coder_30B_A3B_Instruct_UD_Q4_K_XL_" * 3 + ".gguf"


def scored(db, runs, cases=20):
    """Runs of one suite. `runs` has each one's model, and which cases it gets wrong."""
    for run, (model, is_wrong) in runs.items():
        made = [
            wire.exchange(
                wire.request(wire.user(f"Is db{n} up?"), model=model),
                calling("ping", host="elsewhere" if is_wrong(n) else f"db{n}"),
                run=run,
                case=f"c{n}",
                episode=f"{run}-c{n}",
            )
            for n in range(cases)
        ]
        record(db, made)
    suite = write_lines(
        Path("scored.jsonl"), [case(f"c{n}", f"Is db{n} up?", f"db{n}") for n in range(cases)]
    )
    assert cli("label", suite, "--db", db).status == 0


def fill(db):
    scored(db, {"big": ("m", lambda n: n == 0), "small": ("m", lambda n: n % 2)})
    record(db, [wire.exchange(LOOPING | {"model": LONG_NAME}, episode=f"loop-{n}") for n in range(53)])
    record(db, [wire.recorded(name) for name in list(wire.RECORDS)[:24]])
