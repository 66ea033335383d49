"""Prometheus metrics. The recorder counts verdicts, and the admin port adds what only it can see."""

from collections import Counter as Occurrences
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric

from toolglass_adapters.model.codes import Blame, Outcome

if TYPE_CHECKING:
    from toolglass.analysis.reports.incidents import Incident
    from toolglass.store.db.rows import ExchangeRows

CONTENT_TYPE = b"text/plain; version=0.0.4; charset=utf-8"
MOST_MODELS = 50
OTHER = "other"
_SETUP = ("upstream", "model", "channel")
_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)
_LONGEST_NAME = 100
_SOURCE = ("upstream", "model", "replica", "client", "stack_version")
_INCIDENT = ("cause", "blame", "model", "upstream", "replica", "client", "harness")
MOST_SOURCES, _MOST_INCIDENTS = 500, 50


class VerdictMetrics:
    def __init__(self, channels: Sequence[str]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = CollectorRegistry()
        self._channels, self._models = set(channels), set[str]()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"toolglass_{name}", meaning, (*_SETUP, *labels), registry=registry)

        def seconds(name: str, meaning: str) -> Histogram:
            return Histogram(
                f"toolglass_{name}_seconds", meaning, _SETUP, registry=registry, buckets=_SECONDS
            )

        self._counters = {
            "exchanges": counter("exchanges", "Exchanges that were recorded.", "outcome", "blame"),
            "flags": counter("flags", "Flags that were raised.", "flag"),
            "tokens": counter("tokens", "Tokens, where the stack reported them.", "kind"),
            "guard": counter("guard_decisions", "What the guard decided.", "decision"),
        }
        self._sources: set[tuple[str, ...]] = set()
        self._tool_requests = Counter(
            "toolglass_tool_requests",
            "Requests that count in rates, by who sent them, who answered, and whose fault a failure was.",
            (*_SOURCE, "blame"),
            registry=registry,
        )
        self._incidents = Gauge(
            "toolglass_incident_open", "1 for each incident that goes on.", _INCIDENT, registry=registry
        )
        self._times = {
            "first_byte_ms": seconds(
                "first_byte", "From the start of a generation request to its reply's first byte."
            ),
            "duration_ms": seconds(
                "duration", "From the start of a generation request to its reply's last byte."
            ),
        }

    def _model(self, item: "ExchangeRows") -> str:
        """The `model` label of an exchange.

        Clients choose names, so their number is capped. One that the stack did not know takes no place.
        """
        name = (item.verdict.model or "")[:_LONGEST_NAME]
        known = item.exchange.status == 200 or item.verdict.outcome == Outcome.GATED
        if name and known and len(self._models) < MOST_MODELS:
            self._models.add(name)
        return name if name in self._models or not name else OTHER

    def add(self, batch: Sequence["ExchangeRows"]) -> None:
        by_setup: dict[tuple[str, ...], list[ExchangeRows]] = defaultdict(list)
        for item in batch:
            if not (exchange := item.exchange).probe and not exchange.replay_of:
                channel = exchange.channel if exchange.channel in self._channels else OTHER
                by_setup[exchange.upstream or "", self._model(item), channel].append(item)
        for setup, items in by_setup.items():
            self._add_alike(setup, items)
            self._add_by_source(setup[0], setup[1], items)

    def set_incidents(self, incidents: Sequence["Incident"]) -> None:
        self._incidents.clear()
        for one in incidents[:_MOST_INCIDENTS]:
            self._incidents.labels(*((getattr(one, name) or "")[:_LONGEST_NAME] for name in _INCIDENT)).set(1)

    def _add_by_source(self, upstream: str, model: str, items: list["ExchangeRows"]) -> None:
        """Replicas come and go, so past a limit new sources are counted together."""
        found = Occurrences(
            (
                item.exchange.replica,
                item.exchange.client,
                item.verdict.stack_version,
                item.verdict.cause and item.verdict.blame,
            )
            for item in items
            if item.verdict.counted
        )
        for (*names, blame), number in found.items():
            source = (upstream, model, *((name or "")[:_LONGEST_NAME] for name in names))
            if source not in self._sources:
                if len(self._sources) >= MOST_SOURCES:
                    source = (upstream, model, OTHER, OTHER, OTHER)
                self._sources.add(source)
                for (
                    party
                ) in Blame:  # a series that is born with its first failure would hide it from `increase`
                    self._tool_requests.labels(*source, party)
            self._tool_requests.labels(*source, blame or "none").inc(number)

    def _add_alike(self, setup: tuple[str, ...], items: list["ExchangeRows"]) -> None:
        generated = [item for item in items if item.verdict.protocol]
        counts = Occurrences[tuple[str, ...]](
            [("exchanges", item.verdict.outcome, item.verdict.blame or "none") for item in items]
        )
        counts.update([("flags", one.flag) for item in items for one in item.flags])
        counts.update([("guard", item.guard.guard) for item in items if item.guard])
        if generated:
            counts["tokens", "prompt"] = sum([item.verdict.prompt_tokens or 0 for item in items])
            counts["tokens", "completion"] = sum([item.verdict.completion_tokens or 0 for item in items])
        for (name, *labels), number in counts.items():
            self._counters[name].labels(*setup, *labels).inc(number)
        for name, histogram in self._times.items():
            times = [getattr(item.exchange, name) for item in generated if not item.exchange.own_reply]
            if times := [ms for ms in times if ms is not None]:
                observe = histogram.labels(*setup).observe
                for ms in times:
                    observe(ms / 1000)

    def text(self) -> str:
        return generate_latest(self._registry).decode()


@dataclass(frozen=True, slots=True)
class RelayGauges:
    in_flight: int
    lost: int
    recorder_ready: bool
    spool_bytes: int

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(
            "toolglass_requests_in_flight", "Requests that are being relayed.", self.in_flight
        )
        yield CounterMetricFamily(
            "toolglass_records_lost", "Exchanges that could not be spooled. It should stay 0.", self.lost
        )
        yield GaugeMetricFamily(
            "toolglass_recorder_up", "1 if the recorder runs and has its database.", self.recorder_ready
        )
        yield GaugeMetricFamily(
            "toolglass_spool_backlog_bytes", "The size of the spool's files.", self.spool_bytes
        )

    def text(self) -> bytes:
        return generate_latest(self)
