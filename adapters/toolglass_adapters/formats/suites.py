"""Suite files: Toolglass's own, BFCL's and When2Call's, told apart by their keys."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from toolglass_adapters.formats import bfcl
from toolglass_adapters.formats.gold import Case, Gold, GoldCall
from toolglass_adapters.formats.records import RecordError, lower_keys, required, required_label
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_object, as_text, dumps, load_object


def _tool(spec: Any, defined: dict[str, JsonObject]) -> JsonObject:
    if isinstance(spec, str):
        if spec not in defined:
            raise RecordError(f"the tool {spec!r} is not defined on an earlier line")
        return defined[spec]
    tool = spec if "function" in as_object(spec) else {"type": "function", "function": spec}
    if not as_text(as_object(tool["function"]).get("name")):
        raise RecordError("a tool has no name")
    return as_object(tool)


def read_gold_call(found: Any) -> GoldCall:
    call = lower_keys(as_object(found))
    arguments, allowed, optional = (
        call.get("arguments") or {},
        call.get("allowed") or {},
        call.get("optional") or [],
    )
    if unknown := call.keys() - {"name", "arguments", "allowed", "optional", "any"}:
        raise RecordError(
            f"a gold call has the key {min(unknown)!r}; it takes name, arguments, allowed, optional and any"
        )
    if isinstance(arguments, str):
        arguments = load_object(arguments)
    if not as_text(call.get("name")) or not isinstance(arguments, dict):
        raise RecordError("each gold call needs a name and an arguments object")
    if not isinstance(allowed, dict) or not all(isinstance(values, list) for values in allowed.values()):
        raise RecordError("allowed must give a list of values for each argument")
    values = {key: [value] for key, value in arguments.items()}
    values.update({key: values.get(key, []) + others for key, others in allowed.items()})
    free = call.get("any") or []
    if not isinstance(free, list) or not all(isinstance(key, str) for key in free):
        raise RecordError("any must list the names of the arguments that may have any value")
    values |= {key: [] for key in free if key not in values}
    if not isinstance(optional, list) or not all(isinstance(key, str) and key in values for key in optional):
        raise RecordError("optional must list arguments that are in arguments, allowed or any")
    return GoldCall(call["name"], values, optional, free)


def read_gold(record: JsonObject, defined: dict[str, JsonObject]) -> Gold:
    """The `gold` and `tools` of a record. `defined` has the tools that may be given by name."""
    gold, tools = lower_keys(as_object(required(record, "gold"))), record.get("tools") or []
    if not isinstance(gold.get("calls"), list):
        raise RecordError('gold must be {"calls": [...]}, with an empty list when no call is right')
    if not isinstance(tools, list):
        raise RecordError("tools must be a list")
    return Gold(
        [read_gold_call(call) for call in gold["calls"]],
        [_tool(spec, defined) for spec in tools],
        gold.get("nested_choices") is True,
        as_text(gold.get("reply")),
    )


def _tags(record: JsonObject) -> dict[str, str]:
    if not isinstance(tags := record.get("tags") or {}, dict):
        raise RecordError("tags must be an object")
    return {key: value if isinstance(value, str) else dumps(value).decode() for key, value in tags.items()}


def _own_case(record: JsonObject, defined: dict[str, JsonObject]) -> Case:
    gold = read_gold(record, defined)
    if not (turn := as_count(record.get("turn", 1))):
        raise RecordError("turn must be a whole number from 1")
    return Case(required_label(record, "id"), required(record, "messages"), gold, _tags(record), turn)


def _task(record: JsonObject, given: dict[str, JsonObject]) -> Case:
    """Its gold only names the tools that it `needs`."""
    answer, needs = required(record, "answer"), record.get("needs") or []
    answers = answer if isinstance(answer, list) else [answer]
    if not answers or not all(type(one) in (str, int, float) and str(one).strip() for one in answers):
        raise RecordError("answer must be a text or a number, or a list of those")
    names = record.get("tools") or []
    if not all(
        isinstance(one, list) and all(isinstance(name, str) for name in one) for one in (names, needs)
    ):
        raise RecordError("a task's tools and needs must each be a list of names")
    if given and (unknown := [name for name in (*names, *needs) if name not in given]):
        raise RecordError(f"the server has no tool {unknown[0]!r}")
    offered = [spec for name, spec in given.items() if name in names or not names]
    gold = Gold([GoldCall(name, {}) for name in needs if given], offered)
    case = Case(required_label(record, "id"), required(record, "messages"), gold, _tags(record))
    case.answers = tuple(str(one).strip() for one in answers)
    return case


def check_messages(messages: Any, key: str) -> None:
    if not messages or not isinstance(messages, list) or not all("role" in as_object(m) for m in messages):
        raise RecordError(f"{key} must be a list of objects that each have a role")


def _checked(case: Case) -> Case:
    check_messages(case.messages, "messages")
    return check_gold(case)


def check_gold(case: Case) -> Case:
    for call in case.gold.calls:
        if call.name not in case.gold.offered:
            raise RecordError(f"the gold of {case.id} calls {call.name}, which the case does not offer")
    return case


def read_cases(
    records: Iterable[tuple[int, JsonObject | RecordError]],
    answer_for: Callable[[str], JsonObject | None],
    tools: Iterable[JsonObject] = (),
) -> Iterator[tuple[int, Case | RecordError]]:
    """Each case with its line, or what is wrong with it. `answer_for` is asked only about BFCL's.

    A case may name any of `tools`, and is offered them all if it has none.
    """
    given = {tool["function"]["name"]: tool for tool in tools}
    defined = dict(given)
    lines: dict[str, int] = {}
    for line, found in records:
        try:
            if isinstance(found, RecordError):
                raise found
            record = lower_keys(found)
            if "tool" in record and "id" not in record:
                tool = _tool(record["tool"], defined)
                defined[tool["function"]["name"]] = tool
                continue
            if "correct_answer" in record:
                case = bfcl.read_when2call(record)
            elif "question" in record:
                case = bfcl.read_bfcl(record, answer_for(required_label(record, "id")))
            elif "answer" in record and "gold" not in record:
                case = _task(record, given)
            else:
                case = _own_case({"tools": list(given.values())} | record, defined)
            if _checked(case).id in lines:
                raise RecordError(f"the id {case.id} is a duplicate of the one on line {lines[case.id]}")
            lines[case.id] = line
            yield line, case
        except RecordError as error:
            yield line, error


def _written_call(call: GoldCall) -> JsonObject:
    arguments = {key: values[0] for key, values in call.allowed.items() if values}
    allowed = {
        key: values[1:] for key, values in call.allowed.items() if len(values) != 1 and key not in call.any
    }
    more = {"allowed": allowed, "optional": call.optional, "any": call.any}
    return {"name": call.name, "arguments": arguments, **{key: value for key, value in more.items() if value}}


def write_gold(gold: Gold) -> JsonObject:
    more = {"nested_choices": gold.nested_choices, "reply": gold.reply}
    calls = [_written_call(call) for call in gold.calls]
    return {"calls": calls, **{key: value for key, value in more.items() if value}}


def write_case(case: Case) -> JsonObject:
    """A line of a suite file, which reads back as the same case."""
    line = {"id": case.id, "messages": case.messages, "tools": case.gold.tools, "gold": write_gold(case.gold)}
    if case.answers:
        line = {key: line[key] for key in ("id", "messages")} | {"answer": list(case.answers)}
        line |= {"tools": list(case.gold.offered), "needs": case.gold.names}
    return line | {"tags": case.tags} | ({"turn": case.turn} if case.turn != 1 else {})
