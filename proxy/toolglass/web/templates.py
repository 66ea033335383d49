"""The templates, and what they may call. Every value is escaped, and cannot reorder or hide text."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from toolglass.analysis.compare import wording
from toolglass.analysis.detail.highlight import against_gold
from toolglass.analysis.detail.task import has_succeeded, task_lines, task_standing
from toolglass.analysis.filters import NONE, Filters
from toolglass.analysis.reports import wording as report_words
from toolglass.analysis.reports.findings import Finding, stack_title
from toolglass.analysis.reports.incidents import Incident
from toolglass.analysis.reports.merging import merged
from toolglass.analysis.reports.rates import RATES
from toolglass.analysis.reports.terms import COMPARE_TERMS, terms_in
from toolglass.analysis.reports.wrong_answers import WRONG_ANSWER
from toolglass.analysis.stats.format import difference_words, with_interval
from toolglass.util import clock
from toolglass.util.jsonout import as_json
from toolglass.util.resources import shipped
from toolglass.util.text import clip, count, one_line, printable
from toolglass.verdicts.checks import FLAGS
from toolglass.web import charts, strips
from toolglass_adapters.model.codes import FlagName


@dataclass(frozen=True, slots=True)
class Links:
    """Makes links to the exchanges behind a number, within the scope that it was counted in."""

    scope: Filters
    whole: Filters | None = None
    """What was asked for, if `scope` may have been cut down to the latest traffic."""

    def __call__(
        self, key: Mapping[str, str | None] | None = None, *, of_tasks: bool = False, **more: object
    ) -> str:
        """With `of_tasks`, it leads to a list of episodes, since a task is one."""
        scope = self.scope
        chosen: dict[str, object] = {"run": scope.runs, "model": scope.models, "channel": scope.channels}
        chosen |= scope.senders
        chosen |= {
            name: at_us and clock.iso(at_us)
            for name, at_us in (("since", scope.since_us), ("until", scope.until_us))
        }
        chosen |= {name: value or NONE for name, value in (key or {}).items()}
        return url("/episodes" if of_tasks else "/exchanges", **chosen | {"counted": 1} | more)

    def during(self, start_us: int, length_us: int, **more: object) -> str:
        scope, end_us = self.scope, start_us + length_us
        narrowed = replace(
            scope, since_us=max(start_us, scope.since_us or 0), until_us=min(end_us, scope.until_us or end_us)
        )
        return Links(narrowed)(None, of_tasks=False, **more)

    @property
    def is_cut(self) -> bool:
        return self.whole not in (None, self.scope)

    def incident(self, incident: Incident) -> str:
        times = {
            "since": incident.started_at,
            "until": incident.ended_at and clock.iso(clock.stored_us(incident.ended_at) + 1),
        }
        return Links(self.whole or self.scope)(
            incident.scope.names, of_tasks=False, cause=incident.cause, **times
        )

    def finding(self, finding: Finding) -> str:
        """To all its exchanges, so that the oldest is its first."""
        if self.whole:
            return Links(self.whole).finding(finding)
        key = {
            name: getattr(finding, name) for name in ("stack", "stack_version", "model", "channel", "replay")
        }
        if finding.cause == FlagName.WRONG_PATH:
            return self(key, cause=finding.cause, counted=None)
        if finding.code == WRONG_ANSWER:
            return self(
                key,
                of_tasks=finding.counts_tasks,
                wrong=1,
                needs=finding.tool or NONE,
                task=finding.counts_tasks or None,
            )
        if not finding.is_cause:
            return self(key, flag=finding.code)
        return self(key, cause=finding.cause, blame=finding.blame)


def url(path: str, /, **parameters: object) -> str:
    """A list gives its parameter once for each value."""
    given = {name: value for name, value in parameters.items() if value is not None and value != ""}
    query = urlencode(given, doseq=True, errors="replace")
    return f"{path}?{query}" if query else path


def exchange_path(exchange_id: str) -> str:
    return "/exchanges/" + quote(exchange_id, safe="")


def episode_path(episode_id: str) -> str:
    return "/episodes/" + quote(episode_id, safe="")


def _time(value: int | str | datetime) -> str:
    return clock.as_shown(value if isinstance(value, int) else clock.stored_us(value))


def _duration(ms: float | None) -> str:
    return "" if ms is None else f"{ms:,.0f} ms" if ms < 1000 else f"{ms / 1000:,.1f} s"


def _with_code(text: str) -> Markup:
    """What is between backticks is set as code. All of it is still escaped."""
    parts = [escape(printable(part)) for part in text.split("`")]
    if len(parts) % 2 == 0:
        return Markup("`").join(parts)
    return Markup().join(
        Markup("<code>%s</code>") % part if index % 2 else part for index, part in enumerate(parts)
    )


def _inert(value: Any) -> Any:
    return "" if value is None else printable(value) if type(value) is str else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(shipped("dashboards") / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_inert,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(url=url, count=count, charts=charts, words=report_words, wording=wording)
    environment.globals.update(with_interval=with_interval, difference_words=difference_words)
    environment.globals.update(merged=merged, terms_in=terms_in, COMPARE_TERMS=COMPARE_TERMS, strips=strips)
    environment.globals.update(FLAGS=FLAGS, RATES=RATES, NONE=NONE)
    environment.filters.update(
        time=_time, iso=clock.iso, duration=_duration, with_code=_with_code, clip=clip, one_line=one_line
    )
    environment.filters.update(
        json=partial(as_json, indent=None),
        stack=stack_title,
        spaced=lambda name: name.replace("_", " "),
        thousands="{:,}".format,
    )
    environment.filters.update(page=exchange_path, against_gold=against_gold, episode_page=episode_path)
    environment.filters.update(
        has_succeeded=has_succeeded, task_lines=task_lines, task_standing=task_standing
    )
    return environment


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)
