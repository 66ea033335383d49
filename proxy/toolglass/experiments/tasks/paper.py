"""The two kinds of task of Tang and Zheng (arXiv 2609.26693). Every step needs a call, the last one too."""

from itertools import pairwise
from random import Random

from toolglass.experiments.tasks.task import (
    INTEGER,
    STRING,
    SUBMIT,
    Judgement,
    Shape,
    Task,
    Transcript,
    distinct_numbers,
    implemented,
    task_of,
)
from toolglass_adapters.wire.jsonio import JsonObject, dumps

_SYSTEM = (
    f"You work with the tools that you are given. Never guess a value. Give your answer by calling {SUBMIT}."
)
_SIZES = (2, 3, 4, 5)


def _received(_arguments: JsonObject) -> JsonObject:
    return {"status": "received"}


def aggregate_task(index: int, rng: Random, _shape: Shape) -> Task:
    size = _SIZES[index % len(_SIZES)]
    names = [f"R-{number}" for number in distinct_numbers(rng, size)]
    records = {
        name: {"id": name, "units": rng.randint(1, 9), "cost": 10 * rng.randint(1, 9)} for name in names
    }
    totals = {key: sum(int(str(record[key])) for record in records.values()) for key in ("units", "cost")}

    def read(arguments: JsonObject) -> JsonObject:
        return records.get(arguments["id"].strip(), {"error": "there is no such record"})

    def judge(transcript: Transcript) -> Judgement:
        if transcript.submitted is None:
            return Judgement(False, None)
        right = all(transcript.submitted[key] == total for key, total in totals.items())
        return Judgement(right, all(f'"id":"{name}"' in transcript.results for name in names))

    tools = [
        implemented("read_record", "Read one record", read, id=STRING),
        implemented(SUBMIT, "Submit the answer", _received, units=INTEGER, cost=INTEGER),
    ]
    request = f"Read the records {', '.join(names)}. Then submit their total units and their total cost."
    way: list[tuple[str, JsonObject]] = [*(("read_record", {"id": name}) for name in names), (SUBMIT, totals)]
    return task_of(_SYSTEM, request, tools, way, judge, dumps(totals).decode(), steps=size + 1)


def chain_task(index: int, rng: Random, _shape: Shape) -> Task:
    size = _SIZES[index % len(_SIZES)]
    *keys, code = [f"K-{number}" for number in distinct_numbers(rng, size)] + [
        f"CODE-{rng.randint(10**5, 10**6)}"
    ]
    boxes: dict[str, JsonObject] = {key: {"next_key": following} for key, following in pairwise(keys)}
    boxes[keys[-1]] = {"code": code}

    def open_box(arguments: JsonObject) -> JsonObject:
        return boxes.get(arguments["key"].strip(), {"error": "no box has this key"})

    def judge(transcript: Transcript) -> Judgement:
        if transcript.submitted is None:
            return Judgement(False, None)
        given = transcript.submitted["code"].strip()
        return Judgement(given == code, f'"{given}"' in transcript.results)

    tools = [
        implemented("open_box", "Open the box that a key fits", open_box, key=STRING),
        implemented(SUBMIT, "Submit the answer", _received, code=STRING),
    ]
    request = (
        f"Open the box with the key {keys[0]}. Each box holds the next key, until one holds a code. "
        "Submit that code."
    )
    way = [*(("open_box", {"key": key}) for key in keys), (SUBMIT, {"code": code})]
    return task_of(_SYSTEM, request, tools, way, judge, code, steps=size + 1)
