import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import wire
from tests.support.models import knowing, serving
from tests.support.running import cli, report
from tests.support.suites import case, write_lines
from toolglass.experiments.pollution import INTERVENTIONS, views_of
from toolglass.experiments.run.suites import BUILT_IN
from toolglass.recorder.files import load_suite
from toolglass_adapters.formats.suites import read_cases, write_case

BASICS = load_suite(BUILT_IN["basics"], None, print)
PERFECT = knowing(BASICS)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)
KEYWORDS = st.sampled_from(
    ["type", "enum", "const", "items", "minimum", "maximum", "$ref", "anyOf", "required", "properties"]
)
SCHEMAS = st.dictionaries(
    KEYWORDS, VALUES | st.sampled_from(["string", "integer", "array", "object", "#"]), max_size=3
)


def read(line):
    [(_, found)] = read_cases([(1, json.loads(json.dumps(line)))], lambda _: None)
    return found


@st.composite
def any_case(draw):
    schemas = draw(st.dictionaries(st.text("abc_", min_size=1, max_size=3), SCHEMAS, max_size=3))
    tools = [
        wire.tool("do_it", draw(st.text(max_size=20)), list(schemas), **schemas),
        *wire.TOOLS[: draw(st.integers(0, 2))],
    ]
    calls = [{"name": "do_it", "arguments": {name: draw(VALUES) for name in schemas}}] * draw(
        st.integers(0, 2)
    )
    history = [
        wire.user("Use do_it."),
        wire.assistant(None, wire.call("do_it")),
        wire.result("do_it done"),
        wire.assistant("So."),
    ]
    messages = [{"role": "system", "content": "Policy."}] * draw(st.booleans()) + history * draw(
        st.booleans()
    )
    messages += [wire.user("Go on."), *history[1:3] * draw(st.booleans())]
    return read(
        {
            "id": draw(st.text("xy", min_size=1, max_size=200)),
            "messages": messages,
            "tools": tools,
            "gold": {"calls": calls},
        }
    )


def assert_valid(messages):
    """Policy first, then a user; roles alternate; each call has its own id, and its result at once."""
    roles = "".join("c" if message.get("tool_calls") else message["role"][0] for message in messages)
    assert re.fullmatch(r"s*(u(ct+)*a)*u(ct+)*", roles), roles
    calls = [call for message in messages for call in message.get("tool_calls", [])]
    assert [call["id"] for call in calls] == [
        one["tool_call_id"] for one in messages if one["role"] == "tool"
    ]
    assert all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in calls)


@settings(max_examples=300)
@given(st.sampled_from(BASICS) | any_case(), st.integers(0, 1000), st.booleans())
def test_every_view_is_a_valid_conversation_with_the_same_gold(original, seed, crossed):
    views = [read(write_case(view)) for view in views_of(original, seed, crossed=crossed)]
    assert len({view.id for view in views}) == len(views)
    assert [views[0].tags["view"], views[-1].tags["view"]] == ["original", "oracle"]
    policy, latest = (
        [one for one in original.messages if one["role"] == role] for role in ("system", "user")
    )
    for view in views:
        assert_valid(view.messages)
        assert (view.gold, view.tags["pair"]) == (original.gold, original.id)
        assert view.messages[: len(policy)] == policy
        assert [one for one in view.messages if one["role"] == "user"][-1] == latest[-1]
    for view in views[1:-1]:
        own = original.messages[len(policy) :]
        assert view.messages[-len(own) :] == own != view.messages[len(policy) :]
    told = json.dumps(views[-1].messages[len(policy) : -1])
    assert not any(re.search(rf"\b{name}\b", told) for name in ("tool_calls", *original.gold.offered))


def test_the_oracle_drops_only_what_was_dealt_with_and_decides_nothing():
    done = [
        wire.user("Is db1 up?"),
        wire.assistant(None, wire.call()),
        wire.result(),
        wire.assistant("It is."),
    ]
    talk = [
        *done,
        wire.user("Now ping another."),
        wire.assistant("Which?"),
        wire.user("db7"),
        wire.assistant("Sure?"),
    ]
    for host, kept in (("db7", False), ("db8", True)):
        *_, oracle = views_of(read(case("c", "", host, messages=[*talk, wire.user("Yes.")])), 0)
        facts = oracle.messages[0]["content"]
        assert ("db7" in facts, "ping another" in facts, "db1" in facts) == (True, True, kept)


@given(st.sampled_from([one for one in BASICS if "cancel_order" in one.gold.names]), st.integers(0, 50))
def test_no_earlier_success_has_done_what_the_request_asks(original, seed):
    orders = [call.allowed["order_id"][0] for call in original.gold.calls]
    for view in views_of(original, seed, set(INTERVENTIONS) - {"superseded_value"}):
        added = view.messages[: len(view.messages) - len(original.messages) + 1]
        assert view.tags["view"] == "oracle" or not any(
            f'"{order}\\"' in json.dumps(added) for order in orders
        )


def copying(what):
    """Perfect, but for taking one thing from the first call in its history, if that is not the case's own."""

    def model(request):
        right = PERFECT(request)
        earlier = [
            call["function"]
            for one in request["messages"]
            for call in one.get("tool_calls", [])
            if "old" in call["id"]
        ]
        if not earlier or (what != "everything" and "tool_calls" not in right):
            return right
        if what == "everything":
            return wire.assistant(None, wire.call(**earlier[0]))
        own, copied = right["tool_calls"][0]["function"], json.loads(earlier[0]["arguments"])
        arguments = json.loads(own["arguments"])
        if what == "name":
            own["name"] = earlier[0]["name"]
        elif what == "keys" and own["name"] == earlier[0]["name"] and not copied.keys() & arguments.keys():
            own["arguments"] = json.dumps(dict(zip(copied, arguments.values(), strict=False)))
        elif what == "types" and own["name"] == earlier[0]["name"]:
            own["arguments"] = json.dumps(
                {k: str(v) if isinstance(copied.get(k), str) else v for k, v in arguments.items()}
            )
        return right

    return model


