"""The raw output is a body: redaction, retention, export and import cover it."""

from datetime import timedelta
from pathlib import Path

import pytest

import toolglass
from tests.support import wire
from tests.support.running import cli
from tests.support.stack import Stack, tagged
from tests.support.suites import case, write_lines
from tests.support.witnessed import CALL, ask, ollama, with_tokens

KEY = "sk-" + "a1b2c3d4" * 4
SAID = tagged("ping", host="db1") + tagged("ping", host=KEY)
COLUMNS = "SELECT said, said_from, basis, blame, reason FROM v_exchanges"


@pytest.fixture(autouse=True)
def _losing_the_second_call(upstream):
    upstream.script = ollama(lambda peer, _seen: peer.reply(with_tokens(CALL, SAID)))


def recorded(serve, **settings):
    proxy = serve(db="t.db", **settings)
    ask(proxy)
    proxy.stop()
    return proxy


def on_disk():
    return b"".join(path.read_bytes() for path in Path().rglob("t.db*") if path.is_file())


def test_it_survives_export_import_and_judging_again(serve):
    store = recorded(serve)
    [before] = store.sql(COLUMNS)
    assert (before["said"], before["blame"]) == (SAID, "stack")
    store.export("out.jsonl")
    toolglass.import_files("out.jsonl", db="copy.db")
    store.reclassify()
    assert list(store.sql(COLUMNS)) == list(toolglass.open("copy.db").sql(COLUMNS)) == [before]
    assert KEY.encode() in on_disk()


@pytest.mark.parametrize(
    ("privacy", "said"),
    [({"redact": True}, SAID.replace(KEY, "[redacted]")), ({"metadata_only": True}, None)],
)
def test_privacy_covers_it_and_keeps_the_verdict(serve, privacy, said):
    store = recorded(serve, privacy=privacy)
    store.reclassify()
    [row] = store.sql(COLUMNS)
    assert (row["said"], row["blame"], row["basis"]) == (said, "stack", "witness")
    assert KEY[:12].encode() not in on_disk()


def test_retention_drops_it(serve):
    store = recorded(serve)
    store.prune(bodies=timedelta(microseconds=1))
    [row] = store.sql(COLUMNS)
    assert (row["said"], row["blame"]) == (None, "stack")
    assert KEY[:12].encode() not in on_disk()


def test_run_and_replay_take_it_too(upstream):
    suite = write_lines(Path("suite.jsonl"), [case("one", "Is db1 up?", "db1")])
    to = "--upstream", upstream.url, "--witness"
    assert cli("run", suite, "--model", "m", "--run", "first", *to).status == 0
    assert cli("replay", "first", *to).status == 0
    assert [row["said"] for row in toolglass.open().sql(COLUMNS)] == [SAID, SAID]


def test_the_prompts_of_failing_turns_share_their_text_and_read_back_whole(upstream, serve, db):
    stack = Stack("llama.cpp", model=lambda _: tagged("pong"), context=10**6)
    upstream.script = stack
    proxy = serve(db=db)
    messages, prompts = [wire.user("".join(f"Line {n} of a long file, é.\n" for n in range(5000)))], []
    for turn in range(10):
        messages = [*messages, wire.assistant(f"Turn {turn}."), wire.user("Go on.")]
        ask(proxy, messages=messages)
        prompts.append(stack.render(wire.request(messages=messages)))
    proxy.stop()
    assert [row["text"] for row in proxy.sql("SELECT text FROM v_evidence WHERE kind = 'missing'")] == []
    evidence = "SELECT text FROM v_evidence WHERE kind = 'prompt' ORDER BY observed_at"
    assert [row["text"] for row in proxy.sql(evidence)] == prompts
    assert prompts[-1] in [one.text for one in proxy.show("last").exchange.observations]
    proxy.prune(max_size="600KB")  # room for four unshared prompts
    assert len(list(proxy.sql(evidence))) == 10
    proxy.prune(bodies=timedelta(microseconds=1))
    assert list(proxy.sql("SELECT * FROM prompt_texts")) == []
