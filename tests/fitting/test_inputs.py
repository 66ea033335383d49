"""What `train` refuses, skips and warns of."""

import json
from pathlib import Path

import pytest
from transformers import FalconH1Config, FalconH1ForCausalLM

import toolglass
from tests.support import wire
from tests.support.running import cli
from tests.support.suites import case, write_lines
from tests.support.tiny_model import CALLS_PART, TEMPLATE, TOOLS_PART, TRIPLES, make_model, triple


def command(model, *options, file="triples.jsonl"):
    quick = ["--steps", 1, "--batch-size", 2, "--max-tokens", 4, "--check-cases", 0]
    return cli("train", file, "--model", model, "--output", "out", *quick, *options)


@pytest.mark.parametrize(
    ("template", "method", "words"),
    [
        (TEMPLATE.replace(TOOLS_PART, ""), "opd", "leaves the tools out of the prompt"),
        (TEMPLATE.replace(CALLS_PART, ""), "sft", "leaves calls of the tools out of a reply"),
        (None, "opd", "has no chat template"),
        (
            "{{ raise_exception('Roles must alternate') }}",
            "opd",
            "4 because the chat template of m fails: Roles",
        ),
    ],
    ids=["tools", "calls", "none", "raises"],
)
def test_a_template_that_cannot_serve_is_refused(triples, template, method, words):
    assert command(make_model("m", template=template), "--method", method).fails_with(words)
    assert not Path("out").exists()


def test_a_teacher_with_another_vocabulary_is_refused(model, triples):
    ran = command(model, "--teacher", make_model("other", words=300))
    assert ran.fails_with("--teacher other has another vocabulary", "300 and")


def test_a_model_that_is_not_there_is_named(triples):
    assert command("./nowhere").fails_with("--model ./nowhere is no Transformers model")


def test_weights_that_were_cut_short_are_named(triples):
    weights = make_model("m") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:1000])
    ran = command("m")
    assert (ran.status, "toolglass: --model m is no Transformers model" in ran.err) == (2, True)


def test_code_that_comes_with_a_model_is_never_run(triples, monkeypatch):
    config = make_model("m") / "config.json"
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    config.write_text(json.dumps(json.loads(config.read_text()) | own))
    Path("m/own.py").write_text("open('ran', 'w').close()")
    monkeypatch.setattr("builtins.input", lambda _: "y")
    assert command("m").fails_with("--model m is no Transformers model")
    assert not Path("ran").exists()


def test_a_model_with_mamba_layers_trains(train):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "num_key_value_heads": 2}
    mamba = {"mamba_d_ssm": 32, "mamba_n_heads": 4, "mamba_d_state": 8, "mamba_chunk_size": 16}
    config = FalconH1Config(vocab_size=400, num_hidden_layers=1, **sizes, **mamba)
    FalconH1ForCausalLM(config).save_pretrained(make_model("m"))
    assert len(train(model="m").losses) == 2


def test_what_cannot_be_used_is_skipped_and_counted(train):
    image = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}
    free = {"calls": [{"name": "ping", "any": ["host"]}]}
    odd = [triple(300), triple(301), triple(5, polluted=[image]), triple(6, gold=free)]
    odd += [triple(7, oracle=[wire.user("very " * 300)]), triple(8, polluted=[wire.user("\ud83d")])]
    file = write_lines(Path("odd.jsonl"), TRIPLES + odd)
    too_long = "the prompt and its reply are too long for a context of 256 tokens"
    by_both = {"of an image or other media": 1, "of half a character (a lone surrogate)": 1}
    opd, sft = train("opd", file), train("sft", file, method="sft")
    assert (opd.triples, opd.skipped) == (5, {too_long: 3, **by_both})
    assert (sft.triples, sft.skipped) == (
        5,
        {too_long: 2, "the gold gives no value for an argument": 1, **by_both},
    )


def test_if_every_case_is_too_long_it_says_so(model, triples):
    assert command(model, "--max-length", 20).fails_with("every triple", "4 because", "context of 20 tokens")


def test_nothing_from_basics_is_trained_on(model, train):
    toolglass.pollute("basics", "basics.jsonl", format="triples", per_case=1)
    renamed = [
        json.loads(line) | {"id": "mine", "pair": "mine"}
        for line in Path("basics.jsonl").read_text().splitlines()
    ]
    assert command(model, file="basics.jsonl").fails_with("every triple", "`basics` is kept for testing")
    result = train(file=write_lines(Path("both.jsonl"), TRIPLES + renamed))
    assert (result.triples, result.skipped) == (4, {"`basics` is kept for testing": len(renamed)})


def test_a_bad_line_is_named_and_the_others_are_trained_on(model):
    write_lines(Path("triples.jsonl"), [*TRIPLES, triple(5, oracle=[]), triple(6, tools=[])])
    ran = command(model)
    assert "line 5: oracle must be a list" in ran.err
    assert "line 6: the gold of t6 calls ping, which the case does not offer" in ran.err
    assert (ran.status, Path("out/model.safetensors").exists()) == (2, True)


def test_a_suite_is_told_how_to_become_triples(model):
    write_lines(Path("suite.jsonl"), [case("c", "Is db1 up?", "db1")])
    assert command(model, file="suite.jsonl").fails_with("is a suite", "--format triples")


