"""Every user of `$ref` follows the same references."""

import json
from random import Random

import jsonschema_rs
import pytest

import toolglass
from tests.support import wire
from toolglass.channels.constraint import reply_schema
from toolglass.experiments.pollution.values import made_up
from toolglass_adapters.protocols import CHAT
from toolglass_adapters.wire.json_schema import References

INTEGER = {"type": "integer"}
TARGETS = {
    "#/$defs/Page%20No": {"$defs": {"Page No": INTEGER}},
    "#/properties/a/anyOf/0": {},
    "#/definitions/a~1b~0c": {"definitions": {"a/b~c": INTEGER}},
    "#/$defs/%E9%A1%B5": {"$defs": {"页": INTEGER}},
    "#page": {"$defs": {"p": {"$anchor": "page", **INTEGER}}},
    "#/$defs/hop": {"$defs": {"hop": {"$ref": "#/$defs/end"}, "end": INTEGER}},
}
each_reference = pytest.mark.parametrize("reference", TARGETS)


def schema_with(reference):
    properties = {"a": {"anyOf": [INTEGER, {"type": "null"}]}, "page": {"$ref": reference}}
    return {"type": "object", "properties": properties, "required": ["page"], **TARGETS[reference]}


def asking(reference):
    function = {"name": "turn_to", "parameters": schema_with(reference)}
    return wire.request(tools=[{"type": "function", "function": function}])


@each_reference
@pytest.mark.parametrize(
    ("written", "outcome", "value"), [("7", "text_call", 7), ("x", "invalid_arguments", "x")]
)
def test_a_value_in_markup_gets_the_type_that_it_refers_to(reference, written, outcome, value):
    text = f"<tool_call><function=turn_to><parameter=page>{written}</parameter></function></tool_call>"
    verdict = toolglass.classify(asking(reference), wire.completion(wire.assistant(text)))
    assert (verdict.outcome, verdict.calls[0].arguments) == (outcome, {"page": value})
    assert (verdict.blame == "model") == (value == "x")


@each_reference
def test_the_constraint_keeps_what_it_refers_to(reference):
    constraint = reply_schema("schemas", CHAT.read_request(json.loads(json.dumps(asking(reference)))))
    fits = [
        jsonschema_rs.is_valid(constraint, {"name": "turn_to", "arguments": {"page": one}})
        for one in (7, "x")
    ]
    assert fits == [True, False]


@each_reference
def test_made_up_arguments_fit_what_it_refers_to(reference):
    assert type(made_up(schema_with(reference), Random(0))["page"]) is int


@pytest.mark.parametrize(
    "reference",
    ["#/$defs/none", "#/properties/a/anyOf/9", "#/properties/a/anyOf/-1", "#none", "other.json#/type"],
)
def test_what_is_not_inside_the_schema_is_none(reference):
    assert References(schema_with("#page")).resolve(reference) is None
