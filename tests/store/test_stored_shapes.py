"""Known values, from the first release, of all that is stored by position or by hash."""

import pytest

from tests.support import wire
from tests.support.running import record, sql
from toolglass.channels import BUILT_IN
from toolglass.channels.definition import stored_form
from toolglass.config.settings import CustomChannel
from toolglass.episodes.keys import decode_keys, encode_keys
from toolglass.experiments.client.digests import job_digest, setup_bytes, target_digest
from toolglass.experiments.client.targets import Target
from toolglass_adapters.formats.gold import Case, Gold
from toolglass_adapters.wire.jsonio import dumps

TUNED = CustomChannel(base="hint", set={"stop": ["é"], "top_p": 0.5}, remove=("seed",)).built("tuned")
LINK_KEYS = (
    "[0,245174358869497720,5095689781845807191,4763553098814994050,0,[923423638,1022026391,1133833840],"
    '6217251506358520561,8119722822423228295,5063197208983531416,[],3618959666554176387,"",1,true,5000,'
    "6765236981783028590,476177283716107444,8553496707922442186,2147879868430352269,0,0]"
)


@pytest.mark.parametrize(
    ("channel", "digest"),
    [
        (BUILT_IN["native"], "62fa829a"),
        (BUILT_IN["rescue"], "0fe736d1"),
        (BUILT_IN["hint"], "c558c482"),
        (BUILT_IN["text"], "ada2d7f2"),
        (BUILT_IN["constrained"], "7b32f7d1"),
        (TUNED, "d34d7510"),
    ],
)
def test_a_jobs_digest(channel, digest):
    setup = setup_bytes("http://127.0.0.1:11434", channel, "m", 7, {"temperature": 0.5})
    assert job_digest(setup, Case("c", [wire.user("Hi")], Gold([], wire.TOOLS), suite="s"), None) == digest


def test_a_replays_digest():
    assert target_digest(Target("gpu", "mé", "text")) == "67ea7237"


def test_a_snapshots_channel():
    assert dumps(stored_form(TUNED), sort_keys=True).decode() == (
        '{"call_format":"hermes","constraint":null,"drops_tools":false,"hint_place":"system",'
        '"hint_template":null,"lists_tools":true,"name":"tuned","remove":["seed"],"restore":true,'
        '"set":{"stop":["é"],"top_p":0.5}}'
    )


def test_link_keys_and_the_profile(sqlite_db):
    asked = wire.request(wire.user("Ping it."), wire.assistant(None, wire.call()), wire.result())
    headers = [("x-session-id", "s"), ("x-stainless-retry-count", "1")]
    described = {"run": "r", "upstream": "u", "duration_ms": 5.0, "request_headers": headers}
    record(sqlite_db, [wire.exchange(asked, wire.assistant("It is up."), **described)])
    stored = sql(sqlite_db, "SELECT profile, link_keys FROM exchanges JOIN details ON id = exchange_id")
    assert stored == [{"profile": 8556586414727071008, "link_keys": LINK_KEYS}]


def test_each_stored_link_key_keeps_its_place():
    keys = decode_keys(LINK_KEYS)
    assert (keys.setup, keys.retry_count, keys.duration_us) == (245174358869497720, 1, 5000)
    assert (keys.prefix, keys.session) == (6217251506358520561, 2147879868430352269)
    assert encode_keys(keys) == LINK_KEYS
