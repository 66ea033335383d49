"""What the pages say."""

import html
import re

import pytest

from tests.support import stores, wire
from tests.support.models import calling
from tests.support.running import cli, record
from toolglass.analysis.reports.timeline import Bucket, Timeline, VersionChange
from toolglass.web.charts import TimeChart
from toolglass_adapters.model.exchange import Observation


def marks(page):
    return [html.unescape(one) for one in re.findall("<mark>(.*?)</mark>", page.text, re.S)]


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", page.text)).split())


@pytest.mark.parametrize(
    ("path", "said"), [("/exchanges", "7 exchanges"), ("/episodes", "7 episodes"), ("/review", "7 decisions")]
)
def test_older_leads_through_every_page_and_each_counts_the_matches(site, db, path, said):
    record(db, [wire.exchange(stores.LOOPING, episode=f"e{n}") for n in range(7)])
    address, rows = f"{path}?limit=3", []
    while address:
        page = site.get(html.unescape(address))
        assert f"{said} match." in words(page)
        rows.append(page.text.count("<tr>") - 1)
        address = "".join(re.findall(r'rel="next" href="([^"]*)"', page.text))
    assert rows == [3, 3, 1]


@pytest.mark.parametrize(
    ("arguments", "marked"),
    [
        ("{'host':'Paris'}", "'host':'Paris'"),
        ('{"host":"Pa"ris", "tries": 3}', '"ris"'),
        ('{"host": x}', "x"),
    ],
)
@pytest.mark.parametrize(
    "form", ['<tool_call>{"name": "ping", "arguments": %s}</tool_call>', "[TOOL_CALLS]ping[ARGS]%s"]
)
def test_the_broken_part_of_a_call_in_text_is_marked_and_the_rest_is_there(site, db, form, arguments, marked):
    record(db, [exchange := wire.exchange(reply=wire.assistant(form % arguments))])
    page = site.get(f"/exchanges/{exchange.id}")
    assert marks(page) == [marked]
    assert arguments in html.unescape(re.sub("</?mark>", "", re.search(".*<mark>.*", page.text)[0]))


def test_what_the_model_wrote_stands_beside_what_the_harness_got(site, db):
    said = Observation(
        "generation", 1, text='<tool_call>{"name": "ping", "arguments": {"host": " db1"}}</tool_call>'
    )
    record(db, [altered := wire.exchange(observations=[said]), unseen := wire.exchange()])
    page = site.get(f"/exchanges/{altered.id}")
    assert marks(page) == [" "]
    assert page.text.index("What the harness got") < page.text.index("Conversation")
    assert 'host = "« »db1"' in cli("show", altered.id, "--db", db).out
    assert "the witness did not see this reply" in site.get(f"/exchanges/{unseen.id}").text


@pytest.mark.parametrize("length", [5000, 50_000])
def test_all_of_a_long_conversation_can_be_opened(site, db, length):
    messages = [wire.user(f"start-{n} {'x' * length * (n % 10 == 0)} end-{n}.") for n in range(80)]
    record(db, [exchange := wire.exchange(wire.request(*messages))])
    page = site.get(f"/exchanges/{exchange.id}")
    assert "start-0" in page.text
    if link := re.search(r'href="([^"]*)">Open the whole', page.text):
        page = site.get(link[1])
    assert bool(link) == (length > 5000)
    assert [n for n in range(80) if f"end-{n}." not in page.text] == []


def test_a_cell_of_the_heat_map_leads_to_its_failed_cases_and_scores_name_their_runs(site, db):
    stores.scored(db, {"big": ("m", lambda n: n == 0), "small": ("m", lambda n: n % 2)}, cases=6)
    page = site.get("/scores")
    assert "These scores pool several runs: big, small." in words(page)
    assert "From the run: big." in words(site.get("/scores?run=big"))
    failed = words(site.get(html.unescape(re.search(r'class="heat\d"[^>]*><a href="([^"]*)"', page.text)[1])))
    assert ("4 exchanges match" in failed, failed.count("wrong (values)")) == (True, 4)
    assert site.get("/episodes").text.count(">≠</a>") == 4
    assert cli("tail", "--db", db, "--no-follow", "-n", 99).out.count("gold: wrong (values)") == 4


def test_search_finds_ids_names_and_arguments_as_they_are_shown(site, db):
    wanted = wire.exchange(reply=calling("ping", host="a b", days=90), episode="tide-task", case="case-7")
    record(db, [wanted, wire.exchange()])
    for text in (
        wanted.id,
        wanted.id[-8:],
        "tide-task",
        "case-7",
        '"days": 90',
        "days = 90",
        '"a b",\n  "days"',
    ):
        assert [row["id"] for row in site.get("/api/exchanges", params={"q": text}).json()["items"]] == [
            wanted.id
        ]
        assert [row["name"] for row in site.get("/api/episodes", params={"q": text}).json()["items"]] == [
            "tide-task"
        ]


@pytest.mark.parametrize("upstream", [None, "one"])
def test_two_stacks_are_no_change_of_version(site, db, upstream):
    stacks = [("ollama", "0.24.0"), ("llama.cpp", "b9222")] * 2
    record(
        db, [wire.exchange(stack=name, stack_version=version, upstream=upstream) for name, version in stacks]
    )
    assert site.get("/api/timeline").json()["changes"] == []


def test_versions_that_change_close_together_get_one_label():
    changes = [VersionChange(at_us, "u", "1", str(at_us)) for at_us in (0, 100, 101)]
    chart = TimeChart(Timeline(10, [Bucket(0, {"none": 1})], changes))
    assert [change.at_us for change, _ in chart.labelled_changes] == [101, 0]


@pytest.mark.parametrize(
    "address",
    ["/?until=soon", "/scores?since=soon", "/review?since=soon", "/episodes?outcome=soon", "/compare?a=soon"],
)
def test_every_form_comes_back_with_its_mistake(site, address):
    page = site.get(address)
    assert page.text.index('<form class="filters"') < page.text.index('class="notice mistake"')
    assert 'value="soon"' in page.text or "outcome" in address


def test_a_review_can_be_taken_back_through_the_api(site, db):
    record(db, [exchange := wire.exchange(stores.LOOPING)])
    site.post(f"/api/reviews/{exchange.id}", json={"correct": True})
    assert site.delete(f"/api/reviews/{exchange.id}").json() == {"exchange_id": exchange.id, "correct": None}
    assert site.get("/api/exchanges?reviewed=1").json()["items"] == []


def test_the_html_report_names_its_filters_defines_its_terms_and_holds_its_examples(sqlite_db):
    replies = calling("ping", host=["private"], private=1), calling("a private name")
    record(sqlite_db, [wire.exchange(reply=one, channel="rescue") for one in replies])
    page = cli(
        "report", "--db", sqlite_db, "--format", "html", "--channel", "rescue", "--until", "2099-01-01"
    ).out
    assert "Channel rescue, until 2099-01-01 00:00:00 UTC" in page
    assert all(f"<dt>{term}</dt>" in page for term in ("fidelity floor", "invalid_arguments", "blame"))
    assert (
        "ping(host: array, (not offered): number)" in page,
        "private" in page,
        "toolglass show" in page,
    ) == (True, False, False)
