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
        (f"\x1b[32m{KEY} \\033[1;31m{KEY}", "\x1b[32m* \\033[1;31m*"),
        ("\x1b[1mpassword\x1b[0m=\x1b[31mswordfish9 x", "\x1b[1mpassword\x1b[0m=\x1b[31m* x"),
        ('password: str = "swordfish9"', 'password: str = "*"'),
        ('api_key: Optional[str] = "swordfish9"', 'api_key: Optional[str] = "*"'),
        ('var password string = "swordfish9"', 'var password string = "*"'),
        ("token := \"swordfish9\"; 'secret' => 'swordfish9'", "token := \"*\"; 'secret' => '*'"),
        ('conf["password"] = "swordfish9"', 'conf["password"] = "*"'),
        (f"password\t= swordfish9\nDB_PASS{' ' * 20}= swordfish9", f"password\t= *\nDB_PASS{' ' * 20}= *"),
        ("AZURE_OPENAI_KEY=0a1b2c3d4e API_KEY_2=0a1b2c3d4e", "AZURE_OPENAI_KEY=* API_KEY_2=*"),
        (f"openai_key: {'0a1b' * 8}", "openai_key: *"),
        ('sort_key = "created_at"; if password == expected_one: bypass = something', None),
        (
            "password: swordfish9, user = bob token: swordfish9 ttl = 3",
            "password: *, user = bob token: * ttl = 3",
        ),
        (f"\x1b[m\x1b(B{KEY} password==swordfish9", "\x1b[m\x1b(B* password=*"),
        ('secret = f"swordfish9"; token = """swordfish9"""', 'secret = f"*"; token = """*"""'),
        ('password: str | None = Field(default="swordfish9")', 'password: str | None = Field(default="*")'),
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


@pytest.mark.parametrize("secret_is_last", [False, True])
def test_a_history_that_was_searched_before_is_redacted_alike(secret_is_last):
    messages = [wire.user("Hello."), wire.assistant("Yes?"), wire.user(f"Use {KEY}.")]
    messages += [] if secret_is_last else [wire.assistant("Done."), wire.user("Go on.")]
    sent = wire.request(*messages, seed=2**70)
    for _ in range(2):
        item = rows_for(wire.exchange(sent), privacy={"redact": True})
        assert json.loads(item.exchange.request_body) == json.loads(json.dumps(sent).replace(KEY, MARK))
        assert item.verdict.last_message == messages[-1]["content"].replace(KEY, MARK)


TEXTS = st.sampled_from(["", "a", KEY, '},{"', "x},{", '{"":null}', ",", ":"])
VALUES = st.recursive(
    TEXTS | st.none(),
    lambda inner: st.lists(st.dictionaries(TEXTS, inner, max_size=2), min_size=3, max_size=4),
    max_leaves=20,
)


@given(VALUES, st.sampled_from([(",", ":"), (", ", ": ")]))
def test_searching_each_item_alone_finds_what_searching_the_whole_does(value, separators):
    by_items, whole = (
        json.dumps({"m": value}, **how).encode() for how in ({"separators": separators}, {"indent": 1})
    )
    assert json.loads(REDACTOR.body(by_items)) == json.loads(REDACTOR.body(whole))
