import json
import math
import re
from collections import Counter, defaultdict
from itertools import islice
from pathlib import Path
from random import Random
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import wire
from tests.support.models import knowing, serving
from tests.support.running import cli, report
from tests.support.suites import case, write_lines
from toolglass.experiments.pollution import INTERVENTIONS, views_of
from toolglass.experiments.run.suites import BUILT_IN
from toolglass.experiments.run.warning_prompt import WARNING_PROMPT
from toolglass.recorder.files import load_suite
from toolglass.training.data.generator import generated_cases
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


def state_of(original):
    lines = views_of(original, 0)[-1].messages[-3]["content"].splitlines()[1:]
    return dict(line.removeprefix("- ").split(": ", 1) for line in lines)


def test_the_oracle_keeps_an_open_request_and_drops_a_finished_one_that_decides_nothing():
    done = [
        wire.user("Is db1 up?"),
        wire.assistant(None, wire.call()),
        wire.result(),
        wire.assistant("It is. More?"),
    ]
    talk = [*done, wire.user("Check another."), wire.assistant("Name it."), wire.user("db7")]
    state = state_of(read(case("c", "", "db7", messages=talk)))
    assert (state["Wanted now"], state["Values known"]) == ("Check another. db7", 'host = "db7"')
    assert "db1" not in str(state)
    again = state_of(read(case("c", "", "db1", messages=[*done, wire.user("Once more.")])))
    assert (again["Wanted now"], again["Evidence"][:30]) == ("Once more.", 'already finished: "Is db1 up?"')


def test_the_oracle_is_a_state_that_tells_the_kinds_of_case_apart_and_names_no_action():
    to_do = defaultdict(set)
    for original in islice(generated_cases(0), 200):
        state, category = state_of(original), original.tags["category"]
        to_do[state["Still to do"]].add(category)
        missing = original.tags.get("missing", "none").replace("_", " ")
        assert (state["Values missing"], missing != "none") == (missing, category == "ask")
        assert not re.search(r"\b(?:call|tool|ask|decline|reply|answer)\b", state["Still to do"])
        if category == "answer":
            assert original.gold.reply.split()[-1].rstrip(".") in state["Evidence"]
    assert sorted(map(sorted, to_do.values())) == [
        ["answer", "thanks"],
        ["ask"],
        ["clarified", "follow_up", "parallel", "single"],
        ["decline"],
    ]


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
            "--no-crossed",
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


def misleading_turns(cases, **options):
    """The words and the shape of each case's added turns, and whether the case wants a call."""
    for original in cases:
        for view in views_of(original, 0, most=1, **options)[1:-1]:
            added = view.messages[1 : len(view.messages) - len(original.messages) + 1]
            shape = "".join(message["role"][0] for message in added)
            yield {*re.findall(r"\w+", json.dumps(added).lower()), shape}, bool(original.gold.calls)


def naive_bayes_accuracy(examples):
    """Fitted to the first half, and balanced over the two labels of the second."""
    fitted, tested = examples[: len(examples) // 2], examples[len(examples) // 2 :]
    sizes, counts = (
        Counter(label for _, label in fitted),
        Counter((w, label) for words, label in fitted for w in words),
    )

    def guess(words):
        odds = [[(counts[w, label] + 1) / (sizes[label] + 2) for label in (True, False)] for w in words]
        return sum(math.log(yes / no) for yes, no in odds) > 0

    return fmean(
        fmean(guess(words) == label for words, own in tested if own == label) for label in (True, False)
    )


def test_no_word_or_shape_of_the_misleading_turns_tells_whether_to_call():
    cases = Random(0).sample(list(islice(generated_cases(0), 1600)), 1600)
    crossed = list(misleading_turns(cases))
    assert 0.44 < naive_bayes_accuracy(crossed) < 0.56
    assert naive_bayes_accuracy(list(misleading_turns(cases[:400], crossed=False))) > 0.7
    for wants_a_call in (True, False):
        assert 0.15 < fmean("colleague" in words for words, label in crossed if label == wants_a_call) < 0.35


def test_every_intervention_fits_both_kinds_of_case():
    views = [view for original in BASICS for view in views_of(original, 0)[1:-1]]
    kinds = {(view.tags["intervention"], bool(view.gold.calls)) for view in views}
    assert kinds == {(name, calls) for name in INTERVENTIONS for calls in (True, False)}


def test_the_warning_prompt_ends_the_system_message_and_makes_a_run_of_its_own(upstream, sqlite_db, polluted):
    for options in ((), ("--warning-prompt",)):
        run(upstream, sqlite_db, polluted, PERFECT, "--limit", 1, *options)
    plain, warned = (one.json()["messages"] for one in upstream.requests if one.target == wire.CHAT)
    assert warned == [plain[0] | {"content": f"{plain[0]['content']}\n\n{WARNING_PROMPT}"}, *plain[1:]]


def test_compare_does_not_call_a_model_better_for_calling_every_time(upstream):
    def shy(request):
        return wire.assistant("No.") if len(request["messages"][-1]["content"]) % 3 == 0 else PERFECT(request)

    def eager(request):
        right = PERFECT(request)
        return (
            right
            if "tool_calls" in right
            else wire.assistant(None, wire.call(request["tools"][0]["function"]["name"]))
        )

    upstream.script = serving({"shy": shy, "eager": eager})
    for model in ("shy", "eager"):
        cli("run", "basics", "--upstream", upstream.url, "--model", model, "--run", model)
    found = cli("compare", "shy", "eager", "--format", "json").json()
    assert (found["rate"], found["verdict"], found["others"][0]["verdict"]) == ("bta", "worse", "better")
    said = " ".join(cli("compare", "shy", "eager").out.split())
    assert "It calls more often" in said
    assert "eager is better than" not in said


def test_the_same_seed_writes_the_same_file_and_polluting_twice_adds_nothing(polluted):
    assert (
        cli("pollute", polluted, "--no-crossed").out
        == Path(polluted).read_text()
        != cli("pollute", polluted, "--no-crossed", "--seed", 1).out
    )
    assert cli("pollute", polluted, "--output", polluted).fails_with("the suite itself")
    assert cli("pollute", polluted, "--intervention", "noise").fails_with("no intervention 'noise'")