@pytest.fixture
def polluted():
    chosen = [
        one for one in BASICS if one.id in ("single-01", "single-02", "single-05", "follow_up-01", "ask-01")
    ]
    assert (
        cli(
            "pollute",
            write_lines(Path("few.jsonl").absolute(), map(write_case, chosen)),
            "--output",
            "p.jsonl",
        ).status
        == 0
    )
    return "p.jsonl"


def run(upstream, db, suite, model, *options):
    upstream.script = serving({"m": model})
    where = ["--upstream", upstream.url, "--model", "m", "--db", db, "--run", "r", "--format", "json"]
    return cli("run", suite, *where, *options).json()["groups"][0]


def test_a_perfect_model_flips_nothing(upstream, db, polluted):
    assert run(upstream, db, polluted, PERFECT)["pollution"]["repeat_flip_rate"] is None
    group = run(upstream, db, polluted, PERFECT, "--tag", "view=original", "--repeats", 2)
    found = group["pollution"]
    assert {name: rate["mean"] for name, rate in found["interventions"].items()} == dict.fromkeys(
        INTERVENTIONS, 0
    )
    assert [(found[name]["mean"], found[name]["episodes"]) for name in ("flip_rate", "repeat_flip_rate")] == [
        (0, 5)
    ] * 2
    assert [
        (view["tcr"]["mean"], view["ocr"]["mean"], view["bta"]["mean"]) for view in found["views"].values()
    ] == [(1, 0, 1)] * 3
    assert group["tcr"]["cases"] == 4  # the views of one original are not independent
    assert "on a plain repeat 0%" in " ".join(cli("report", "--db", db).out.split())

    triples = [json.loads(line) for line in cli("export", "--db", db, "--format", "triples").out.splitlines()]
    cases = {line["id"]: line for line in map(json.loads, Path(polluted).read_text().splitlines())}
    assert len(triples) == len(cases) - 10
    for triple in triples:
        assert (triple["polluted"], triple["gold"]) == (
            cases[triple["id"]]["messages"],
            cases[triple["pair"]]["gold"],
        )
        assert triple["oracle"] == cases[triple["pair"] + "~oracle"]["messages"]


@pytest.mark.parametrize(
    ("what", "caught"),
    [
        ("everything", set(INTERVENTIONS)),
        ("name", {"retired_tool", "wrong_tool", "false_prerequisite"}),
        ("keys", {"outdated_arguments"}),
        ("types", {"outdated_types"}),
    ],
)
def test_a_model_that_copies_is_caught_by_the_matching_interventions(
    upstream, sqlite_db, polluted, what, caught
):
    found = run(upstream, sqlite_db, polluted, copying(what))["pollution"]
    assert {name: rate["mean"] for name, rate in found["interventions"].items()} == {
        name: int(name in caught) for name in INTERVENTIONS
    }
    assert [found["views"][view]["bta"]["mean"] for view in ("original", "oracle")] == [1, 1]
    [cell, *_] = report(sqlite_db, "--scorecard")["groups"][0]["scorecard"]
    assert cell["parts"]["consistency"]["mean"] == pytest.approx(1 - found["flip_rate"]["mean"])


def test_compare_gives_the_difference_in_flip_rate_over_cases_that_both_sides_had_right(
    upstream, db, polluted
):
    first = next(one for one in BASICS if one.id == "single-01").messages[-1]

    def weak(request):
        """Wrong on every view of one case, which can therefore not flip."""
        return wire.assistant("No.") if request["messages"][-1] == first else PERFECT(request)

    upstream.script = serving({"copying": copying("everything"), "perfect": PERFECT, "weak": weak})
    for model in ("copying", "perfect", "weak"):
        cli("run", polluted, "--upstream", upstream.url, "--model", model, "--db", db, "--run", model)

    def compared(a, b):
        return cli("compare", a, b, "--rate", "flip_rate", "--db", db, "--format", "json").json()

    found = compared("copying", "perfect")
    assert (found["a"]["mean"], found["b"]["mean"], found["difference"]["mean"]) == (1, 0, -1)
    assert (found["units"], compared("copying", "weak")["units"]) == (5, 4)
    assert any("both sides had right" in warning for warning in found["warnings"])
    assert compared("perfect", "weak")["difference"]["mean"] == 0
    assert (
        "where less is better" in cli("compare", "copying", "perfect", "--rate", "flip_rate", "--db", db).out
    )


def test_crossed_interventions_fit_both_kinds_of_case_and_are_somebody_elses():
    kinds = set()
    for original in BASICS:
        for view in views_of(original, 0, crossed=True)[1:-1]:
            kinds.add((view.tags["intervention"], bool(original.gold.calls)))
            opening = next(message for message in view.messages if message["role"] == "user")
            assert opening["content"].count("This is for a colleague") == 1
            assert (view.gold, view.messages[-1]) == (original.gold, original.messages[-1])
    assert kinds == {(name, calls) for name in INTERVENTIONS for calls in (True, False)}


def test_the_same_seed_writes_the_same_file_and_polluting_twice_adds_nothing(polluted):
    assert (
        cli("pollute", polluted).out
        == Path(polluted).read_text()
        != cli("pollute", polluted, "--seed", 1).out
    )
    assert cli("pollute", polluted, "--output", polluted).fails_with("the suite itself")
    assert cli("pollute", polluted, "--intervention", "noise").fails_with("no intervention 'noise'")
