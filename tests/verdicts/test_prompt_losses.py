import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import wire
from toolglass.verdicts import classify
from toolglass.verdicts.prompt_losses import losses
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.protocols import CHAT, RESPONSES

BOOK = wire.tool(
    "book", "Book a berth", nights={"type": "integer", "minimum": 1}, size={"enum": ["small", "large"]}
)
TALK = [
    wire.user("Book one."),
    wire.assistant("Sure.", wire.call("book", "{}")),
    wire.result("B12"),
    wire.user("Again."),
]
REQUEST = CHAT.read_request(wire.request(*TALK, tools=[BOOK]))
LISTED = json.dumps(BOOK)
PIECES = st.sampled_from(["ok", "book", "a berth", "mini", "small", "size"])


@pytest.mark.parametrize(
    ("prompt", "tools", "keywords", "history"),
    [
        (f"{LISTED} Book one. book() B12 Again.", [], {}, None),
        ("Book one. book() B12 Again.", ["book"], {}, None),
        (f"{LISTED} Book one. B12 Again.", [], {}, "1 earlier call"),
        (f"{LISTED} Book one. book() Again.", [], {}, "1 tool result (at position 3)"),
        (
            f"{LISTED} Again.",
            [],
            {},
            "1 user message and 1 tool result and 1 earlier call (at position 1, 3)",
        ),
        (
            (
                '// Book a berth\ntype book = (_: {nights: number, size: "small" | "large"}) Book one. '
                "book B12 Again."
            ),
            [],
            {"book": ["minimum"]},
            None,
        ),
    ],
)
def test_what_a_template_left_out(prompt, tools, keywords, history):
    lost = losses(REQUEST, prompt)
    assert (lost.tools, lost.keywords) == (tools, keywords)
    assert lost.of_history == (history and f"the rendered prompt lacks {history}")


@given(
    st.lists(st.tuples(st.sampled_from(["user", "system", "tool"]), st.text() | PIECES), max_size=6),
    st.booleans(),
)
def test_a_template_that_keeps_everything_is_never_accused(said, escaped):
    messages = [{"role": role, "content": text} for role, text in said]
    parts = [json.dumps(text) if escaped else text for _, text in said]
    lost = losses(CHAT.read_request({"messages": messages, "tools": [BOOK]}), "<|x|>".join([LISTED, *parts]))
    assert (lost.of_schemas, lost.of_history) == (None, None)


def test_a_reference_may_be_written_out_but_not_dropped():
    person, tool = (
        {"properties": {"surname": {}}},
        wire.tool("add", "Add a guest", who={"$ref": "#/$defs/person"}),
    )
    tool["function"]["parameters"]["$defs"] = {"person": person}
    request = CHAT.read_request({"tools": [tool]})
    assert losses(request, json.dumps(wire.tool("add", "Add a guest", who=person))).keywords == {}
    assert losses(request, json.dumps(tool).replace('"$ref": "#/$defs/person"', "")).keywords == {
        "add": ["$ref"]
    }


NESTED = wire.tool(
    "add",
    "Add a guest",
    who={"type": "object", "properties": {"age": {"type": "integer", "description": "In whole months"}}},
    room={"type": "integer", "description": "The default is any room"},
)
SIGNATURE = (
    "// Add a guest\ntype add = (_: {who: {age: number},\n// The default is any room\nroom: number}) Go."
)


@pytest.mark.parametrize(
    ("arguments", "blame"),
    [('{"who": {"age": "three"}}', "stack"), ('{"room": "B"}', "model")],
    ids=["the parameter whose description is lost", "another"],
)
def test_only_a_loss_that_bears_on_the_call_clears_the_model(arguments, blame):
    said = f'<tool_call>{{"name": "add", "arguments": {arguments}}}</tool_call>'
    seen = [Observation("generation", 0, text=said), Observation("prompt", 0, text=SIGNATURE)]
    reply = wire.completion(wire.assistant(None, wire.call("add", arguments)))
    verdict = classify(
        wire.exchange(wire.request(wire.user("Go."), tools=[NESTED]), reply, observations=seen)
    )
    assert (verdict.blame, verdict.flags["schema_stripped"]) == (
        blame,
        "the rendered prompt lacks the description of who.age of add",
    )


