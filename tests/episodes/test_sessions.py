"""Episodes that match a coding agent's tasks."""

import pytest

import toolglass
from tests.support.running import cli, record, report, sql
from tests.support.wire import assistant, call, exchange, request, result, user

EPISODES = """
    SELECT harness, session, purpose, exchanges, linked_by, first_message FROM v_episodes ORDER BY started_at
"""


def system(text):
    return {"role": "system", "content": text}


def episodes(db, *exchanges):
    record(db, exchanges)
    return [tuple(row.values()) for row in sql(db, EPISODES)]


def opencode_session():
    def sent(*messages, session="s1", more=(), **fields):
        headers = [("user-agent", "opencode/1.19.5"), ("x-session-affinity", session), *more]
        return exchange(request(*messages, **fields), request_headers=headers)

    main = system("You are opencode")
    return [
        sent(system("You are a title generator."), user("Title this"), tools=[]),
        sent(main, user("Fix it")),
        sent(main, user("Look"), session="s2", more=[("x-parent-session-id", "s1")]),
        sent(main, user("Fix it"), assistant(None, call()), result()),
    ]


def test_titles_and_sub_agents_belong_to_the_session_as_episodes_of_their_own(db):
    assert episodes(db, *opencode_session()) == [
        ("opencode", "s1", "title", 1, "first", "Title this"),
        ("opencode", "s1", "main", 2, "call_id", "Fix it"),
        ("opencode", "s1", "subagent", 1, "first", "Look"),
    ]


def test_harness_session_and_purpose_group_and_filter(db):
    record(db, [*opencode_session(), exchange()])
    groups = report(db, "--by", "harness,session,purpose", "--harness", "opencode")["groups"]
    assert {(one["session"], one["purpose"]): one["turns"] for one in groups} == {
        ("s1", "main"): 2,
        ("s1", "subagent"): 1,
    }
    assert cli("export", "--db", db, "--session", "s1", "--purpose", "title").out.count("\n") == 1


@pytest.mark.parametrize("order", [list, reversed])
def test_a_dropped_reply_does_not_start_a_new_episode(sqlite_db, order):
    start = [system("You are a helpful assistant that can interact with a computer."), user("Fix it")]
    complaint = user("Tool call error: no tool calls found")
    made = [
        exchange(request(*start), assistant("Hm.")),
        exchange(request(*start, complaint), assistant("Hm?")),
        exchange(request(*start, complaint, complaint)),
    ]
    record(sqlite_db, *([one] for one in order(made)))
    assert episodes(sqlite_db) == [("mini-swe-agent", None, "main", 3, "history", "Fix it")]


def test_a_reply_that_the_harness_wrote_itself_is_no_earlier_turn(sqlite_db):
    sent = request(user("This is the context."), assistant("Got it. Thanks for the context!"), user("Fix it"))
    found = episodes(sqlite_db, exchange(sent, request_headers=[("user-agent", "QwenCode/0.15.10")]))
    assert found == [("qwen-code", None, "main", 1, "first", "Fix it")]


def test_a_task_goes_on_after_its_compaction(sqlite_db):
    main = system("You are an expert coding assistant operating inside pi, a coding agent harness.")
    found = episodes(
        sqlite_db,
        exchange(request(main, user("<env>linux</env>\nFix it"))),
        exchange(request(system("You are a context summarization assistant."), user("Sum up"), tools=[])),
        exchange(request(main, user("The conversation history before this point was compacted: …"))),
    )
    assert found == [
        ("pi", None, "main", 2, "session", "Fix it"),
        ("pi", None, "compaction", 1, "first", "Sum up"),
    ]


def test_a_fix_names_the_harnesss_own_setting(sqlite_db):
    cut = {"choices": [{"message": assistant(None, call(arguments='{"ho')), "finish_reason": "length"}]}
    cut["usage"] = {"prompt_tokens": 300, "completion_tokens": 8}
    record(
        sqlite_db, [exchange(request(max_tokens=8), cut, request_headers=[("user-agent", "opencode/1.19.5")])]
    )
    assert "`limit.output` in `opencode.json`" in sql(sqlite_db, "SELECT fix FROM v_exchanges")[0]["fix"]


def test_prune_takes_filters(db):
    record(db, [exchange(run="old"), exchange(run="kept"), exchange(request(model="other"), run="old")])
    assert cli("db", "prune", "--db", db, "--run", "old").fails_with("--bodies", "--verdicts")
    assert cli("db", "prune", "--db", db, "--run", "old", "--model", "m", "--verdicts", "1s").status == 0
    left = sql(db, "SELECT run, model, body_state FROM v_exchanges ORDER BY started_at")
    assert [tuple(row.values()) for row in left] == [("kept", "m", "exact"), ("old", "other", "exact")]


def test_an_empty_filter_prunes_nothing(sqlite_db):
    record(sqlite_db, [exchange()])
    with pytest.raises(toolglass.ToolglassError, match="`run` is empty"):
        toolglass.open(sqlite_db).prune(run=[], verdicts="1s")
