"""The evaluation pages, for someone who wants to know why a score is low."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import stores
from tests.support.models import calling, serving, solver
from tests.support.running import cli, record
from tests.support.stack import tagged
from tests.support.suites import write_lines
from tests.support.wire import assistant, call, exchange, request, result, user

expect.set_options(timeout=30_000)


def test_a_failed_task_is_one_row_and_says_what_was_expected(page, start, db, upstream):
    def wrong_at_last(asked):
        reply = solver(asked)
        return assistant("It is CODE-1.") if "submit" in json.dumps(reply) else reply

    upstream.script = serving({"good": solver, "bad": wrong_at_last})
    for model in ("good", "bad"):
        cli(
            "run",
            "chain",
            "--tasks",
            "3",
            "--upstream",
            upstream.url,
            "--model",
            model,
            "--run",
            model,
            "--db",
            db,
        )
    page.goto((serve := start(db)).admin + "/scores?run=bad")
    page.locator(".heat td a").first.click()
    expect(page.locator(".matches")).to_have_text("3 episodes match.")
    expect(page.locator("tbody tr").first).to_contain_text("task failed (wrong answer)")
    page.locator(".strip a").last.click()
    expect(page.locator("h1")).to_have_text("prose task failed (wrong answer)")
    expect(page.locator(".verdict")).to_have_class("finding verdict missed")
    facts = page.get_by_role("region", name="The task").inner_text()
    assert all(words in facts for words in ("Reward\n0", "answered", "Expected\nCODE-", "It is CODE-1."))

    page.goto(serve.admin + "/?run=bad")
    page.locator(".finding a[href^='/episodes']").first.click()
    expect(page.locator(".matches")).to_have_text("3 episodes match.")
    page.goto(serve.admin + "/compare?a=good&b=bad")
    row = page.locator("table.list tbody tr").first
    expect(row.locator("td")).to_contain_text(["chain-0-1", "Open the box", "task succeeded", "task failed"])


def test_the_heat_map_marks_down_only_the_tool_that_was_called_wrongly(page, start, db):
    tools = [{"type": "function", "function": {"name": name}} for name in ("ping", "trace")]
    gold = {"calls": [{"name": name, "arguments": {"host": "db1"}} for name in ("ping", "trace")]}
    cases = [
        {"id": f"c{n}", "messages": [user(f"Look, {n}.")], "tools": tools, "gold": gold} for n in range(2)
    ]
    replies = assistant(None, call(), call("trace", '{"host": "db2"}', "call_2")), assistant(None, call())
    record(
        db,
        [
            exchange(request(*one["messages"], tools=tools), reply)
            for one, reply in zip(cases, replies, strict=True)
        ],
    )
    cli("label", write_lines(Path("suite.jsonl"), cases), "--db", db)
    page.goto((serve := start(db)).admin + "/scores")
    for tool, score in (("ping", "100% ["), ("trace", "11% ["), ("(all)", "11% [")):
        expect(page.get_by_role("row", name=tool)).to_contain_text(score)
    page.get_by_role("row", name="trace").get_by_role("link").click()
    expect(page.locator(".matches")).to_have_text("2 exchanges match.")
    page.goto(serve.admin + "/exchanges?wrong=1&needs=ping")
    expect(page.locator("main")).to_contain_text("No exchange matches")


def test_a_strip_shows_a_call_that_stayed_text_and_tool_errors(page, start, db):
    history, turns = [user("Go.")], []
    for n in range(3):
        turns.append(exchange(request(*history), reply := calling("ping", host=f"db{n}")))
        history += [reply, result("Error: no route" if n else "up")]
    record(db, [*turns, exchange(request(*history), assistant(tagged("ping", host="db9")))])
    page.goto(start(db).admin + "/episodes")
    expect(page.locator(".strip a")).to_have_text(["✓", "!", "!", "T"])


def test_a_long_episode_reads_from_its_first_turn_to_its_last(page, start, sqlite_db):
    before = exchange(episode="before")
    turns = [exchange(request(user(f"Step {n}.")), episode="long") for n in range(1, 421)]
    record(sqlite_db, [before], turns, [exchange(request(user("Later.")), episode="after")])
    page.goto(start(sqlite_db).admin + "/episodes")
    page.get_by_role("link", name="20 more").click()
    expect(page.locator(".strip a")).to_have_count(420)
    expect(page.locator("tbody tr").first).to_contain_text("Turn 1")
    page.get_by_role("link", name="Later turns").click()
    expect(page.locator("tbody tr").first).to_contain_text("Step 101.")
    page.locator(".strip a").nth(409).click()
    expect(page.locator(".strip [aria-current]")).to_have_attribute("title", "Turn 410: valid_call")
    page.get_by_role("link", name="Next turn").click()
    expect(page.locator(".talk").first).to_contain_text("Step 411.")
    page.get_by_role("link", name="Previous turn").click()
    page.get_by_role("link", name="Turn 410 of 420").click()
    page.get_by_role("link", name="Next episode").click()
    expect(page.locator("h1")).to_have_text("Later.")
    expect(page.get_by_role("link", name="Next episode")).to_have_count(0)
    page.get_by_role("link", name="Previous episode").click()
    expect(page.locator("h1")).to_have_text("Step 1.")


def test_scores_compare_and_the_report_explain_their_terms(page, start, sqlite_db):
    stores.scored(sqlite_db, {"a": ("m", lambda n: n % 2), "b": ("m", lambda n: False)})
    serve = start(sqlite_db, config="[scorecard]\neliminate_below = 0.6")
    marks = {"eliminated", "watch", "alert", "routing", "arguments", "end to end", "consistency", "TCR"}
    page.goto(serve.admin + "/scores?run=a")
    page.get_by_role("link", name="What the marks mean").click()
    expect(page.get_by_text("End to end is below 60%")).to_be_visible()
    assert marks <= set(page.locator(".terms dt").all_text_contents())
    page.goto(serve.admin + "/compare?a=a&b=b")
    page.get_by_text("What the terms mean").click()
    assert {"tcr", "delivered", "undecided", "noise"} <= set(page.locator(".terms dt").all_text_contents())
    cli("report", "--db", sqlite_db, "-o", "report.html")
    page.goto(Path("report.html").absolute().as_uri())
    assert marks <= set(page.locator(".terms dt").all_text_contents())
    assert "eliminated  End to end is below 70%" in cli("report", "--db", sqlite_db, "--scorecard").out


def test_scores_names_the_run_that_has_rewards_and_a_run_that_is_unknown(page, start, db):
    record(db, [exchange(run=run, episode=f"in-{run}") for run in ("nightly", "unscored")])
    Path("rewards.csv").write_text("episode,reward\nin-nightly,1\n")
    cli("label", "rewards.csv", "--db", db)
    page.goto((serve := start(db)).admin + "/scores")
    expect(page.get_by_text("From the run")).to_have_text("From the run: nightly.")
    page.goto(serve.admin + "/scores?run=nigthly")
    expect(page.locator(".hint")).to_have_text("There is no run named 'nigthly'. Did you mean nightly?")
    expect(page.locator(".welcome")).to_have_count(0)
    assert "There is no run named 'nigthly'" in cli("report", "--db", db, "--run", "nigthly").out


@pytest.mark.failing_requests
def test_the_review_queue(page, start, db):
    def looping(run, repeats, times):
        history = [assistant(None, call()), result()] * repeats
        return [
            exchange(request(user(f"Go {n}."), *history), run=run, episode=f"{run}-{repeats}")
            for n in range(times)
        ]

    record(db, looping("a", 4, 60), looping("b", 4, 1), looping("b", 6, 1))
    page.goto((serve := start(db)).admin + "/review")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_role("button", name="Right").first.click()
    expect(page.locator("#marks")).to_contain_text("1 right")
    page.goto(serve.admin + "/review?run=a")
    expect(page.locator("#marks")).to_contain_text("0 right")
    page.get_by_role("link", name="all in this episode").click()
    expect(page.get_by_text("60 decisions match.")).to_be_visible()

    page.goto(serve.admin + "/review")
    page.get_by_role("link", name="Stopped by the guard").click()
    expect(page.locator("tbody tr code")).to_have_text(["stop"])
    page.route("**/review?id=*", lambda route: route.abort())
    page.get_by_role("button", name="Wrong").click()
    record(db, [exchange()])  # which would update the page
    page.mouse.move(0, 0)
    expect(page.locator("#updates")).to_contain_text("a mark is not saved")
    expect(page.locator("tbody [role=alert]")).to_have_text("Not saved: Toolglass is not answering.")
    page.unroute("**/review?id=*")
    page.get_by_role("button", name="Wrong").click()
    expect(page.locator("#marks")).to_contain_text("1 wrong")
    expect(page.locator("tbody [role=alert]")).to_be_empty()
