"""Exports a span for each generation request over OTLP, with OpenTelemetry's GenAI names and no text."""

from collections.abc import Sequence
from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from toolglass.store.db.rows import ExchangeRows

_PATH = "/v1/traces"
_TIMEOUT_S = 5


def _attributes(item: ExchangeRows) -> dict[str, Any]:
    verdict, exchange = item.verdict, item.exchange
    found = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": verdict.stack,
        "gen_ai.request.model": verdict.model,
        "gen_ai.usage.input_tokens": verdict.prompt_tokens,
        "gen_ai.usage.output_tokens": verdict.completion_tokens,
        "gen_ai.conversation.id": item.episode_id,
        "gen_ai.response.finish_reasons": [verdict.finish_reason] if verdict.finish_reason else None,
        "http.response.status_code": exchange.status,
        "error.type": verdict.cause,
        "toolglass.exchange_id": exchange.id,
        "toolglass.outcome": verdict.outcome,
        "toolglass.blame": verdict.blame,
        "toolglass.channel": exchange.channel,
        "toolglass.client": exchange.client,
        "toolglass.replica": exchange.replica,
        "toolglass.harness": verdict.harness,
        "toolglass.stack_version": verdict.stack_version,
        "toolglass.run": exchange.run,
        "toolglass.guard": item.guard.guard if item.guard else None,
        "toolglass.flags": [one.flag for one in item.flags],
    }
    return {name: value for name, value in found.items() if value is not None}


class Spans:
    """Exports spans to a collector.

    They are sent from a thread, and dropped if the collector is away, so recording never waits for it.
    """

    def __init__(self, endpoint: str) -> None:
        exporter = OTLPSpanExporter(endpoint.rstrip("/").removesuffix(_PATH) + _PATH, timeout=_TIMEOUT_S)
        self._provider = TracerProvider(resource=Resource.create({"service.name": "toolglass"}))
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("toolglass")

    def add(self, batch: Sequence[ExchangeRows]) -> None:
        for item in (one for one in batch if one.verdict.protocol):
            exchange, name = item.exchange, f"chat {item.verdict.model or ''}".strip()
            parent = TraceContextTextMapPropagator().extract(dict(exchange.request_headers))
            start_ns = exchange.started_us * 1000
            span = self._tracer.start_span(
                name, parent, SpanKind.CLIENT, _attributes(item), start_time=start_ns
            )
            if item.verdict.cause:
                span.set_status(StatusCode.ERROR)
            span.end(start_ns + int((exchange.duration_ms or 0) * 10**6))

    def close(self) -> None:
        self._provider.shutdown()
