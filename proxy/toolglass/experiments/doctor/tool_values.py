"""Whether a value of each of a tool's types comes back as the model wrote it."""

from collections.abc import Iterator
from random import Random
from typing import Any

from toolglass.experiments.doctor.advice import is_intact
from toolglass.experiments.doctor.results import ToolAccount, ToolFault
from toolglass.experiments.doctor.setup import SetupUnderTest
from toolglass.experiments.own_tools.cases import spelled
from toolglass.experiments.own_tools.values import drawn_arguments
from toolglass.util.text import clip, one_line
from toolglass.verdicts import Verdict
from toolglass_adapters.model.codes import Blame, FlagName
from toolglass_adapters.wire.jsonio import JsonObject, as_object, dumps

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_ABSENT = object()
_OTHER_STACK = "Upgrade the server, or try another stack."


def type_of(value: Any) -> str:
    return _TYPES.get(type(value), "null")


def _paired(wrote: Any, got: Any, place: str) -> Iterator[tuple[str, Any, Any]]:
    """Each value with what came in its place, from the outside in."""
    if place:
        yield place, wrote, got
    if isinstance(wrote, dict) and isinstance(got, dict):
        for key, one in wrote.items():
            yield from _paired(one, got.get(key, _ABSENT), f"{place}.{key}" if place else key)
    elif isinstance(wrote, list) and isinstance(got, list) and len(wrote) == len(got):
        for one, other in zip(wrote, got, strict=True):
            yield from _paired(one, other, f"{place}[]")


def _has_arrived(wrote: Any, got: Any) -> bool:
    """What a list or an object holds is judged by itself."""
    if isinstance(wrote, dict | list):
        return type(got) is type(wrote) and (isinstance(wrote, dict) or len(got) == len(wrote))
    return bool(got == wrote) and isinstance(got, bool) == isinstance(wrote, bool)


def _arguments_of(verdict: Verdict, name: str) -> tuple[JsonObject | None, JsonObject | None]:
    """What the model wrote, where the witness saw it, and what the harness got."""
    facts = verdict.facts
    wrote = (one.arguments for one in (facts.said.calls if facts.said else ()) if one.name == name)
    return next(wrote, None), next((one.arguments for one in facts.reply.calls if one.name == name), None)


async def _faults(
    setup: SetupUnderTest, verdict: Verdict, name: str, altered: list[tuple[str, Any, Any]]
) -> list[ToolFault]:
    exchange, diagnosis = verdict.facts.exchange, verdict.diagnosis
    is_repaired = is_intact(await setup.send(exchange.request_body, "auto"), verdict)
    fix = "Use the channel `auto`." if is_repaired else diagnosis.remedy or _OTHER_STACK
    found: list[tuple[str, str | None, str | None, str]] = []
    for place, wrote, got in altered:
        came = "nothing" if got is _ABSENT else clip(spelled(got), 60)
        evidence = f"the model wrote {clip(spelled(wrote), 60)} for {place}, and the harness got {came}"
        found.append((FlagName.CALL_ALTERED, "type", place, evidence))
    found = found or [(diagnosis.cause or verdict.outcome, None, None, one_line(verdict.reason or "", 300))]
    return [ToolFault(one[0], name, *one[1:], fix, is_repaired, Blame.STACK, exchange.id) for one in found]


async def check_values(setup: SetupUnderTest, spec: JsonObject, account: ToolAccount) -> None:
    """Asks for one call with every parameter. Nothing runs it."""
    name, schema = account.name, as_object(spec["function"].get("parameters"))
    if (asked := drawn_arguments(schema, Random(name), 1, is_hard=True)) is None:
        account.unchecked.append("its values, as none were found that fit its schema")
        return
    request = f"Call {name} with exactly these arguments: {spelled(asked)}"
    verdict = await setup.ask(request, tools=[spec], max_tokens=setup.max_tokens + len(dumps(asked)))
    wrote, got = _arguments_of(verdict, name)
    # Without the model's own text, a value that came as it was asked for has still survived.
    pairs = [*_paired(asked if wrote is None else wrote, got, "")] if got is not None else []
    is_altered = wrote is not None and FlagName.CALL_ALTERED in verdict.flags
    altered = [one for one in pairs if is_altered and not _has_arrived(*one[1:])]
    account.values = {type_of(value): "unchecked" for _, value, _ in _paired(asked, asked, "")}
    account.values |= {
        type_of(one[1]): "passed"
        for one in pairs
        if type_of(one[1]) in account.values and _has_arrived(*one[1:])
    }
    account.values |= {type_of(value): "failed" for _, value, _ in altered}
    if altered or (verdict.blame == Blame.STACK and verdict.diagnosis.cause != FlagName.SCHEMA_STRIPPED):
        account.faults += await _faults(setup, verdict, name, altered)
    if untried := [kind for kind, status in account.values.items() if status == "unchecked"]:
        why = "no call arrived" if got is None else "the model's call had none"
        account.unchecked.append(f"a value of type {' or '.join(untried)}, as {why}")
