from tests.support import wire
from tests.support.running import cli, record, report, sql
from tests.support.suites import case, write_lines
from toolglass.store.write.fingerprint import FACTS

MIXED = f"""
    SELECT profile
    FROM (SELECT DISTINCT profile, replay_of IS NULL AS own, {", ".join(FACTS)} FROM exchanges) AS kinds
    GROUP BY profile HAVING count(*) > 1 OR profile IS NULL
"""


def test_equal_profiles_mean_equal_facts_whatever_changed_them(db, tmp_path):
    asked = [
        wire.request(wire.user(f"Is db{n} up?"), tools=tools) for n in range(2) for tools in (wire.TOOLS, [])
    ]
    record(
        db,
        [wire.recorded(name) for name in wire.RECORDS],
        [wire.exchange(one, wire.assistant("Yes."), case=f"c{n // 2}") for n, one in enumerate(asked)],
    )
    suite = write_lines(tmp_path / "s.jsonl", [case("c0", "Is db0 up?", "db0")])
    for command in (["report"], ["label", suite], ["db", "reclassify"]):
        assert cli(*command, "--db", db).status == 0
        assert sql(db, MIXED) == []
        blamed = sum(sum(group["blames"].get("model", {}).values()) for group in report(db)["groups"])
        assert [{"n": blamed}] == sql(
            db, "SELECT count(*) AS n FROM exchanges WHERE counted = 1 AND blame = 'model'"
        )
