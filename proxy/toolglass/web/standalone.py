"""The report as one HTML file, which loads nothing and runs nothing."""

from base64 import b64encode
from collections.abc import Mapping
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
from toolglass_adapters.model.turn import Tool
from toolglass_adapters.wire.jsonio import JsonObject, as_object, load_object

_JSON_TYPES = {str: "string", bool: "boolean", list: "array", dict: "object", type(None): "null"}


def _call_shape(call: JsonObject, tools: Mapping[str, Tool]) -> str:
    """A call with types in place of its values. A name that was not offered is the model's own text too."""
    if (tool := tools.get(call["name"])) is None:
        return "(a tool that was not offered)"
    if (arguments := load_object(call["arguments"] or "")) is None:
        return f"{tool.name}(…)"
    offered = as_object(as_object(tool.schema).get("properties"))
    kinds = (
        f"{name if name in offered else '(not offered)'}: {_JSON_TYPES.get(type(value), 'number')}"
        for name, value in arguments.items()
    )
    return f"{tool.name}({', '.join(kinds)})"


def _example(detail: ExchangeDetail, with_prompts: bool) -> JsonObject:
    both = wrote_and_got(detail.facts) if with_prompts and detail.exchange.response_body else None
    calls = [_call_shape(call, detail.facts.request.tools) for call in detail.calls]
    flags = [flag["flag"] for flag in detail.flags]
    return {"row": detail.row, "flags": flags, "calls": calls, "both": both}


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
