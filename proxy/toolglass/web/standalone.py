"""The report as one HTML file, which loads nothing and runs nothing."""

from base64 import b64encode
from hashlib import sha256

from markupsafe import Markup

from toolglass.analysis.reports.report import Report
from toolglass.store.db.database import Database
from toolglass.store.query.filters import Filters
from toolglass.store.query.listing import view_rows
from toolglass.store.query.overview import timeline
from toolglass.util import clock
from toolglass.util.resources import shipped
from toolglass.web.templates import render


def standalone_report(database: Database, report: Report, filters: Filters, with_prompts: bool) -> str:
    """A finding's evidence can quote a prompt or a reply, so it too is left out unless it is asked for."""
    style = (shipped("dashboards") / "static" / "toolglass.css").read_text(encoding="utf-8")
    ids = [finding.example_id for finding in report.findings] * with_prompts
    return render(
        "standalone.html",
        style=Markup(style),
        style_hash=b64encode(sha256(style.encode()).digest()).decode(),
        report=report,
        filters=filters,
        timeline=timeline(database, filters),
        examples={row["id"]: row for batch in view_rows(database, ids) for row in batch}
        if with_prompts
        else None,
        at_us=clock.now_us(),
    )
