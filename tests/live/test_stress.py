from tests.support.running import cli, report

SAMPLING = ["--temperature", 0, "--max-tokens", 120, "--concurrency", 1]


def test_two_models_get_a_scorecard_a_flip_rate_and_success_by_hops(stacks, sqlite_db):
    cli("pollute", "basics", "--limit", 3, "--output", "polluted.jsonl")
    tasks = ["--tasks", 4, "--hops", "1,2", "--pools", "few", "--max-turns", 4]
    where = ["--upstream", stacks["ollama"], "--db", sqlite_db, "--run", "r", *SAMPLING, *tasks]
    assert (
        cli("run", "polluted.jsonl", "hops", "--model", "granite", "--model", "smollm2", *where).status == 0
    )
    print("\n" + cli("report", "--db", sqlite_db, "--scorecard").out)
    granite, smollm2 = report(sqlite_db, "--scorecard")["groups"]
    assert granite["pollution"]["flip_rate"]["n"] > 0
    assert list(granite["tasks"]["success_by"]["hops"]) == ["1", "2"]
    assert granite["scorecard"][0]["score"]
    assert {cell["spoiled"] for cell in smollm2["scorecard"]} == {"gated"}
