"""The Berkeley Function Calling Leaderboard's files, and When2Call's, which borrow their tools."""

from typing import Any

from toolglass_adapters.formats.gold import Case, Gold, GoldCall
from toolglass_adapters.formats.records import RecordError, required, required_label
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_text, load_object

_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}


class PublishedFlawError(RecordError):
    """An answer that no reply can match. BFCL has published such, so it is not the user's mistake."""


def _schema(found: Any) -> Any:
    if not isinstance(found, dict):
        return found
    schema = dict(found)
    if isinstance(kind := schema.get("type"), str):
        schema["type"] = _TYPES.get(kind, kind)
    if isinstance(properties := schema.get("properties"), dict):
        schema["properties"] = {name: _schema(value) for name, value in properties.items()}
    for key in {"items", "additionalProperties"} & schema.keys():
        schema[key] = _schema(schema[key])
    return schema


def sendable(name: str) -> str:
    """A tool's name as it can be sent. Tool names cannot hold dots."""
    return name.replace(".", "_")


def _tools(specs: Any) -> list[JsonObject]:
    tools = []
    for spec in specs if isinstance(specs, list) else [specs]:
        function = as_object(load_object(spec) if isinstance(spec, str) else spec)
        if not as_text(function.get("name")):
            raise RecordError("a tool has no name")
        mapped = {"name": sendable(function["name"]), "description": as_text(function.get("description"))}
        mapped["parameters"] = _schema(function.get("parameters") or {"type": "dict", "properties": {}})
        tools.append({"type": "function", "function": mapped})
    return tools


def _gold_call(found: Any) -> GoldCall:
    [(name, arguments)] = found.items() if isinstance(found, dict) and len(found) == 1 else [("", None)]
    if not isinstance(arguments, dict) or not all(isinstance(values, list) for values in arguments.values()):
        raise PublishedFlawError("its ground_truth is not a list of {name: {parameter: [allowed values]}}")
    allowed = {key: [value for value in values if value != ""] for key, values in arguments.items()}
    return GoldCall(sendable(name), allowed, [key for key, values in arguments.items() if "" in values])


def category_of(case_id: str) -> str:
    return case_id.rpartition("_")[0]


def has_no_answers(case_id: str) -> bool:
    return "irrelevance" in case_id


def read_bfcl(record: JsonObject, answer: JsonObject | None) -> Case:
    case_id, question = required_label(record, "id"), required(record, "question")
    if isinstance(question, list) and question and all(isinstance(turn, list) for turn in question):
        if len(question) > 1:
            raise RecordError("it is a multi-turn case, which needs BFCL's own simulators")
        question = question[0]
    if answer is None and not has_no_answers(case_id):
        raise RecordError(f"there is no answer for {case_id}")
    truth = required(answer, "ground_truth") if answer else []
    calls = [_gold_call(call) for call in (truth if isinstance(truth, list) else [truth])]
    messages = [{"role": "user", "content": question}] if isinstance(question, str) else question
    gold = Gold(calls, _tools(required(record, "function")), nested_choices=True)
    return Case(case_id, messages, gold, {"category": category_of(case_id)})


def read_when2call(record: JsonObject) -> Case:
    category, calls = as_text(record["correct_answer"]), []
    if category == "tool_call":
        call = as_object(load_object(as_text(as_object(record.get("answers")).get("tool_call"))))
        if not as_text(call.get("name")) or not isinstance(call.get("arguments"), dict):
            raise RecordError("answers.tool_call is not a call with a name and arguments")
        calls.append(
            GoldCall(sendable(call["name"]), {key: [value] for key, value in call["arguments"].items()})
        )
    messages = [{"role": "user", "content": required(record, "question")}]
    gold = Gold(calls, _tools(record.get("tools") or []))
    return Case(required_label(record, "uuid"), messages, gold, {"category": category})