def test_another_run_or_other_files_are_never_written_over(model, triples):
    assert command(model, "--output", model).fails_with("holds something else")
    assert command(model).status == 0
    assert command(model, "--seed", 1).fails_with("out holds a run with --seed 0;")
    measuring = command(model, "--validation", triples, "--check-cases", 2)
    assert measuring.fails_with("other cases to measure on (--validation and --check-cases)")
    write_lines(triples, TRIPLES[1:])
    assert command(model).fails_with("out holds a run with other triples")


def test_a_damaged_checkpoint_is_named(train):
    train()
    record = Path("out/training.json")
    record.write_text(record.read_text().replace('"finished": true', '"finished": false'))
    Path("out/checkpoint.pt").write_bytes(b"oops")
    with pytest.raises(toolglass.ToolglassError, match=r"checkpoint\.pt; delete it to start again"):
        train()


MANY = [triple(number % 8, calls=number % 2 == 0) | {"id": f"m{number}"} for number in range(24)]


@pytest.fixture(scope="module")
def experts(model, tmp_path_factory):
    """One that has learned the polluted view, and a teacher that has learned the oracle view."""
    folder = tmp_path_factory.mktemp("experts")
    file = write_lines(folder / "triples.jsonl", MANY[:8])
    options = {
        "method": "sft",
        "lora_rank": 0,
        "steps": 60,
        "batch_size": 4,
        "learning_rate": 0.01,
        "check_cases": 0,
    }
    for name in ("student", "teacher"):
        toolglass.train(file, model=model, output=folder / name, on_oracle=name == "teacher", **options)
    return folder / "student", folder / "teacher"


def test_the_default_command_stops_at_a_teacher_that_is_not_clearly_better(model, experts):
    write_lines(Path("many.jsonl"), MANY)
    ran = cli("train", "many.jsonl", "--model", model, "--output", "out")
    said = " ".join(ran.err.split())
    assert (ran.status, [one.name for one in Path("out").iterdir()]) == (1, ["training.json"])
    assert all(
        words in said for words in ("Holding out 6 of the 24", "not clearly better", "--teacher", "--force")
    )
    measured = ("--validation", "many.jsonl", "--max-tokens", 40, "--steps", 1, "--learning-rate", 1e-9)
    ran = cli("train", "many.jsonl", "--model", model, "--output", "out", "--teacher", experts[1], *measured)
    assert (ran.status, "teacher model has a BTA of" in ran.err) == (0, True), ran.err
    assert "do not show that training helped" in ran.err


def test_force_goes_past_the_teacher(train, triples):
    with pytest.raises(toolglass.NotBetterError, match="not clearly better") as stopped:
        train(validation=triples, check_cases=4)
    assert (stopped.value.result.losses, stopped.value.result.teacher.cases) == ([], 4)
    forced = train(validation=triples, check_cases=4, force=True)
    assert (len(forced.losses), "not clearly better" in " ".join(forced.warnings)) == (2, True)


def test_a_model_that_ends_worse_is_not_handed_over(experts):
    write_lines(Path("many.jsonl"), MANY)
    spoiling = (
        "train",
        "many.jsonl",
        "--model",
        experts[0],
        "--output",
        "out",
        "--method",
        "sft",
        "--learning-rate",
        1,
    )
    ran = cli(*spoiling)
    assert (ran.status, "Training made the model worse" in ran.err) == (1, True), ran.err
    assert not Path("out/model.safetensors").exists()
    ran = cli(*spoiling, "--force")
    assert (ran.status, "the model is worse than before" in ran.err, "Step 1" in ran.err) == (1, True, False)
    assert Path("out/model.safetensors").exists()
    assert cli(*spoiling).status == 1


def test_a_record_with_only_counts_still_opens(train, triples):
    options = {"method": "sft", "validation": triples, "check_cases": 4, "force": True}
    train(**options)
    record = json.loads((path := Path("out/training.json")).read_text())
    del record["recipe"]["on_oracle"]
    record["scores"] = {"student": {"right": 3, "cases": 4}, "trained": {"right": 2, "cases": 4}}
    path.write_text(json.dumps(record))
    assert train(**options).is_worse


def test_it_warns_of_data_that_would_mislead(train, triples):
    file = write_lines(Path("prose.jsonl"), [TRIPLES[1] | {"gold": {"calls": []}}])
    one_sided, wordless, shared, unmeasured = train(file=file, method="sft", validation=triples).warnings
    assert one_sided == "No case wants a call, so the model may learn to never call."
    assert "1 case has no call or `reply`" in wordless
    assert "share 1 case" in shared
    assert "was not measured" in unmeasured
    telling = [one | {"intervention": f"kind{number % 2}"} for number, one in enumerate(TRIPLES)]
    [warning, _] = train("telling", write_lines(Path("telling.jsonl"), telling)).warnings
    assert "--no-crossed" in warning


def test_generated_cases_train_from_end_to_end():
    assert cli("generate", "--cases", 20, "--output", "cases.jsonl").status == 0
    assert cli("pollute", "cases.jsonl", "--format", "triples", "--output", "triples.jsonl").status == 0
    for method in ("opd", "sft"):
        ran = command(make_model("m", context=2048), "--method", method, "--output", method)
        assert (ran.status, "of 20 cases" in ran.err, "skipped" in ran.err) == (0, True, False), ran.err
