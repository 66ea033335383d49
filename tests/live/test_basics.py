import pytest

from tests.support.running import cli, report


@pytest.mark.parametrize("upstream", ["ollama", "llamacpp-granite"])
def test_basics_on_granite(stacks, sqlite_db, upstream):
    sampling = ["--temperature", 0, "--max-tokens", 200, "--concurrency", 1]
    ran = cli(
        "run", "basics", "--upstream", stacks[upstream], "--model", "granite", *sampling, "--db", sqlite_db
    )
    assert ran.status == 0, ran.err
    print("\n" + ran.out + cli("report", "--db", sqlite_db, "--sieve").out)

    [group] = report(sqlite_db)["groups"]
    assert (group["cases"], group["sieve"]["turns"], group["restraint"]["turns"]) == (132, 88, 44)
    assert group["sieve"]["right_values"] == group["tcr"]["hits"] > 0
    assert group["bta"]["low"] < group["bta"]["mean"] < group["bta"]["high"]
