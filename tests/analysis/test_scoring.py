import pytest

from toolglass.analysis.reports.accuracy import Scored, accuracy_of, success_of
from toolglass.analysis.scoring.turn import Turn, scores
from toolglass_adapters.formats.bfcl import read_bfcl
from toolglass_adapters.formats.suites import read_cases

STRING, INTEGER, FLOAT = ({"type": name} for name in ("string", "integer", "float"))


def bfcl(schema, *allowed):
    """One parameter, and a gold call for each list of right values."""
    function = {"name": "a.f", "parameters": {"type": "dict", "properties": {"x": schema}}}
    answer = {"ground_truth": [{"a.f": {"x": values}} for values in allowed]}
    return read_bfcl(
        {"id": "simple_0", "question": [[{"role": "user"}]], "function": [function]}, answer
    ).gold


def score(made, gold, rule):
    return scores(made, gold)[rule == "bfcl"]


def turn(*calls, outcome="valid_call"):
    return Turn(outcome, True, False, calls)


@pytest.mark.parametrize(
    ("schema", "allowed", "value", "by_default", "by_bfcl"),
    [
        (STRING, ["15"], "-1.5", False, True),
        (STRING, ["New York", "NYC"], "NYC", True, True),
        (STRING, ["a", ""], "", False, True),
        (STRING, ["a", ""], None, False, False),
        (INTEGER, [5], 5.0, True, False),
        (INTEGER, [1], True, False, False),
        (INTEGER, [5], "5", False, False),
        (FLOAT, [5.0], 5, True, True),
        (FLOAT, [0.3], 0.30000001, False, False),
        ({"type": "array", "items": FLOAT}, [[1.0, 3.0]], [1, 3], True, False),
        ({"type": "array", "items": FLOAT}, [[1.0, 3.0], ""], [1, 3], True, True),
        ({"type": "array", "items": STRING}, [["a", "b"]], ["b", "a"], False, False),
        ({"type": "tuple", "items": STRING}, [["a"], ""], [], False, True),
        ({"type": "array", "items": INTEGER}, ["my_list"], "my_list", True, True),
        ({"type": "array", "items": INTEGER}, ["my_list"], "My List", False, False),
        ({"type": "dict"}, [{"a": ["X", "Y"], "b": [1, ""]}], {"a": "Y"}, True, True),
        ({"type": "dict"}, [{"a": ["X"]}], {"a": "x"}, False, True),
        ({"type": "dict"}, [{"a": ["X"]}], {"a": "X", "b": 1}, False, False),
        (
            {"type": "array", "items": {"type": "dict"}},
            [[{"a": [1]}, {"a": [2]}]],
            [{"a": 1}, {"a": 2}],
            True,
            True,
        ),
    ],
)
def test_values_under_both_rules(schema, allowed, value, by_default, by_bfcl):
    made, gold = turn(("a_f", {"x": value})), bfcl(schema, allowed)
    assert [score(made, gold, rule).correct for rule in ("default", "bfcl")] == [by_default, by_bfcl]


def test_parallel_calls_match_in_any_order_and_only_bfcl_is_greedy():
    made, gold = turn(("a_f", {"x": 1}), ("a_f", {"x": 2})), bfcl(INTEGER, [1, 2], [1])
    assert [score(made, gold, rule).correct for rule in ("default", "bfcl")] == [True, False]


def own(*calls):
    tool = {"name": "f", "parameters": {"properties": {"a": {"type": "number"}, "b": {"type": "object"}}}}
    record = {"id": 1, "messages": [{"role": "user"}], "tools": [tool], "gold": {"calls": list(calls)}}
    [(_, case)] = read_cases([(1, record)], None)
    return case.gold


GOLD = own({"name": "f", "arguments": {"a": 1}, "allowed": {"a": [2], "b": [{"c": [1]}]}, "optional": ["b"]})


@pytest.mark.parametrize("rule", ["default", "bfcl"])
@pytest.mark.parametrize(
    ("made", "stage"),
    [
        (Turn("gated", False, False, []), "served"),
        (Turn("truncated", True, True, []), "served"),
        (turn(outcome="prose"), "attempted"),
        (turn(("f", {"a": 1}), ("f", None), outcome="malformed_call"), "parsed"),
        (turn(("g", {"a": 1}), outcome="unknown_tool"), "right_tool"),
        (turn(("f", {"a": 1}), ("f", {"a": 1})), "right_tool"),
        (turn(("f", {})), "right_argument_names"),
        (turn(("f", {"a": 1, "z": 1})), "right_argument_names"),
        (turn(("f", {"a": 3})), "right_values"),
        (turn(("f", {"a": 1, "b": {"c": 1}})), "right_values"),
        (turn(("f", {"a": 2.0, "b": {"c": [1]}}), outcome="text_call"), None),
        (turn(("f", {"a": 1})), None),
    ],
)
def test_the_sieve_names_the_first_stage_that_fails(made, stage, rule):
    assert score(made, GOLD, rule) == (None if stage == "served" else stage is None, stage)


@pytest.mark.parametrize(
    ("made", "by_default", "by_bfcl"),
    [
        (turn(outcome="prose"), True, True),
        (turn(("f", {})), False, False),
        (turn(("f", None), outcome="malformed_call"), False, True),
        (turn(outcome="truncated"), False, False),
        (Turn("gated", False, False, []), None, None),
        (Turn("empty", False, True, []), None, None),
    ],
)
def test_what_is_restraint(made, by_default, by_bfcl):
    assert [score(made, own(), rule).correct for rule in ("default", "bfcl")] == [by_default, by_bfcl]


def cases(expects_call, right, total):
    return [Scored(f"{expects_call}{n}", expects_call, n < right, None, 1) for n in range(total)]


@pytest.mark.parametrize(("tcr", "restraint", "bta"), [(9132, 8273, 87.03), (3422, 9834, 66.28)])
def test_bta_meets_its_vectors(tcr, restraint, bta):
    found = accuracy_of(cases(True, tcr, 10_000) + cases(False, restraint, 10_000), "beta")
    assert 100 * found.bta.mean == pytest.approx(bta, abs=0.00501)
    below = ((found.tcr.mean - found.tcr.low) ** 2 + (found.ocr.high - found.ocr.mean) ** 2) ** 0.5 / 2
    assert found.bta.low == pytest.approx(found.bta.mean - below)


def test_repeats_are_averaged_first_and_unanswered_cases_stand_beside():
    rows = [
        Scored("a", True, True, None, 9),
        Scored("b", True, False, "parsed", 1),
        Scored("c", True, None, "served", 2),
    ]
    found = accuracy_of(rows, "beta")
    assert (found.tcr.mean, found.tcr.pooled, found.tcr.cases, found.tcr.unanswered) == (0.5, 0.9, 2, 1)
    assert (found.tcr.worst, found.ocr, found.bta) == (1 / 3, None, None)
    assert list(found.sieve.values()) == [12, 10, 10, 9, 9, 9, 9]


def test_pass_k():
    found = success_of({"a": [1, 1, 1], "b": [1, 0, 1, 0.5], "c": [0, 0, 0]}, "beta")
    assert found.pass_k == pytest.approx({"1": 1.5 / 3, "2": (1 + 1 / 6) / 3, "3": 1 / 3})
    assert (found.mean, found.hits, found.n, found.tasks) == (0.5, 5, 10, 3)
