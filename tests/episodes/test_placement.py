import random

import pytest

from tests.support.running import record, sql
from tests.support.wire import assistant, call, error, exchange, request, result, user
from toolglass.store.write import linker

SYSTEM = {"role": "system", "content": "Be brief."}
PLACES = """
    SELECT e.id, e.episode_id, e.turn, e.attempt, parent_id, linked_by, ambiguous, is_turn
    FROM v_exchanges e JOIN v_turns t ON t.exchange_id = e.id ORDER BY e.started_at
"""


def places(db, exchanges):
    """Each exchange's episode (numbered as they first appear), turn and attempt."""
    record(db, exchanges)
    rows, numbers = sql(db, PLACES), {}
    return [
        (numbers.setdefault(row["episode_id"], len(numbers)), row["turn"], row["attempt"]) for row in rows
    ]


def loop(name, start, turns=3, ids=True, echo=lambda message: message, **fields):
    messages, made = [SYSTEM, user("Is db1 up?")], []
    for turn in range(turns):
        reply = assistant(None, call(call_id=f"{name}-{turn}" if ids else "call_0"))
        made.append(exchange(request(*messages), reply, at_s=start + turn, **fields))
        messages += [echo(reply), result()]
    return made


def test_concurrent_episodes_with_one_prompt_stay_apart(db):
    first, second = loop("a", 0), loop("b", 0.1)
    second[1].started_us = first[1].started_us - 1  # it overtakes
    assert places(db, first + second) == [(0, 1, 1), (1, 1, 1), (1, 2, 1), (0, 2, 1), (0, 3, 1), (1, 3, 1)]


def test_identical_replies_get_one_child_each_and_say_so(sqlite_db):
    found = places(sqlite_db, loop("a", 0, ids=False) + loop("b", 0.1, ids=False))
    assert found == [(episode, turn, 1) for turn in (1, 2, 3) for episode in (0, 1)]
    assert sql(sqlite_db, "SELECT ambiguous FROM v_episodes") == [{"ambiguous": 1}] * 2


@pytest.mark.parametrize(
    ("echo", "rule"),
    [
        (
            lambda m: assistant("", call(arguments='{ "host":"db1" }', call_id=m["tool_calls"][0]["id"])),
            "call_id",
        ),
        (lambda m: assistant("<think>Hm.</think> ", call(call_id="renamed")), "history"),
        (lambda m: assistant(f"Calling tools:\n{m['tool_calls']!r}"), "call_id"),
    ],
)
def test_a_harness_may_rewrite_its_echo(sqlite_db, echo, rule):
    assert places(sqlite_db, loop("a", 0, echo=echo)) == [(0, 1, 1), (0, 2, 1), (0, 3, 1)]
    assert sql(sqlite_db, "SELECT linked_by FROM v_episodes") == [{"linked_by": rule}]


def test_a_reply_inside_a_longer_echo_links_and_another_reply_does_not(sqlite_db):
    said = "Thought: I will check the host and then print what it says. ping('db1')"
    opening = exchange(request(user("Go")), assistant(said))
    inside = exchange(
        request(user("Go"), assistant(f"{said}\nCalling tools: [python_interpreter]"), user("up"))
    )
    shot = exchange(
        request(user("Go"), assistant("An example answer, written by a person."), user("Now you"))
    )
    assert places(sqlite_db, [opening, inside, shot]) == [(0, 1, 1), (0, 2, 1), (1, 1, 1)]


def test_a_unique_call_id_bridges_an_edited_history(sqlite_db):
    first = exchange(request(SYSTEM, user("Go")), assistant(None, call(call_id="once")))
    edited = request(
        {"role": "system", "content": "It is later."}, assistant(None, call(call_id="once")), result()
    )
    assert places(sqlite_db, [first, exchange(edited)]) == [(0, 1, 1), (0, 2, 1)]


def failing(status, message="boom", retry=0, at_s=None, **fields):
    headers = [("x-stainless-retry-count", str(retry))]
    return exchange(None, error(message), status, at_s, request_headers=headers, **fields)


def test_retries_are_attempts_of_one_turn(db):
    tried = [failing(500, at_s=-3), failing(429, at_s=-2), *loop("a", 0, 2)]
    for attempt in tried[:2]:
        attempt.request_body = tried[2].request_body
    assert places(db, tried) == [(0, 1, 1), (0, 1, 2), (0, 1, 3), (0, 2, 1)]
    assert [row["is_turn"] for row in sql(db, PLACES)] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "repeats",
    [
        [failing(400) for _ in range(8)],
        [exchange() for _ in range(2)],
        [failing(500, at_s=0), exchange(at_s=600)],
        [failing(500), exchange(request(model="other"))],
        [failing(500), exchange(request(seed=2))],
        [failing(500), exchange(run="other")],
        [
            exchange(request(user([{"type": "image_url", "image_url": {"url": url}}])), error("boom"), 500)
            for url in "ab"
        ],
        [failing(500, at_s=0, duration_ms=5000), exchange(at_s=1)],
        [failing(500), exchange(timed=False)],
    ],
)
def test_other_repeats_are_new_samples(sqlite_db, repeats):
    assert places(sqlite_db, repeats) == [(n, 1, 1) for n in range(len(repeats))]


