import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import wire
from tests.support.running import rows_for
from toolglass.recorder.redaction import MARK, Redactor
from toolglass_adapters.protocols import CHAT

REDACTOR = Redactor(["keys", "tokens", "emails"], [r"\b\d{16}\b"])
KEY = "sk-" + "a1B2" * 6


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (f"use {KEY}.", "use *."),
        ("mail jo.o+x@mail.example.org, now", "mail *, now"),
        ("Authorization: Bearer abcdefghij0123456789", "Authorization: Bearer *"),
        ("db://jo:hunter2@host and PASSWORD=swordfish9", "db://jo:*@host and PASSWORD=*"),
        (
            '{"password":"P4ss (w)&rd"} SECRET_KEY  = a&b(c)d!e, redis://:pw@db',
            '{"password":"*"} SECRET_KEY  = *, redis://:*@db',
        ),
        ("eyJhbGciOiJI.eyJzdWIiOiIx.sig", "*"),
        ("-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----!", "*!"),
        (r'{"to": "a\njo\u0040example.org"}', r'{"to": "a\n*"}'),
        ("?to=jo%40example.org&a=1", "?to=*&a=1"),
        ("max_tokens: 12345678 in a task-list-with-a-very-long-name @ noon", None),
    ],
)
def test_secrets_in_text(text, left):
    assert REDACTOR.text(text) == (left or text).replace("*", MARK)


def test_secrets_in_keys_numbers_and_under_telling_names():
    body = {"jo@example.org": 4111111111111111, "password": "swordfish9", "n": 1}
    assert json.loads(REDACTOR.body(json.dumps(body).encode())) == {MARK: MARK, "password": MARK, "n": 1}


def test_token_ids_go_with_a_secret_in_any_body_and_the_users_own_keys_stay():
    reply = {
        "context": [1],
        "choices": [{"prompt_token_ids": [2]}],
        "content": [{"input": {"context": {"a": 1}}}],
    }
    exchange = rows_for(wire.exchange(wire.request(wire.user(KEY)), reply), privacy={"redact": True}).exchange
    assert json.loads(exchange.response_body) == reply | {
        "context": None,
        "choices": [{"prompt_token_ids": None}],
    }


def test_a_body_with_no_secret_keeps_its_bytes():
    for record in wire.RECORDS:
        exchange = wire.recorded(record)
        for body in (exchange.request_body, exchange.response_body + b"\n\xff"):
            assert b"@" in body or REDACTOR.body(body) == body, record


@given(st.text('ab \n"\\é', max_size=8), st.sampled_from([KEY, "jo@example.org"]), st.integers(1, 30))
def test_a_secret_is_found_however_a_stream_splits_it(before, secret, size):
    text = f"{before} {secret} and {secret} {before}"
    stream = wire.as_bytes(
        wire.stream(wire.assistant(text, wire.call("ping", json.dumps({"host": text}))), size=size)
    )
    reply = CHAT.read_reply(REDACTOR.body(stream))
    assert reply.content == reply.calls[0].arguments["host"] == text.replace(secret, MARK)
    assert reply.end_marker
