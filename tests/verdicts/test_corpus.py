import pytest

from tests.support import wire
from toolglass.verdicts import classify

LABELLED = [record["id"] for record in wire.RECORDS.values() if record.get("expect")]


@pytest.mark.parametrize("record_id", LABELLED)
def test_each_labelled_exchange_gets_its_verdict(record_id):
    expect, verdict = wire.RECORDS[record_id]["expect"], classify(wire.recorded(record_id))
    assert verdict.outcome == expect["outcome"]
    assert set(expect.get("flags", [])) <= set(verdict.flags)
    assert not (expect.get("no_flags") and verdict.flags)
    assert verdict.dialect == expect.get("dialect", verdict.dialect)
    calls = [
        {"name": checked.call.name, "arguments": checked.call.arguments} for checked in verdict.facts.calls
    ]
    assert calls == expect.get("calls", calls)


def test_no_reply_is_put_down_to_the_wrong_stack():
    named = {record_id: classify(wire.recorded(record_id)).facts.stack_name for record_id in LABELLED}
    wrong = {
        key: name for key, name in named.items() if wire.RECORDS[key]["stack"] not in (name, "other") and name
    }
    assert wrong == {}
    assert set(named.values()) >= {"ollama", "llama.cpp", "vllm", "sglang", "openrouter", "lmstudio"}


@pytest.mark.parametrize(
    ("record_id", "blame", "advice"),
    [
        ("ollama-gate", "stack", ".Tools"),
        ("llamacpp-nojinja-gate", "stack", "--jinja"),
        ("gate-vllm-auto", "stack", "--enable-auto-tool-choice"),
        ("gate-openrouter-404", "stack", "supports tools"),
        ("llamacpp-smollm2-tools-dropped", "stack", "--chat-template-file"),
        ("ollama-unknown-tool-swallowed", "undetermined", "--witness"),
        ("bad-length-masked", "harness", "max_tokens"),
        ("llamacpp-history-broken-args", "harness", "history"),
        ("ollama-parser-error", "undetermined", "PARSER"),
        ("ollama-bad-args", "undetermined", ""),
        ("bad-hermes-json", "model", ""),
        ("ollama-prose-with-tools", None, ""),
        ("ollama-valid-call", None, ""),
    ],
)
def test_blame_and_fix(record_id, blame, advice):
    diagnosis = classify(wire.recorded(record_id)).diagnosis
    assert (diagnosis.blame, bool(diagnosis.reason)) == (blame, blame is not None)
    assert advice in (diagnosis.fix or "")