def test_a_word_in_a_description_does_not_stand_for_a_keyword():
    tool = wire.tool("add", "Add a guest", room={"description": "The default is any room", "default": 7})
    lost = losses(
        CHAT.read_request({"tools": [tool]}), "// Add a guest\nadd(// The default is any room\nroom)"
    )
    assert lost.keywords == {"add": ["default"]}


def test_one_part_of_a_message_is_an_alteration():
    parts = [{"type": "text", "text": text} for text in ("Done.", "The berth is B12.")]
    lost = losses(CHAT.read_request({"messages": [wire.user(parts)]}), "<user>Done.")
    assert lost.of_history is None
    assert (
        lost.of_values
        == "in message 1 (user), part 2 was sent as «The berth is B12.», and the prompt has nothing for it"
    )


@pytest.mark.parametrize(
    ("shown", "is_altered"), [("7.205759403792794e+16", True), ('"72057594037927941"', False)]
)
def test_a_long_integer_is_looked_for_though_the_user_quotes_it(shown, is_altered):
    call = wire.call("book", '{"id": 72057594037927941}')
    request = CHAT.read_request(
        {"messages": [wire.user("Get 72057594037927941"), wire.assistant(None, call)]}
    )
    assert bool(losses(request, f"Get 72057594037927941 book id={shown}").of_values) == is_altered


def test_an_object_that_arrives_as_a_string_is_mended_by_writing_its_reference_out():
    tool = wire.tool("add", "Add a guest", who={"$ref": "#/$defs/person"})
    tool["function"]["parameters"]["$defs"] = {"person": {"type": "object"}}
    said = '<tool_call>\n<function=add>\n<parameter=who>\n{"age": 3}\n</parameter>\n</function>\n</tool_call>'
    reply = wire.completion(wire.assistant(None, wire.call("add", json.dumps({"who": '{"age": 3}'}))))
    seen = [Observation("generation", 0, text=said)]
    verdict = classify(wire.exchange(wire.request(tools=[tool]), reply, observations=seen))
    assert (verdict.blame, "does not follow `$ref`" in verdict.fix, "upgrade" in verdict.fix) == (
        "stack",
        True,
        False,
    )


@pytest.mark.parametrize(
    ("messages", "prompt"),
    [
        ([{"role": "system", "content": "Be brief. /no_think"}], "Be brief."),
        ([wire.assistant("The tag </think> ends the reasoning.")], "ends the reasoning."),
        ([wire.result("&#" + "7" * 5000)], "&#" + "7" * 5000),
        (
            [wire.assistant("Looking now.", wire.call()), wire.result(), wire.assistant("It is.")],
            "ping db1 up <|channel|>final It is.",
        ),
    ],
    ids=["a switch", "a closing tag", "no entity", "Harmony's analysis"],
)
def test_what_a_template_takes_out_on_purpose_is_no_loss(messages, prompt):
    lost = losses(CHAT.read_request({"messages": messages}), prompt)
    assert (lost.of_history, lost.of_values) == (None, None)


def test_two_namespaces_may_share_a_name():
    def search(**limit):
        return {"type": "function", **wire.tool("search", "Find it", limit=limit)["function"]}

    spaces = {"git": search(type="integer"), "jira": search(type="integer", maximum=50)}
    asked = {"tools": [{"type": "namespace", "name": name, "tools": [one]} for name, one in spaces.items()]}
    prompt = json.dumps(
        [
            wire.tool(name, "Find it") | {"function": {"name": name, "parameters": one["parameters"]}}
            for name, one in zip(["search", "jira.search"], spaces.values(), strict=True)
        ]
    )
    assert losses(RESPONSES.read_request(asked), f"Find it {prompt}").of_schemas is None


@pytest.mark.parametrize(
    ("inner", "lost"),
    [
        ("", ["additionalProperties", "$ref"]),
        ('<properties>{"name":{}}</properties>', ["additionalProperties"]),
    ],
)
def test_a_template_in_markup_that_follows_no_reference(inner, lost):
    tool = wire.tool("add", "Add a guest", who={"$ref": "#/$defs/person"})
    person = {"person": {"properties": {"name": {}}, "additionalProperties": False}}
    tool["function"]["parameters"] |= {"additionalProperties": False, "$defs": person}
    prompt = f"<name>add</name>Add a guest<name>who</name>{inner}<$defs>{json.dumps(person)}</$defs>"
    assert losses(CHAT.read_request({"tools": [tool]}), prompt).keywords == {"add": lost}
