"""Keeps a report's rates."""

from dataclasses import asdict

from toolglass.analysis.reports.report import Report
from toolglass.store.db import schema
from toolglass.store.db.bulk import insert_rows
from toolglass.store.db.database import Database
from toolglass.util import clock
from toolglass_adapters.wire.jsonio import dumps


def save_report(database: Database, report: Report) -> str:
    """Keep the report's rates for `v_rates`, and return the id that they share."""
    now = clock.now_us()
    report_id = clock.new_id(now)
    used = dumps({name: value for name, value in asdict(report.filters).items() if value}).decode()
    rows: list[tuple[object, ...]] = []
    for group in report.groups:
        named = [group.key.get(name) for name in ("run", "stack", "model", "channel")]
        for name, rate in group.all_rates().items():
            found = rate or {}
            units = found.get("episodes") or found.get("cases") or found.get("tasks") or 0
            numbers = (
                *map(found.get, ("mean", "low", "high", "pooled")),
                found.get("hits", 0),
                found.get("n", 0),
                units,
            )
            described = (clock.iso(now), used, dumps(group.key).decode(), *named, name)
            rows.append((report_id, len(rows), *described, *numbers, report.rule, report.ci))
    with database.writing() as connection:
        insert_rows(connection, schema.saved_rates, rows)
    return report_id
