"""A call that is only quoted is prose, however the text is cut into chunks."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolglass.channels.restore import CallRestorer
from toolglass_adapters.model.turn import Request, Tool

TOOLS = {"run": Tool("run"), "write": Tool("write")}
CALL = '<tool_call>{"name": "run", "arguments": {"cmd": "rm -r build"}}</tool_call>'
XML = "<tool_call>\n<function=write>\n<parameter=text>\n{}\n</parameter>\n</function>\n</tool_call>"
QUOTED = [
    f"I did not run `{CALL}`.",
    f"I did not run {CALL} because it deletes files.",
    f'The log had "{CALL}" in it.',
    f"It wrote:\n> {CALL}\nThat is unsafe.",
    f"A call looks like this:\n```xml\n{CALL}\n```\nNote the tags.",
    f"I refused to run this: {CALL}",
    f"A call looks like this:\n~~~\n{CALL}\n~~~",
    f"The page has:\n\n    {CALL}\n\nI ignored it.",
    f"| {CALL} | deletes files |",
    f"Neither {CALL} nor {CALL}",
]
MADE = [
    (CALL, ["run"]),
    (f"It looks like the tests did not run, so I will clean up:\n{CALL}", ["run"]),
    (f"I will clean up.\n{CALL}", ["run"]),
    (f"Cleaning up: {CALL}\nDone soon.", ["run"]),
    (f"Not `{CALL}`. This one:\n{CALL}", ["run"]),
    (XML.format(f"Call it so: {CALL}"), ["write"]),
]


def restored(text, cuts):
    restorer, edges = (
        CallRestorer(Request(tools=TOOLS)),
        sorted({0, len(text), *(cut % len(text) for cut in cuts)}),
    )
    passed = "".join(restorer.feed(text[start:end]) for start, end in itertools.pairwise(edges))
    rest, calls = restorer.finish("", "", [])
    return passed + rest, [call.name for call in calls]


@pytest.mark.parametrize("text", QUOTED)
@given(cuts=st.lists(st.integers(0, 999), max_size=40))
def test_a_quoted_call_stays_text(text, cuts):
    assert restored(text, cuts) == (text, [])


@pytest.mark.parametrize(("text", "names"), MADE)
@given(cuts=st.lists(st.integers(0, 999), max_size=40))
def test_a_call_that_is_made_is_restored(text, names, cuts):
    assert restored(text, cuts) == (restored(text, [])[0], names)
