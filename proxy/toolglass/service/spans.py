"""Exports a span for each generation request over OTLP, with OpenTelemetry's GenAI names and no text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

if TYPE_CHECKING:
    from toolglass.store.write.exchanges import ExchangeRows

_ATTRIBUTES = {
    "gen_ai.provider.name": "stack",
    "gen_ai.request.model": "model",
    "gen_ai.usage.input_tokens": "prompt_tokens",
    "gen_ai.usage.output_tokens": "completion_tokens",
    "gen_ai.conversation.id": "episode_id",
    "http.response.status_code": "status",
    **{f"toolglass.{name}": name for name in ("exchange_id", "outcome", "blame", "channel", "run", "guard")},
}
_PATH = "/v1/traces"
_TIMEOUT_S = 5


class Spans:
    """They are sent from a thread, and dropped if the collector is away, so recording never waits for it."""

    def __init__(self, endpoint: str) -> None:
        exporter = OTLPSpanExporter(endpoint.rstrip("/").removesuffix(_PATH) + _PATH, timeout=_TIMEOUT_S)
        self._provider = TracerProvider(resource=Resource.create({"service.name": "toolglass"}))
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("toolglass")

    def add(self, batch: Sequence["ExchangeRows"]) -> None:
        for item in (one for one in batch if one.values["protocol"]):
            values, exchange = item.values, item.exchange
            found = {name: values[key] for name, key in _ATTRIBUTES.items() if values.get(key) is not None}
            found |= {"gen_ai.operation.name": "chat", "toolglass.flags": [flag for _, flag, _ in item.flags]}
            found |= (
                {"gen_ai.response.finish_reasons": [values["finish_reason"]]}
                if values["finish_reason"]
                else {}
            )
            parent = TraceContextTextMapPropagator().extract(dict(exchange.request_headers))
            start_ns = exchange.started_us * 1000
            name = f"chat {values['model'] or ''}".strip()
            span = self._tracer.start_span(name, parent, SpanKind.CLIENT, found, start_time=start_ns)
            if values["cause"]:
                span.set_attribute("error.type", values["cause"])
                span.set_status(StatusCode.ERROR)
            span.end(start_ns + int((exchange.duration_ms or 0) * 10**6))

    def close(self) -> None:
        self._provider.shutdown()
