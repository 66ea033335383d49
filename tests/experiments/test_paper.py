"""The paper's experiment, and the tables and figures that a researcher takes away."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support import stores, wire
from tests.support.models import serving, solver
from tests.support.running import cli, record, report, sql
from tests.support.stack import Stack


def gated_or_mute(request):
    return wire.error("m does not support tools") if request.get("tools") else wire.assistant("No idea.")


def able(request):
    return solver(request) if request.get("tools") else wire.assistant("No idea.")


def cells(table):
    return {tuple(row[:-3]): row[-3:] for row in table["rows"]}


def test_one_command_gives_the_papers_table(upstream, db):
    upstream.script = serving({"able": able, "gated": gated_or_mute})
    options = ("--upstream", upstream.url, "--model", "able", "--model", "gated", "--db", db, "--run", "p")
    found = cli("run", "paper", *options, "--format", "json").json()
    assert (found["rule"], found["ci"], found["table"]["columns"]) == (
        "paper",
        "bootstrap",
        ["native", "hint", "text"],
    )
    assert {(one["suite"], one["episodes"]) for one in found["groups"]} == {("aggregate", 8), ("chain", 4)}
    table = cells(found["table"])
    assert table["aggregate", "able", "(none)", "fidelity, pooled (hits/turns)"] == [
        "100% (16/16)",
        "100% (16/16)",
        "0% (0/8)",
    ]
    assert table["chain", "gated", "(none)", "fidelity, mean by seed [95% interval]"] == [
        "undefined†",
        "undefined†",
        "0% [0-0]",
    ]
    by_seed = report(db, "--by", "seed,suite")["groups"]
    assert [one["seed"] for one in by_seed if one["suite"] == "aggregate"] == list("01234567")
    assert {one["episodes"] for one in by_seed} == {6}
    sent = len(upstream.requests)
    assert cli("run", "paper", *options).status == 0
    assert [one.target for one in upstream.requests[sent:] if one.target == wire.CHAT] == []


def test_the_tasks_of_one_seed_are_one_unit(upstream):
    upstream.script = serving({"m": solver})
    options = ("--upstream", upstream.url, "--model", "m", "--channel", "native", "--format", "json")
    groups = cli("run", "paper", *options, "--tasks", "2", "--repeats", "2", "--seed", "5").json()["groups"]
    assert [(one["episodes"], one["fidelity"]["episodes"]) for one in groups] == [(32, 16), (16, 8)]
    assert [one["seed"] for one in report("toolglass.db", "--by", "seed")["groups"]] == [
        str(n) for n in range(5, 21)
    ]


HOSTILE = r"$m_1$ & 50% \input{/etc/passwd} [x]"


@pytest.fixture
def scored():
    runs = {"a": ("small", lambda n: n % 2), "b": ("small", lambda n: False), "c": (HOSTILE, lambda n: n < 5)}
    stores.scored("toolglass.db", runs)


@pytest.mark.usefixtures("scored")
def test_a_pivot_as_latex_labels_each_figure_and_keeps_names_as_text():
    assert cli("report", "--pivot", "model,run", "--rate", "tcr", "-o", "table.tex").status == 0
    rows = [line.strip() for line in Path("table.tex").read_text().splitlines() if line.endswith(r"\\")]
    assert rows[1:] == [
        r"model & figure & a & b & c \\",
        r"\$m\_1\$ \& 50\% \textbackslash{}input\{/etc/passwd\} {[}x{]} & TCR {[}95\% interval{]} &  &  & "
        r"75\% {[}51--91{]} \\",
        r"small & TCR {[}95\% interval{]} & 50\% {[}27--73{]} & 100\% {[}83--100{]} &  \\",
    ]


def test_compare_pivots(db):
    stores.scored(db, {"a": ("m", lambda n: n % 2), "b": ("m", lambda n: False)})
    record(db, [wire.exchange(wire.request(model="other"), run="a")])
    found = cli("compare", "a", "b", "--db", db, "--pivot", "model,channel", "--format", "json").json()
    [cell] = found["cells"]
    assert (cell["key"], cell["verdict"], cell["difference"]["mean"]) == (
        {"model": "m", "channel": "native"},
        "better",
        0.5,
    )
    assert (
        r"B - A in points {[}95\% interval{]} & +50"
        in cli("compare", "a", "b", "--db", db, "--format", "latex").out
    )
    ran = cli("compare", "a", "b", "--db", db, "--pivot", "run")
    assert (ran.status, "no value that both sides share" in ran.err) == (2, True)


@pytest.mark.usefixtures("scored")
def test_figures():
    for name, start in (("f.png", b"\x89PNG"), ("f.pdf", b"%PDF"), ("f.svg", b"<?xml")):
        assert cli("report", "--by", "model,run", "--figure", name).status == 0
        assert Path(name).read_bytes().startswith(start)
    texts = {one.text for one in ElementTree.parse("f.svg").iter()}
    assert {HOSTILE, "small", "TCR (%)", "valid_call"} <= texts
    assert cli("compare", "a", "b", "--figure", "c.svg").status == 0
    assert "TCR: B - A in points" in Path("c.svg").read_text()


def test_a_figure_that_cannot_be_drawn_stops_a_run_before_it_starts(upstream, monkeypatch):
    def run(name):
        return cli("run", "paper", "--upstream", upstream.url, "--model", "m", "--figure", name).err

    assert "must end in .svg, .pdf or .png" in run("f.jpg")
    monkeypatch.delitem(sys.modules, "toolglass.api.drawing", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "toolglass[plots]" in run("f.png")
    assert upstream.requests == []


def test_a_run_keeps_what_stood_behind_its_model(upstream, db):
    stack = Stack("ollama", context=5000)
    shown = {"template": "{{ .Prompt }}", "details": {"quantization_level": "Q4_K_M"}}
    parameters = {"stop": '"<end>"', "temperature": 0.6, "top_k": 20}
    shown["parameters"] = "\n".join(f"{name:<30} {value}" for name, value in parameters.items())
    upstream.script = lambda peer, seen: (
        peer.reply(shown) if seen.target == "/api/show" else stack(peer, seen)
    )
    for run, stack.digest in (("a", "a1"), ("a", "a1"), ("b", "b2")):
        cli(
            "run",
            "basics",
            "--limit",
            "2",
            "--upstream",
            upstream.url,
            "--model",
            "m",
            "--db",
            db,
            "--run",
            run,
        )
    first, second = sql(db, "SELECT * FROM v_runs ORDER BY run")
    assert (first["model_digest"], second["model_digest"], first["quantisation"]) == ("a1", "b2", "Q4_K_M")
    assert json.loads(first["sampling_defaults"]) == {"temperature": 1, "top_p": 1, "top_k": 20}
    assert len(first["template_hash"]) == 16
    warnings = cli("compare", "a", "b", "--db", db, "--format", "json").json()["warnings"]
    assert "The model m had other weights or another Modelfile in the two runs." in warnings
