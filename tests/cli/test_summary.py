"""The answer that a report opens with, and what a comparison leads with."""

from pathlib import Path

import pytest

from tests.support import stores, wire
from tests.support.models import calling
from tests.support.running import cli, record, report
from tests.support.wire import assistant, call, error, exchange, request, result, user


def gated(model="m", **fields):
    return exchange(request(model=model), error(f"{model} does not support tools"), 400, **fields)


def opening(db):
    return " ".join(cli("report", "--db", db).out.partition("\n\n")[0].split())


def test_a_sound_run_says_so_and_what_was_not_checked(db):
    record(db, [exchange(), exchange()])
    said = opening(db)
    assert said.startswith("Tool calling works. No faults were found in 2 calls in 2 turns. Not checked:")
    assert all(words in said for words in ("no gold", "no witness", "no results"))


def test_a_failure_gets_its_party_and_its_fix_first(db):
    record(db, [gated(), gated()])
    assert opening(db).startswith(
        "Tool calling does not work: both turns failed. That is the stack's fault. "
        "The server refused those turns because"
    )
    record(db, [exchange(reply=calling("order_pizza")), exchange(request(model="good"))])
    assert "3 of 4 turns failed. The fault is the stack's in 2, the model's in 1." in opening(db)
    assert "No turn failed on 1 of the" in opening(db)


def wrong_against_gold(db):
    stores.scored(db, {"r": ("m", lambda n: n % 2)}, cases=4)


def failed_task(db):
    record(db, [exchange(episode="e")])
    Path("r.csv").write_text("episode,reward\ne,0\n")
    cli("label", "r.csv", "--db", db)


def tool_error(db):
    record(
        db,
        [
            exchange(),
            exchange(
                request(user("Is db1 up?"), assistant(None, call()), result("Error: no route")),
                assistant("No."),
            ),
        ],
    )


def no_call(db):
    record(db, [exchange(reply=assistant("Hello."))])


def repaired(db):
    record(db, [gated(channel="auto", repaired=True), exchange(channel="auto")])


@pytest.mark.parametrize(
    ("fill", "said"),
    [
        (wrong_against_gold, "wrong in 2 of 4 answered turns. They had a wrong value."),
        (failed_task, "The task failed in the only episode with a reward."),
        (tool_error, "1 valid call got an error back from the tool."),
        (no_call, "nothing shows that tool calling works"),
        (repaired, "because Toolglass repaired faults of the stack"),
    ],
)
def test_no_faults_is_said_only_when_it_is_true(db, fill, said):
    fill(db)
    assert said in opening(db)
    assert report(db)["summary"]["state"] != "works"
    for layout in ("table", "md", "html"):
        assert "No faults" not in cli("report", "--db", db, "--format", layout).out


def test_findings_go_by_the_turns_that_they_cost_and_like_ones_are_merged(sqlite_db):
    record(
        sqlite_db,
        [*map(gated, "abc"), *(exchange(reply=calling("order_pizza")) for _ in range(2)), exchange()],
    )
    assert [one["turns_lost"] for one in report(sqlite_db)["findings"]] == [2, 1, 1, 1]
    said = " ".join(cli("report", "--db", sqlite_db).out.split())
    first, second = said.partition("Findings 1. ")[2].split(" 2. ")
    assert ("So too on 2 more set-ups" in first, "It cost 3 turns" in first) == (True, True)
    assert "It cost 2 turns" in second


def test_the_terminal_shows_a_screen_and_full_shows_the_rest(sqlite_db):
    record(sqlite_db, [wire.recorded(name) for name in wire.RECORDS])
    brief, full = (cli("report", "--db", sqlite_db, *more).out for more in ([], ["--full"]))
    assert len(brief.splitlines()) <= 48
    assert (
        brief.index("What to do") < brief.index("Findings") < brief.index("delivered") < brief.index("--full")
    )
    assert [one for one in report(sqlite_db)["findings"] if one["example_id"][-8:] not in full] == []


def test_compare_leads_with_gold_and_lists_the_cases_that_changed(db):
    stores.scored(db, {"before": ("m", lambda n: n == 0), "after": ("m", lambda n: n % 2)}, cases=40)
    found = cli("compare", "before", "after", "--db", db, "--format", "json").json()
    assert (found["rate"], found["verdict"], found["noise"]) == ("tcr", "worse", None)
    assert [(one["rate"], one["verdict"]) for one in found["others"]] == [("delivered", "undecided")]
    assert (len(found["right_to_wrong"]), [one["case"] for one in found["wrong_to_right"]]) == (20, ["c0"])
    said = " ".join(cli("compare", "before", "after", "--db", db).out.split())
    assert ("20 cases went from right to wrong" in said, "a change in the weights" in said) == (True, True)
    assert cli("compare", "before", "after", "--db", db, "--rate", "delivered").out.startswith("undecided")


def test_compare_suggests_the_group_for_a_models_name(sqlite_db):
    record(sqlite_db, [exchange(request(model=name)) for name in ("big", "small")])
    assert cli("compare", "big", "small", "--db", sqlite_db).fails_with("write model=big")


def test_rare_failures_are_not_mostly_working_when_no_call_ever_arrives(sqlite_db):
    record(
        sqlite_db,
        [
            exchange(request(user("First")), error("Oops"), 500),
            *(exchange(reply=assistant("Hm.")) for _ in range(29)),
        ],
    )
    assert opening(sqlite_db).startswith("Tool calling does not work: 1 of 30 turns failed, and no other")


def test_gold_on_some_turns_leaves_the_others_unchecked(sqlite_db):
    stores.scored(sqlite_db, {"r": ("m", lambda _: False)}, cases=1)
    record(sqlite_db, [exchange(), exchange()])
    assert "no gold or rewards on 2 turns" in opening(sqlite_db)


def test_a_large_difference_is_not_called_noise_for_want_of_cases(sqlite_db):
    stores.scored(sqlite_db, {"a": ("m", lambda _: False), "b": ("m", lambda n: n < 4)}, cases=10)
    found = cli("compare", "a", "b", "--db", sqlite_db, "--format", "json").json()
    assert (found["verdict"], found["noise"]) == ("undecided", None)
