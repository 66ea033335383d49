"""The report as one HTML file, which loads nothing and runs nothing."""

from base64 import b64encode
from hashlib import sha256

from markupsafe import Markup

from toolglass.analysis.reports.report import Report
from toolglass.api import browse
from toolglass.api.store import Store
from toolglass.util import clock
from toolglass.util.resources import shipped
from toolglass.web.templates import render


def standalone_report(store: Store, report: Report, with_prompts: bool) -> str:
    """The report's HTML.

    A finding's evidence can quote a prompt or a reply, so it too is left out unless it is asked for.
    """
    style = (shipped("dashboards") / "static" / "toolglass.css").read_text(encoding="utf-8")
    ids = [finding.example_id for finding in report.findings] if with_prompts else []
    return render(
        "standalone.html",
        style=Markup(style),
        style_hash=b64encode(sha256(style.encode()).digest()).decode(),
        report=report,
        filters=report.filters,
        timeline=browse.timeline(store, report.filters),
        examples={row["id"]: row for row in browse.exchange_rows(store, ids)} if with_prompts else None,
        at_us=clock.now_us(),
    )
