"""The report as one HTML file, which loads nothing and runs nothing."""

from base64 import b64encode
from hashlib import sha256

from markupsafe import Markup

from toolglass.analysis.detail.exchange import ExchangeDetail
from toolglass.analysis.detail.wrote_and_got import wrote_and_got
from toolglass.analysis.reports.merging import merged
from toolglass.analysis.reports.report import Report
from toolglass.api import browse
from toolglass.api.store import Store
from toolglass.util import clock
from toolglass.util.resources import shipped
from toolglass.web.templates import render
from toolglass_adapters.wire.jsonio import JsonObject, load_object

_JSON_TYPES = {str: "string", bool: "boolean", list: "array", dict: "object", type(None): "null"}


def _call_shape(call: JsonObject) -> str:
    """A call with the types of its arguments in place of their values."""
    if (arguments := load_object(call["arguments"] or "")) is None:
        return f"{call['name']}(…)"
    kinds = (f"{name}: {_JSON_TYPES.get(type(value), 'number')}" for name, value in arguments.items())
    return f"{call['name']}({', '.join(kinds)})"


def _example(detail: ExchangeDetail, with_prompts: bool) -> JsonObject:
    both = wrote_and_got(detail.facts) if with_prompts and detail.exchange.response_body else None
    flags = [flag["flag"] for flag in detail.flags]
    return {"row": detail.row, "flags": flags, "calls": list(map(_call_shape, detail.calls)), "both": both}


def standalone_report(store: Store, report: Report, with_prompts: bool) -> str:
    """The report's HTML.

    A finding's evidence can quote a prompt or a reply, so it too is left out unless it is asked for.
    """
    style = (shipped("dashboards") / "static" / "toolglass.css").read_text(encoding="utf-8")
    cited = [one.worst.example_id for one in merged(report.findings)]
    return render(
        "standalone.html",
        style=Markup(style),
        style_hash=b64encode(sha256(style.encode()).digest()).decode(),
        report=report,
        timeline=browse.timeline(store, report.filters),
        examples={one: _example(store.show(one), with_prompts) for one in cited},
        with_prompts=with_prompts,
        at_us=clock.now_us(),
    )
