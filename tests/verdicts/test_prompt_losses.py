import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import wire
from toolglass.verdicts.prompt_losses import losses
from toolglass_adapters.protocols import CHAT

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
