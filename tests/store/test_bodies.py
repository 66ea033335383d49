import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.running import cli, record, sql
from tests.support.wire import assistant, call, exchange, request, result, user
from toolglass.store.db import segments


def joined(reference, found):
    data = reference[1:]
    for _ in range(reference[0] + 1):
        data = b"".join(found[digest] for digest in segments.hashes_in(data))
    return data


@given(
    st.lists(
        st.sampled_from([b'"role"', b'"tools"', b'"call_id"', b"x" * 500, b"y" * 20_000]) | st.binary(),
        max_size=300,
    )
)
def test_any_body_comes_back_from_its_segments(parts):
    body, found = b"".join(parts), {}
    assert joined(segments.split_request(body, found), found) == body
    assert joined(segments.split_reply(body * 9, found, 1), found) == body * 9


def stored_bytes(turns, size, one_message):
    rng, messages, found, references = random.Random(1), [user("Go")], {}, 0
    for turn in range(turns):
        text = rng.randbytes(size // 2).hex()
        if one_message:
            messages[0] = user(messages[0]["content"] + text)
        else:
            messages += [assistant(None, call(call_id=f"c{turn}")), result(text, f"c{turn}")]
        references += len(segments.split_request(json.dumps(request(*messages)).encode(), found))
    return references + sum(map(len, found.values()))


@pytest.mark.parametrize(("size", "one_message"), [(10, False), (2000, False), (2000, True)])
def test_resent_history_costs_linear_space(size, one_message):
    assert stored_bytes(400, size, one_message) < 2.3 * stored_bytes(200, size, one_message)


def test_awkward_text_reaches_the_database_and_the_bytes_stay_exact(db):
    nasty = "a\0b\ud800c"
    sent = request(user(nasty), model=nasty)
    made = exchange(
        sent, assistant(nasty, call(nasty, json.dumps({nasty: nasty})), call("ping", nasty)), run="é"
    )
    made.request_body += b" " * 300_000
    record(db, [made, exchange(b"\xff\0", b"\xfe\0", 400)])
    cleaned = "a\ufffdb\ufffdc"
    rows = sql(db, "SELECT model, last_message, content FROM v_exchanges ORDER BY started_at")
    assert rows[0] == {"model": cleaned, "last_message": cleaned, "content": cleaned}
    calls = sql(db, "SELECT name, arguments, unparsed FROM v_calls ORDER BY position")
    assert (json.loads(calls[0]["arguments"]), calls[1]["unparsed"]) == ({nasty: nasty}, cleaned)
    assert cli("show", made.id, "--db", db, "--body", "request").raw == made.request_body
    assert cli("show", "last", "--db", db, "--body", "response").raw == b"\xfe\0"
