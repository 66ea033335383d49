import pytest

from tests.support.running import cli, record, report, sql
from tests.support.suites import case, write_lines
from tests.support.wire import TOOLS, assistant, call, exchange, request, result, user

PROSE = assistant("No.")


def label(db, path, *options):
    return {
        key: value
        for key, value in cli("label", path, "--db", db, "--format", "json", *options).json().items()
        if value
    }


def test_gold_goes_by_case_label_or_else_by_messages(db, tmp_path):
    system = {"role": "system", "content": "Added by the harness."}
    made = [
        exchange(request(user("Anything")), case="a", episode="e"),
        exchange(request(user("Anything"), assistant(None, call()), result()), PROSE, case="a", episode="e"),
        exchange(request(user("One")), PROSE, case="later", episode="f"),
        exchange(request(user("Two")), case="later", episode="f"),
        exchange(request(system, user(" Second "))),
        exchange(
            request(user("Second"), tools=[]), assistant('{"name": "ping", "arguments": {"host": "db2"}}')
        ),
        exchange(request(user("Second"), tools=TOOLS[:1])),
        exchange(request(user("Twins"))),
    ]
    record(db, made)
    suite = [case("a", "First", "db1"), case("later", "x", "db1", turn=2), case("b", "Second", "db2")]
    suite += [case("c", "Twins"), case("d", "Twins", "db1")]
    assert label(db, write_lines(tmp_path / "s.jsonl", suite)) == {
        "cases_matched": 3,
        "cases_unmatched": 2,
        "exchanges_by_label": 2,
        "exchanges_by_messages": 2,
        "exchanges_ambiguous": 1,
        "exchanges_unmatched": 1,
    }
    scores = {
        row["exchange_id"]: (row["case_id"], row["correct"]) for row in sql(db, "SELECT * FROM v_scores")
    }
    assert scores == {
        made[0].id: ("a", 1),
        made[3].id: ("later", 1),
        made[4].id: ("b", 0),
        made[5].id: ("b", 1),
    }


def test_gold_settles_prose_just_as_reclassifying_does(db, tmp_path):
    after_result = request(user("Go"), assistant(None, call()), result())
    record(db, [exchange(reply=PROSE, case="a"), exchange(after_result, PROSE, case="b")])
    query = "SELECT blame, reason, rightful FROM v_exchanges JOIN v_turns ON exchange_id = id ORDER BY id"
    for hosts, expected in [(["db1"], ("model", 0)), ([], (None, 1))]:
        label(db, write_lines(tmp_path / "s.jsonl", [case(name, "x", *hosts) for name in "ab"]))
        rows = sql(db, query)
        assert [(row["blame"], row["rightful"]) for row in rows] == [expected] * 2
        cli("db", "reclassify", "--db", db)
        assert sql(db, query) == rows


@pytest.fixture
def episodes(sqlite_db):
    record(sqlite_db, [exchange(episode=f"{task}-{trial}", case=task) for trial in range(2) for task in "ab"])
    return sqlite_db


def rewards(db):
    return [row["reward"] for row in sql(db, "SELECT reward FROM v_episodes ORDER BY name")]


SAVED = {
    "clean": b"episode,reward\na-0,1\na-1,0.5\nb-0,0\nb-1,1\n",
    "excel": "Rewards, week 3;\r\n;\r\n Episode ;REWARD;Note\r\n"
    "a-0;1,0;\r\n\r\na-1;0,5;x\r\nb-0;0;\r\nb-1;1;\r\n;;\r\n".encode("utf-8-sig"),
    "words": "episode\tsuccess\na-0\tTRUE\na-1\t50%\nb-0\tno\nb-1\tYes\n".encode("utf-16"),
    "quoted": b'id,task_id,trial,reward\n1,a,0,1\n2,a,1,"0,5"\n3,b,0,0\n4,b,1,1',
    "json": b'{"episode": "a-0", "reward": true}\n{"Episode": "a-1", "Reward": 0.5}\n'
    b'{"case": "b", "trial": 0, "reward": 0}\n'
    b'{"id": "b-1", "reward": "1"}',
}


@pytest.mark.parametrize("form", SAVED)
def test_rewards_as_people_save_them(episodes, tmp_path, form):
    (tmp_path / "rewards").write_bytes(SAVED[form])
    assert label(episodes, tmp_path / "rewards") == {"rewards_by_name": 4}
    assert rewards(episodes) == [1, 0.5, 0, 1]
    success = report(episodes)["groups"][0]["success"]
    assert (success["mean"], success["tasks"], success["pass_k"]) == (0.5, 2, {"1": 0.5, "2": 0})


def test_trials_go_to_unnamed_episodes_in_order(db, tmp_path):
    record(db, [exchange(case="7") for _ in range(2)])
    (tmp_path / "r.csv").write_text("task_id,trial,reward\n7,2,1\n7,1,0\n7,3,1\n")
    assert label(db, tmp_path / "r.csv") == {"rewards_by_order": 2, "rewards_unmatched": 1}
    assert [row["reward"] for row in sql(db, "SELECT reward FROM v_episodes ORDER BY started_at")] == [0, 1]
    assert "pass^k" in cli("report", "--db", db).out


def test_bad_rewards_are_named_and_the_good_ones_kept(episodes, tmp_path):
    (tmp_path / "r.csv").write_text("episode,reward\na-0,1\na-1,0,5\nb-0,maybe\nb-1,\nnobody,1\na-0,0\n")
    ran = cli("label", tmp_path / "r.csv", "--db", episodes)
    for said in (
        "3: it has more cells",
        "4: the reward 'maybe'",
        "5: the reward is empty",
        "6: 0 episodes",
        "7: a-0 already",
    ):
        assert f"line {said}" in ran.err
    assert (ran.status, rewards(episodes)) == (2, [1, None, None, None])


def test_a_name_that_recurs_across_runs_is_not_guessed(sqlite_db, tmp_path):
    record(sqlite_db, [exchange(episode="e", run=run) for run in "rs"])
    (tmp_path / "r.csv").write_text("episode,reward\ne,1\n")
    assert "narrow it with --run" in cli("label", tmp_path / "r.csv", "--db", sqlite_db).err
    assert label(sqlite_db, tmp_path / "r.csv", "--run", "s") == {"rewards_by_name": 1}
