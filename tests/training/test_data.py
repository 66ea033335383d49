"""Generated cases, their split, and their triples. None of it needs PyTorch."""

import json
import re
import subprocess
import sys
from collections import Counter
from itertools import islice
from pathlib import Path

import pytest

import toolglass
from tests.support.models import knowing, serving
from tests.support.running import cli, report
from tests.support.suites import case, write_lines
from toolglass.cli.progress import time_left
from toolglass.experiments.run.suites import BUILT_IN
from toolglass.recorder.files import load_suite, load_triples
from toolglass.training.data.generator import generated_cases
from toolglass.training.data.mixing import training_order
from toolglass.training.data.toolkits import toolkits
from toolglass.training.recipe import Recipe
from toolglass.training.scoring import is_right
from toolglass.verdicts.calls import check_call
from toolglass_adapters.model.turn import native_call

CASES = list(islice(generated_cases(0), 1000))


def load(path):
    return load_suite(Path(path), None, pytest.fail)


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def tools_of(cases):
    return {name for one in cases for name in one.gold.offered}


def test_generated_cases_are_balanced_varied_and_apart_from_basics():
    assert sum(bool(one.gold.calls) for one in CASES) == 500
    assert len({json.dumps(one.messages[1:]) for one in CASES}) == len({one.id for one in CASES}) == 1000
    assert len({one.tags["category"] for one in CASES}) == 8
    assert len(tools_of(CASES)) == sum(map(len, toolkits().values())) == 72
    assert tools_of(CASES).isdisjoint(tools_of(load(BUILT_IN["basics"])))


def test_each_gold_call_is_valid_and_its_values_were_said():
    for one in CASES:
        said = " ".join(message["content"] for message in one.messages if message["role"] == "user")
        assert bool(one.gold.calls) != bool(one.gold.reply)
        for call in one.gold.calls:
            arguments = {key: values[0] for key, values in call.allowed.items()}
            assert not check_call(native_call(call.name, arguments), one.gold.offered).fault
            assert all(str(value).lower() in said.lower() for value in arguments.values()), said


def test_each_wording_can_leave_out_each_argument():
    for tool in (tool for tools in toolkits().values() for tool in tools):
        for wording in tool.asks:
            assert sorted(re.findall(r"\[[^\]]*\{(\w+)\}[^\]]*\]", wording)) == sorted(tool.takes), wording
            assert wording.count("{") == len(tool.takes)


def test_the_seed_fixes_the_file():
    first, again, other = (cli("generate", "--cases", 30, "--seed", seed).raw for seed in (1, 1, 2))
    assert first == again != other
    assert first.count(b"\n") == 30


@pytest.mark.parametrize("seed", range(3))
def test_a_split_holds_out_whole_cases_and_whole_tools(seed):
    toolglass.generate("cases.jsonl", cases=600, seed=seed)
    toolglass.pollute("cases.jsonl", "views.jsonl", per_case=1)
    result = toolglass.split("views.jsonl", "data", seed=seed)
    parts = {name: load(part.path) for name, part in result.parts.items()}
    originals = {name: {one.tags["pair"] for one in cases} for name, cases in parts.items()}
    assert sum(map(len, originals.values())) == len(set().union(*originals.values())) == 600
    assert sum(map(len, parts.values())) == 1800
    for name, share in (("test", 0.2), ("validation", 0.1)):
        assert len(originals[name]) == pytest.approx(600 * share, abs=3)
        assert result.parts[name].wanting_calls == pytest.approx(900 * share, abs=6)
        new = tools_of(one for one in parts[name] if one.tags["held_out"] == "tools")
        assert sorted(new) == result.parts[name].held_out_tools != []
        for other in parts.keys() - {name}:
            assert not any(f'"{tool}"' in result.parts[other].path.read_text() for tool in new)


def test_a_suite_whose_tools_are_all_mixed_is_split_by_case_and_copies_stay_together():
    cases = [case(f"c{n}", f"Is db{n % 20} up?", f"db{n % 20}") for n in range(40)]
    for copy in cases[20:]:
        copy["messages"] = [{"role": "system", "content": "It is Monday."}, *copy["messages"]]
    ran = cli("split", write_lines(Path("s.jsonl"), cases), "--output", "data", "--validation", 0)
    assert "data/test.jsonl: 8 cases, of which 8 want a call, with 0 tools held out" in ran.err
    train, test = (
        {one.messages[-1]["content"] for one in load(f"data/{name}.jsonl")} for name in ("train", "test")
    )
    assert (len(train), len(test), train & test) == (16, 4, set())
    assert not Path("data/validation.jsonl").exists()
    assert cli("split", "s.jsonl", "-o", "data", "--test", 0).fails_with("test.jsonl would overlap")