def test_a_gate_sent_as_a_500_is_one_episode_for_each_sample(sqlite_db):
    gate = "tools param requires --jinja flag"
    tried = [failing(500, gate, retry) for _ in range(8) for retry in range(3)]
    assert places(sqlite_db, tried) == [(sample, 1, attempt) for sample in range(8) for attempt in (1, 2, 3)]


def test_a_label_decides_and_is_unique_within_its_run(db):
    made = [
        exchange(request(user(text)), run=run, episode=name)
        for text, run, name in [("a", "r", "x"), ("b", "r", "y"), ("c", "r", "x"), ("a", "s", "x")]
    ]
    assert places(db, made) == [(0, 1, 1), (1, 1, 1), (0, 2, 1), (2, 1, 1)]


@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_arrival_changes_nothing(db, tmp_path, seed):
    made = [
        *loop("a", 0, 5),
        *loop("b", 0.1, 4, ids=False),
        *loop("c", 0.2, 4, ids=False),
        *loop("d", 0.3, episode="d"),
    ]
    for original in (made[0], made[2], made[6], made[-1]):
        for before in (0.5, 0.25):
            failed = failing(503, episode=original.episode)
            failed.request_body, failed.started_us = (
                original.request_body,
                original.started_us - int(before * 1e6),
            )
            made.append(failed)
    record(tmp_path / "ordered.db", sorted(made, key=lambda one: one.started_us))
    random.Random(seed).shuffle(made)
    record(db, *(made[at : at + seed + 1] for at in range(0, len(made), seed + 1)))
    assert sql(db, PLACES) == sql(tmp_path / "ordered.db", PLACES)
    assert len(sql(db, "SELECT id FROM v_episodes")) == 4


def in_session(made, **headers):
    for one in made:
        one.request_headers = [(name.replace("_", "-"), value) for name, value in headers.items()]
    return made


def test_a_harnesses_own_session_keeps_identical_episodes_apart(sqlite_db):
    main = in_session(loop("a", 0, 2, ids=False), x_claude_code_session_id="s")
    helper = in_session(
        loop("b", 0.1, 2, ids=False), x_claude_code_session_id="s", x_claude_code_agent_id="h"
    )
    helper[1].started_us = main[1].started_us - 1
    assert places(sqlite_db, main + helper) == [(0, 1, 1), (1, 1, 1), (1, 2, 1), (0, 2, 1)]
    assert sql(sqlite_db, "SELECT ambiguous FROM v_episodes") == [{"ambiguous": 0}] * 2


@pytest.mark.parametrize("backwards", [False, True])
def test_a_session_bridges_compaction_but_may_hold_several_tasks(sqlite_db, backwards):
    compacted = exchange(request(user("A summary"), assistant("Understood."), user("Go on")), at_s=5)
    made = in_session(
        [*loop("a", 0, 2), compacted, exchange(request(user("New task")), at_s=6)], session_id="s"
    )
    record(sqlite_db, *([one] for one in (made[::-1] if backwards else made)))
    assert places(sqlite_db, []) == [(0, 1, 1), (0, 2, 1), (0, 3, 1), (1, 1, 1)]
    assert [(row["linked_by"], row["ambiguous"]) for row in sql(sqlite_db, PLACES)][2] == ("session", 1)


@pytest.mark.parametrize("backwards", [False, True])
def test_previous_response_id_links(db, backwards):
    def turn(own, previous=None):
        sent = {
            "input": "Again",
            "tools": [{"type": "function", "name": "f"}],
            "previous_response_id": previous,
        }
        return exchange(sent, {"id": own, "status": "completed", "output": []}, path="/v1/responses")

    made = [turn("a1"), turn("b1"), turn("b2", "b1"), turn("a2", "a1"), turn("a3", "a2"), turn("c", "unseen")]
    record(db, *([one] for one in (made[::-1] if backwards else made)))
    assert places(db, []) == [(0, 1, 1), (1, 1, 1), (1, 2, 1), (0, 2, 1), (0, 3, 1), (2, 1, 1)]


def test_linking_reads_through_indexes_only(sqlite_db):
    record(sqlite_db, loop("a", 0))
    for query in (
        linker._EARLIER,
        linker._WITH_LATER,
        linker._LAST_TO_SEE,
        linker._BETWEEN,
        linker._USED,
        linker._NODES,
    ):
        steps = sql(sqlite_db, "EXPLAIN QUERY PLAN " + query.replace("{}", "1, 2").replace("?", "1"))
        assert steps
        assert not [step for step in steps if step["detail"].startswith("SCAN")]


@pytest.mark.parametrize("ids", [True, False])
def test_newest_first_places_as_oldest_first_does_past_the_nearest(tmp_path, ids):
    made = [one for n in range(90) for one in loop(f"e{n}", n * 0.7, ids=ids)]
    made.sort(key=lambda one: one.started_us)
    record(tmp_path / "old.db", made)
    record(tmp_path / "new.db", *(made[at : at + 25] for at in reversed(range(0, len(made), 25))))
    assert sql(tmp_path / "new.db", PLACES) == sql(tmp_path / "old.db", PLACES)


def test_a_retry_that_is_stored_late_takes_its_place_back(sqlite_db):
    failed, retry, another = (
        exchange(reply=error("Busy"), status=429, at_s=0),
        exchange(at_s=1),
        exchange(at_s=2),
    )
    record(sqlite_db, [failed], [another])
    assert places(sqlite_db, [retry]) == [(0, 1, 1), (0, 1, 2), (1, 1, 1)]
