import pytest

from tests.support import wire
from tests.support.running import cli, record
from tests.support.suites import case, write_lines

GATE = wire.error("this model does not support tools")
REPLIES = {
    "c": wire.assistant(None, wire.call()),
    "p": wire.assistant("No."),
    "e": wire.assistant(""),
    "g": GATE,
}


def run(name, replies, cases=True, **fields):
    """One letter for each case: a call, prose, an empty reply or a gate."""
    request = {"model": fields.pop("model", "m")}
    return [
        wire.exchange(
            wire.request(wire.user(f"Task {n}"), **request),
            REPLIES[letter],
            400 if letter == "g" else 200,
            run=name,
            case=f"t{n}" if cases else None,
            **fields,
        )
        for n, letter in enumerate(replies)
    ]


def compared(db, *options):
    return cli("compare", *options, "--db", db, "--format", "json").json()


def test_the_answer_follows_the_interval_and_the_margin(db):
    record(db, run("a", "g" * 16 + "c" * 4), run("b", "c" * 20, model="n"))
    found = compared(db, "a", "b")
    assert (found["verdict"], found["paired_by"], found["pairs"], found["warnings"]) == (
        "better",
        "case",
        20,
        [],
    )
    assert (found["a"]["mean"], found["b"]["mean"], found["difference"]["mean"]) == pytest.approx(
        (0.2, 1, 0.8)
    )
    assert found["transitions"] == [
        {"from": "gated", "to": "valid_call", "count": 16},
        {"from": "valid_call", "to": "valid_call", "count": 4},
    ]
    assert compared(db, "model=n", "model=m")["verdict"] == "worse"
    assert compared(db, "a", "b", "--margin", "70%")["verdict"] == "undecided"
    fidelity = compared(db, "a", "b", "--rate", "fidelity")
    assert (fidelity["verdict"], fidelity["pairs"], fidelity["left_out"]) == ("undecided", 4, 16)
    for output in ("table", "md", "csv"):
        assert "better" in cli("compare", "a", "b", "--db", db, "--format", output).out


def test_repeats_of_a_case_are_one_unit_and_show_the_noise(sqlite_db):
    record(sqlite_db, run("a", "ee"), run("a", "ec"), *(run("b", "cc", model="n") for _ in range(20)))
    found = compared(sqlite_db, "a", "b")
    assert (found["verdict"], found["units"], found["difference"]["mean"]) == ("undecided", 2, 0.75)
    assert (found["noise"]["changed"], found["noise"]["turns"]) == (1, 2)


def test_two_changes_at_once_are_warned_of(sqlite_db):
    ollama, newer = {"stack": "ollama", "stack_version": "1"}, {"stack": "ollama", "stack_version": "2"}
    other = run("d", "c", stack="vllm", stack_version="9")
    record(
        sqlite_db, run("a", "c", **ollama), run("b", "c", model="n", **newer), run("c", "p", **ollama), other
    )
    assert "differ in model and version" in compared(sqlite_db, "a", "b")["warnings"][0]
    assert [compared(sqlite_db, "a", "d")[key] for key in ("differs_in", "warnings")] == [["stack"], []]
    assert "same set-up" in compared(sqlite_db, "a", "c")["noise"]["source"]


def test_sides_with_nothing_in_common_are_compared_unpaired(sqlite_db):
    record(sqlite_db, run("a", "e" * 12, cases=False), run("b", "c" * 9, cases=False))
    found = compared(sqlite_db, "a", "b")
    assert (found["verdict"], found["paired_by"], found["units"]) == ("better", None, 21)
    assert "share no case" in found["warnings"][0]


def test_rates_against_gold_and_rewards(db, tmp_path):
    record(db, run("a", "p" * 15 + "c" * 15), run("b", "c" * 15 + "p" * 15))
    cases = [case(f"t{n}", f"Task {n}", *["db1"] * (n < 15)) for n in range(30)]
    cli("label", write_lines(tmp_path / "s.jsonl", cases), "--db", db)
    rewards = [{"run": name, "case": f"t{n}", "reward": int(name == "a")} for name in "ab" for n in range(30)]
    cli("label", write_lines(tmp_path / "r.jsonl", rewards), "--db", db)
    found = {rate: compared(db, "a", "b", "--rate", rate) for rate in ("tcr", "ocr", "bta", "success")}
    assert [(one["verdict"], one["difference"]["mean"]) for one in found.values()] == [
        ("better", 1),
        ("better", -1),
        ("better", 1),
        ("worse", -1),
    ]


def test_a_partial_run_decides_only_at_its_budget_with_every_group_covered(sqlite_db, tmp_path):
    later = run("b", "c" * 18 + "g" * 18 + "c" * 4)
    cases = [
        case(f"t{n}", f"Task {n}", "db1", tags={"category": "rare" if n >= 36 else "usual"})
        for n in range(40)
    ]

    def decided(*more):
        record(sqlite_db, *more)
        cli("label", write_lines(tmp_path / "s.jsonl", cases), "--db", sqlite_db)
        found = compared(sqlite_db, "a", "b", "--budget", "50%")
        return found["verdict"], found["partial"]["uncovered"], found["units"]

    assert decided(run("a", "g" * 40), later[:12]) == ("undecided", ["rare", "usual"], 12)
    assert decided(later[12:30]) == ("undecided", ["rare"], 20)
    assert decided(later[38:]) == ("better", [], 20)
    assert compared(sqlite_db, "a", "b", "--budget", "20")["b"]["mean"] == 1  # the first to finish
    assert "Only one side has 8 cases" in compared(sqlite_db, "a", "b")["warnings"][0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["a", "nightly"], "the runs are a, b"),
        (["a", "model=m"], "share exchanges"),
        (["a", "colour=red"], "'colour'"),
        (["a", "b", "--rate", "speed"], "no rate 'speed'"),
        (["a", "b", "--margin", "5"], "--margin"),
        (["a", "b", "--margin", "nan"], "--margin"),
        (["a", "b", "--budget", "0"], "--budget"),
    ],
)
def test_bad_input_is_one_line(sqlite_db, options, words):
    record(sqlite_db, run("a", "c"), run("b", "c"))
    assert cli("compare", *options, "--db", sqlite_db).fails_with(words)
