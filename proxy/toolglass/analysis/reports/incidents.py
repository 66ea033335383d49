"""An incident as users see it, with what changed just before it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from toolglass.analysis.incidents.scopes import Scope
from toolglass.analysis.reports.findings import what_happened
from toolglass.util import clock
from toolglass.util.text import capitalised, count, first_few, one_line

WATCHED = {
    "stack_version": "the stack's version",
    "model_digest": "the model's digest",
    "template_hash": "the template",
    "harness": "the harness",
    "toolset": "the tool list",
}
_NEARLY_ALL = 0.8
_NAME_CHARS = 40


@dataclass(frozen=True, slots=True)
class Incident:
    """A cause of failure that became more frequent within a scope. None in the scope stands for all."""

    id: str
    cause: str
    blame: str
    model: str | None
    upstream: str | None
    replica: str | None
    client: str | None
    harness: str | None
    started_at: str
    ended_at: str | None
    """None while it goes on."""
    rate_before: float
    episodes_before: int
    rate_since: float
    episodes_since: int
    changed: str | None
    """What changed just before it began."""
    stack_version: str | None
    """That of its failures, if they agree on one."""
    clients: list[str]
    """The named clients that were using the scope."""
    example_id: str
    has_no_traffic: bool
    """Whether it ended because its scope had no more traffic."""

    @property
    def scope(self) -> Scope:
        return Scope(self.model, self.upstream, self.replica, self.client, self.harness)

    @property
    def headline(self) -> str:
        started = shown_time(self.started_at)
        if self.ended_at is None:
            return f"An incident has been going on since {started}, for {self.scope}."
        why = ", when its traffic stopped" if self.has_no_traffic else ""
        return (
            f"An incident for {self.scope} began at {started}, and ended at {shown_time(self.ended_at)}{why}."
        )

    def details(self) -> Iterator[str]:
        share = f"{self.rate_since:.0%} of {count(self.episodes_since, 'episode')}"
        yield capitalised(what_happened(self.cause, share))
        yield f"Before, it was {self.rate_before:.1%} of {self.episodes_before:,}."
        is_open = self.blame == "undetermined"
        yield (
            "The traffic does not show whose fault that is."
            if is_open
            else f"That is the {self.blame}'s fault."
        )
        if self.changed:
            yield f"Just before, {self.changed}."
        elif self.stack_version:
            yield f"The stack's version is {self.stack_version}."
        if self.clients and not self.client:
            yield f"The clients there are {first_few(self.clients, 10)}."

    def __str__(self) -> str:
        return " ".join([self.headline, *self.details()])


def shown_time(at: str) -> str:
    return f"{clock.as_shown(clock.stored_us(at))} UTC"


def usual_value(rows: Sequence[Mapping[Any, Any]], name: str) -> str | None:
    """The one that nearly all of the rows that know it have."""
    values = Counter[str](row[name] for row in rows if row[name])
    return next((value for value, n in values.most_common(1) if n >= _NEARLY_ALL * values.total()), None)


def changes_before(
    failures: Sequence[Mapping[Any, Any]], earlier: Sequence[Mapping[Any, Any]], lately: int
) -> str | None:
    """What the failures share that is new. Of `earlier`, the newest first, `lately` may have it too."""
    found = []
    for name, title in WATCHED.items():
        now = usual_value(failures, name)
        if now is None or any(row[name] == now for row in earlier[lately:]):
            continue
        if others := Counter(row[name] for row in earlier if row[name] not in (None, now)):
            old, new = (one_line(value, _NAME_CHARS) for value in (others.most_common(1)[0][0], now))
            found.append(f"{title} changed from {old} to {new}")
    return ", and ".join(found) or None
