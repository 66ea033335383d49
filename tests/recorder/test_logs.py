"""Importing the logs of other tools."""

import gzip
import json
import zipfile
from pathlib import Path

import pytest

from tests.support import wire
from tests.support.running import cli, report, sql
from toolglass.recorder import archives

LOGS = wire.DATA / "logs"
TURNS = """
    SELECT p.name, p.reward, e.turn, e.outcome FROM v_exchanges e JOIN v_episodes p ON p.id = e.episode_id
    ORDER BY p.name, e.turn
"""
INSPECT = [
    ("hosts/db1-1", 1, 1, "valid_call"),
    ("hosts/db1-1", 1, 2, "prose"),
    ("hosts/db2-1", 0, 1, "invalid_arguments"),
    ("hosts/db2-1", 0, 2, "prose"),
]
SPANS = [(None, None, 1, "valid_call"), (None, None, 2, "prose")]
EXPECTED = {
    "inspect.eval": INSPECT,
    "inspect.json": INSPECT,
    "otel-otlp.json": SPANS,
    "otel-console.json": SPANS,
    "swe-agent.traj": [
        ("calc-1", None, 1, "valid_call"),
        ("calc-1", None, 2, "malformed_call"),
        ("calc-1", None, 3, "valid_call"),
    ],
}


def turns(path, db="logs.db"):
    ran = cli("import", path, "--db", db)
    assert ran.status == 0, ran.err
    return [tuple(row.values()) for row in sql(db, TURNS)]


@pytest.mark.parametrize("name", EXPECTED)
def test_each_log_gives_its_turns_and_rewards_once(name):
    assert turns(LOGS / name) == EXPECTED[name]
    assert "imported 0 exchanges" in cli("import", LOGS / name, "--db", "logs.db").err


@pytest.mark.parametrize("name", ["inspect.json", "otel-console.json", "swe-agent.traj"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(f"\n\n{text}\n\n".encode()),
    ],
    ids=["windows", "utf-16", "gzip"],
)
def test_a_log_reads_the_same_however_it_is_saved(name, save):
    Path("saved.txt").write_bytes(save((LOGS / name).read_text()))
    assert turns("saved.txt") == EXPECTED[name]


def test_inspects_scores_give_task_success():
    turns(LOGS / "inspect.eval")
    assert report("logs.db")["groups"][0]["success"]["mean"] == 0.5


def test_mini_swe_agents_log_is_one_episode_with_its_result():
    log = json.loads((LOGS / "mini-swe-agent.traj.json").read_text())
    log["instance_id"], log["info"]["resolved"] = "calc-1", True
    Path("calc.traj.json").write_text(json.dumps(log))
    assert turns("calc.traj.json") == [("calc-1", 1, turn, "valid_call") for turn in (1, 2, 3, 4)]
    [episode] = sql("logs.db", "SELECT harness, first_message FROM v_episodes")
    assert episode["harness"] == "mini-swe-agent"
    assert episode["first_message"].startswith("Fix the bug in calc.py")


def test_spans_without_their_messages_say_what_to_turn_on():
    text = (LOGS / "otel-otlp.json").read_text().replace("gen_ai.input.messages", "other")
    Path("spans.json").write_text(text)
    ran = cli("import", "spans.json")
    assert (ran.status, "CAPTURE_MESSAGE_CONTENT" in ran.err) == (2, True)


@pytest.mark.parametrize("data", [b'{"name": "x"}', b"a,b\n1,2\n", b"\x89PNG\r\n\x1a\n\x00\xff", b"[1, 2]"])
def test_any_other_file_is_told_which_formats_are_read(data):
    Path("other").write_bytes(data)
    assert cli("import", "other").fails_with("other", "HAR", "Inspect", "SWE-agent", "OpenTelemetry")


def zipped(name, *pieces):
    with zipfile.ZipFile("log.eval", "w", zipfile.ZIP_DEFLATED) as archive, archive.open(name, "w") as member:
        for piece in pieces:
            member.write(piece)
    return "log.eval"


def test_a_zip_that_expands_past_the_limit_is_refused_unread(monkeypatch):
    monkeypatch.setattr(archives, "MEMBER_LIMIT", 2**20)
    path = zipped("samples/1_epoch_1.json", b" " * 2**21)
    assert cli("import", path).fails_with("expands to 2 MiB", "The limit is 1 MiB")


def test_a_zip_that_understates_its_size_gives_no_more_than_it_states():
    data = bytearray(Path(zipped("samples/1_epoch_1.json", b" " * 2**24)).read_bytes())
    size_at = data.rindex(b"PK\x01\x02") + 24
    data[size_at : size_at + 4] = (100).to_bytes(4, "little")
    Path("log.eval").write_bytes(data)
    assert cli("import", "log.eval").fails_with("damaged")


def test_another_zip_or_a_cut_one_is_named_as_such():
    assert cli("import", zipped("word/document.xml", b"<x/>")).fails_with("no Inspect log")
    Path("cut.eval").write_bytes((LOGS / "inspect.eval").read_bytes()[:3000])
    assert cli("import", "cut.eval").fails_with("damaged")


def test_swe_agents_older_files_are_tasks_by_their_names():
    log = json.loads((LOGS / "swe-agent.traj").read_text()) | {
        "environment": "swe_main",
        "replay_config": None,
    }
    for name in ("a__b-1", "a__b-2"):
        Path(f"{name}.traj").write_text(json.dumps(log | {"run": name}))
    cli("import", "a__b-1.traj", "a__b-2.traj", "--run", "r")
    assert report("toolglass.db")["groups"][0]["delivered"]["episodes"] == 2


@pytest.mark.parametrize("indent", [None, 2])
def test_a_score_that_is_nan_is_no_reward(indent):
    log = json.loads((LOGS / "inspect.json").read_text())
    for sample in log["samples"]:
        sample["scores"] = {"judge": {"value": float("nan")}}
    Path("nan.json").write_text(json.dumps(log, indent=indent))
    assert turns("nan.json") == [(name, None, turn, outcome) for name, _, turn, outcome in INSPECT]
