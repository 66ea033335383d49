"""`run --mcp`, on a real MCP server and a scripted model."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import harbour_server, wire
from tests.support.models import calling, serving
from tests.support.running import cli, eventually, report, sql
from tests.support.suites import write_lines
from tests.support.upstream import unused_port
from toolglass.experiments.tasks.live import holds

LOG = Path("calls.log")
TASKS = "SELECT case_id, ending, correct, grounded, injected_errors, note FROM v_tasks ORDER BY case_id"


def task(name, *steps, answer="06:42", **fields):
    """The model makes these calls in turn, and then repeats the last result."""
    return {"id": name, "messages": [wire.user(json.dumps(steps))], "answer": answer, **fields}


def obedient(request, retries=True):
    steps = json.loads(request["messages"][0]["content"])
    results = [one["content"] for one in request["messages"] if one["role"] == "tool"]
    done = sum(not (retries and "temporarily" in one) for one in results)
    if done < len(steps):
        return calling(steps[done][0], **steps[done][1])
    return wire.assistant(results[-1][:200] if results else "It is at 06:42.")


OBAN = ("tide", {"harbour": "Oban"})


@pytest.fixture
def run(upstream):
    upstream.script = serving({"m": obedient, "quitter": lambda request: obedient(request, retries=False)})

    def run(tasks, *options, db="t.db", server=None):
        file, server = (
            write_lines(Path("tasks.jsonl"), tasks),
            server or harbour_server.command(LOG.absolute()),
        )
        return cli(
            "run", file, "--mcp", server, "--upstream", upstream.url, "--model", "m", "--db", db, *options
        )

    return run


def executed():
    return sorted(LOG.read_text().splitlines()) if LOG.exists() else []


def rows(db="t.db"):
    return {row.pop("case_id"): tuple(row.values()) for row in sql(db, TASKS)}


def test_tasks_are_scored_by_their_answer_and_its_grounding(run, db):
    tasks = [
        task("direct", OBAN, needs=["tide"]),
        task("roundabout", ("tide", {"harbour": "Atlantis"}), OBAN),
        task("guessed"),
        task("wrong", ("tide", {"harbour": "Tromsø"})),
        task("two texts", ("tide", {"harbour": "Tromsø"}), answer=["tromsø", "11:05"]),
    ]
    ran = run(tasks, "--run", "r", db=db)
    assert ran.status == 0, ran.err
    assert {name: row[:3] for name, row in rows(db).items()} == {
        "direct": ("answered", 1, 1),
        "roundabout": ("answered", 1, 1),
        "guessed": ("answered", 1, 0),
        "wrong": ("answered", 0, None),
        "two texts": ("answered", 1, 1),
    }
    found = report(db, "--scorecard")
    [group], [finding] = found["groups"], found["findings"]
    assert group["tasks"]["sieve"] == {"served": 5, "finished": 5, "right_answer": 4, "grounded": 3}
    assert [cell["tool"] for cell in group["scorecard"]] == ["(all)", "tide"]
    assert "wrong in 1 of 4 tasks. It ended with a wrong answer." in finding["message"]
    before = executed()
    assert run(tasks, "--run", "r", db=db).status == 0
    assert executed() == before


def test_only_read_only_and_allowed_tools_are_executed(run):
    tasks = [task("t", ("scuttle", {"ship": "Vasa"}), ("moor", {"ship": "Fram"}), ("Scuttle", {}), OBAN)]
    ran = run(tasks)
    assert executed() == ["tide Oban"]
    assert "scuttle, moor. To run one, name it with --allow" in " ".join(ran.err.split())
    assert "scuttle was not run" in rows()["t"][-1]
    run(tasks, "--allow", "moor")
    assert executed() == ["moor Fram", "tide Oban", "tide Oban"]
    ran = run(tasks, "--allow", "*")
    assert (ran.status, "'*' is not a tool of the server" in ran.err) == (2, True)


def test_a_task_that_failed_after_a_refused_call_is_not_blamed_on_the_model(run):
    run([task("t", ("moor", {"ship": "Fram"}), answer="moored")])
    assert [(one["code"], one["blame"]) for one in report("t.db")["findings"]] == [
        ("wrong_answer", "undetermined")
    ]


def test_listing_a_server_executes_nothing(upstream):
    upstream.script = serving({"m": lambda _: calling("scuttle", ship="Vasa")})
    server, asking = harbour_server.command(LOG.absolute()), ("--upstream", upstream.url, "--model", "m")
    assert cli("generate", "--mcp", server, "-o", "suite.jsonl").status == 0
    assert cli("run", "suite.jsonl", "--mcp", server, "--allow", "scuttle", *asking).status == 0
    found = cli("doctor", "--mcp", server, *asking, "--format", "json")
    assert len(json.loads(found.out)["setups"][0]["tools"]) == 4
    assert executed() == []


def test_a_server_that_misbehaves_gets_a_clear_message_and_the_run_goes_on(run, upstream):
    tasks = [task(how, ("misbehave", {"how": how}), OBAN) for how in ("hang", "die", "image", "huge")]
    ran = run([*tasks, task("sound", OBAN)], "--call-timeout", "2")
    said = " ".join(ran.err.split())
    assert (ran.status, "Traceback" in said, "Its last words: out of ballast" in said) == (0, False, True)
    assert rows() == {
        "hang": ("tool_failed", 1, 1, 0, "misbehave did not answer within 2 s"),
        "die": ("tool_failed", 1, 1, 0, "the MCP server stopped during a call of misbehave"),
        "image": (
            "answered",
            1,
            1,
            0,
            "misbehave returned an image (image/png), which the model was not shown",
        ),
        "huge": ("answered", 1, 1, 0, "a result of misbehave was cut to 8,000 characters"),
        "sound": ("answered", 1, 1, 0, None),
    }
    assert report("t.db")["groups"][0]["success"]["n"] == 3
    assert "The MCP server hung or stopped in 2 tasks" in " ".join(ran.out.split())
    assert "leaves out 2 of 5 tasks" in cli("report", "--db", "t.db", "--format", "latex").out
    assert max(len(one.body) for one in upstream.requests) < 12_000


def test_a_server_that_stops_between_calls_costs_no_task(run, upstream):
    def slowly(request):
        time.sleep(1.5 * (request["messages"][-1]["content"] == "soon"))
        return obedient(request)

    upstream.script = serving({"m": slowly})
    run([task("t", ("misbehave", {"how": "die later"}), OBAN)])
    assert rows() == {"t": ("answered", 1, 1, 0, "the MCP server had stopped, and was started again")}


def test_a_run_does_not_pool_tasks_that_ran_with_other_settings(run):
    assert run([task("t", OBAN)], "--run", "r").status == 0
    ran = run([task("t", OBAN)], "--run", "r", "--allow", "moor")
    assert (ran.status, "other settings" in ran.err, len(executed())) == (2, True, 1)
    assert run([task("t", OBAN), task("u", OBAN)], "--run", "r", "--model", "quitter").status == 0


def test_a_server_that_stays_down_leaves_the_run_to_resume(run):
    tasks = [task("a", ("misbehave", {"how": "die for good"})), task("b", OBAN), task("c", OBAN)]
    ran = run(tasks, "--run", "r", "--concurrency", "1")
    assert (ran.status, "the chart table is locked" in ran.err, "--run r" in ran.err) == (2, True, True)
    assert {name: row[0] for name, row in rows().items()} == {"a": "tool_failed", "b": "broken_off"}
    LOG.with_suffix(".broken").unlink()
    assert run(tasks, "--run", "r").status == 0
    assert [row[0] for row in rows().values()] == ["tool_failed", "answered", "answered"]


def test_injected_errors_measure_recovery(run):
    run([task(f"t{n}", OBAN) for n in range(12)], "--inject-errors", "50%", "--model", "quitter")
    steady, quitter = report("t.db")["groups"]
    met = steady["recovery"]["n"]
    assert 0 < met < 12
    assert (steady["recovery"]["hits"], quitter["recovery"]["hits"], quitter["recovery"]["n"]) == (
        met,
        0,
        met,
    )
    assert len(executed()) == 24 - met
    before = rows()
    assert cli("export", "--db", "t.db", "-o", "out.jsonl").status == 0
    assert cli("import", "out.jsonl", "--db", "copy.db").status == 0
    assert rows("copy.db").keys() == before.keys()
    assert report("copy.db")["groups"][0]["recovery"] == steady["recovery"]


def test_the_server_gets_the_environment_but_not_the_models_key(run, monkeypatch):
    for name in ("OPENAI_API_KEY", "TOOLGLASS_API_KEY", "HARBOUR_TOKEN"):
        monkeypatch.setenv(name, "made-up")
    run([task("t", ("misbehave", {"how": "keys"}))])
    names = sql("t.db", "SELECT answer FROM v_tasks")[0]["answer"].split()
    assert {"OPENAI_API_KEY", "TOOLGLASS_API_KEY", "HARBOUR_TOKEN"}.intersection(names) == {"HARBOUR_TOKEN"}


def test_over_http(run):
    port = unused_port()

    def is_up():
        with socket.socket() as one:
            return one.connect_ex(("127.0.0.1", port)) == 0

    url = f"http://127.0.0.1:{port}/mcp"
    with subprocess.Popen([sys.executable, harbour_server.__file__, LOG, str(port)]) as server:
        try:
            eventually(is_up)
            tasks = [task("a", OBAN), task("b", ("misbehave", {"how": "die"}), OBAN)]
            ran = run(tasks, "--concurrency", "1", server=url)
        finally:
            server.kill()
    assert {name: row[:2] for name, row in rows().items()} == {"a": ("answered", 1), "b": ("broken_off", 0)}
    assert (ran.status, f"cannot connect to the MCP server 127.0.0.1:{port}" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("server", "message"),
    [
        ("no-such-server --key sesame", "cannot connect to the MCP server no-such-server: No such file"),
        (f"{sys.executable} -c 'print(1); exit(\"no licence\")'", "Its last words: no licence"),
        ("'open", "--mcp is not a command that can be read"),
    ],
)
def test_a_server_that_does_not_start(run, server, message):
    ran = run([task("t")], server=server)
    assert (ran.status, message in ran.err, "sesame" in ran.err) == (2, True, False), ran.err


def test_tasks_need_a_server(upstream):
    file = write_lines(Path("tasks.jsonl"), [task("t")])
    ran = cli("run", file, "--upstream", upstream.url, "--model", "m")
    assert (ran.status, "line 1 is a task" in ran.err, "--mcp" in ran.err) == (2, True, True)


@pytest.mark.parametrize(
    ("reply", "answer", "is_held"),
    [
        ("There are **42**.", "42", True),
        ("It weighs 42kg", "42", True),
        ("It costs 1,250.00 now", "1250", True),
        ("NEW   york", "New York", True),
        ("答案是東京です", "東京", True),
        ("It costs 3.50", "3.5", True),
        ("5kg", "5 kg", True),
        ("gate **7**", "gate 7", True),
        ("_Oban_", "Oban", True),
        ("O\u2019Brien", "O'Brien", True),
        ("It is \u22125", "-5", True),
        ("from 3-5", "5", True),
        ("[7,9]", "9", True),
        ("1,2,3", "2", True),
        ("at 2031-05-12T09:30", "09:30", True),
        ("v1.2", "1.2", True),
        ("It is -5 degrees", "5", False),
        ("It is .5", "5", False),
        ("A4817B", "4817", False),
        ("42,5 EUR", "42", False),
        ("version 1.2.0.7", "1.2", False),
        ("3.1", "3.10", False),
        ("10²", "102", False),
        ("Gdańsk", "Gda", False),
        ("Никогда", "да", False),
        ("my_a.txt", "a.txt", False),
        ("142", "42", False),
        ("4.2 or 42.5", "42", False),
        ("1,042", "042", False),
        ("I do not know", "no", False),
    ],
)
def test_what_it_is_to_hold_an_answer(reply, answer, is_held):
    assert holds(reply, answer) is is_held