def test_a_split_that_cannot_be_made_says_why():
    few = write_lines(Path("data/train.jsonl"), [case(f"c{n}", f"Is db{n} up?", "db") for n in range(10)])
    assert cli("split", few, "-o", "x", "--test", "1%").fails_with("too few cases", "test")
    assert cli("split", few, "-o", "x", "--test", "90%").fails_with("leave nothing to train on")
    assert cli("split", few, "-o", "data").fails_with("written over")
    assert cli("split", few, "-o", few).fails_with("cannot make the folder")


def test_triples_need_no_run_and_equal_those_of_a_run(upstream):
    toolglass.generate("cases.jsonl", cases=4)
    assert cli("pollute", "cases.jsonl", "--output", "polluted.jsonl").status == 0
    assert (
        "from 4 originals" in cli("pollute", "cases.jsonl", "--format", "triples", "-o", "direct.jsonl").err
    )
    upstream.script = serving({"m": knowing(load("cases.jsonl"))})
    assert cli("run", "polluted.jsonl", "--upstream", upstream.url, "--model", "m").status == 0
    assert report("toolglass.db")["groups"][0]["bta"]["mean"] == 1
    assert cli("export", "--format", "triples", "--output", "recorded.jsonl").status == 0
    direct, recorded = ({one["id"]: one for one in lines(f"{name}.jsonl")} for name in ("direct", "recorded"))
    for one in direct.values():  # a run does not store the reply
        assert bool(one["gold"].pop("reply", "")) != bool(one["gold"].get("calls"))
    assert direct == recorded


def test_per_case_takes_a_sample_of_the_interventions():
    toolglass.generate("cases.jsonl", cases=200)
    result = toolglass.pollute("cases.jsonl", "triples.jsonl", format="triples", per_case=2)
    assert set(Counter(one["pair"] for one in lines("triples.jsonl")).values()) == {2}
    assert all(result.polluted.values())


def test_training_takes_each_case_once_a_pass_and_keeps_the_balance():
    toolglass.generate("cases.jsonl", cases=40)
    toolglass.pollute("cases.jsonl", "triples.jsonl", format="triples", crossed=False)
    triples = load_triples(Path("triples.jsonl"), pytest.fail)
    assert sum(bool(one.gold.calls) for one in triples) > 0.65 * len(triples)
    drawn = [triples[place] for place in islice(training_order(triples, 0), 120)]
    assert {sum(bool(one.gold.calls) for one in drawn[n : n + 4]) for n in range(0, 120, 4)} == {2}
    assert {len({one.pair for one in drawn[n : n + 40]}) for n in (0, 40, 80)} == {40}
    assert len({one.id for one in drawn}) == 120


def test_a_raw_reply_is_scored_as_recorded_traffic_is():
    calling, holding_back = CASES[0].gold, CASES[1].gold
    [call] = calling.calls
    right = json.dumps({"name": call.name, "arguments": {key: one[0] for key, one in call.allowed.items()}})
    assert is_right(f"<tool_call>\n{right}\n</tool_call>", calling, is_cut=False)
    assert is_right(f"[TOOL_CALLS][{right}]", calling, is_cut=False)
    assert not is_right("Done.", calling, is_cut=False)
    assert is_right("Which one?", holding_back, is_cut=False)
    assert not is_right(f"<tool_call>\n{right}\n</tool_call>", holding_back, is_cut=False)
    assert not is_right("", holding_back, is_cut=False)


@pytest.mark.parametrize("steps", [1, 2, 10, 45])
def test_the_learning_rate_reaches_its_peak_and_no_step_is_wasted(steps):
    recipe = Recipe("", "m", "opd", None, steps, 1, 0.5, 1, 1, thinking=False, seed=0, checked="")
    rates = [recipe.learning_rate_at(step) for step in range(steps)]
    assert (max(rates), min(rates) > 0) == (0.5, True)


def test_progress_estimates_the_time_left():
    assert [time_left(600, done, 40) for done in (0, 1, 10, 39, 40)] == [
        *("", ", about 6 h 30 min left", ", about 30 min left", "", "")
    ]


def test_without_the_extra_train_says_what_to_install():
    code = "import sys; sys.modules['transformers'] = None; from toolglass.cli.main import main; main()"
    command = [sys.executable, "-c", code, "train", "t.jsonl", "--model", "m", "--output", "out"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
    assert "pip install '.[train]'" in ran.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "dpo"}, "not one of opd, sft"),
        ({"method": "sft", "teacher": "big"}, "`teacher` is not for the method `sft`"),
        ({"learning_rate": float("nan")}, "`learning_rate` must be above 0"),
        ({"on_oracle": True}, "`on_oracle` tunes a teacher on the gold"),
        ({"steps": 0}, "`steps` must be from 1"),
    ],
)
def test_bad_settings_are_refused_before_anything_loads(options, words):
    with pytest.raises(toolglass.ToolglassError, match=words):
        toolglass.train("t.jsonl", model="m", output="out", **options)
