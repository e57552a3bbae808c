"""The tracer and the instruments, and the trace context's way through headers."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from time import perf_counter
from types import MappingProxyType

from opentelemetry import context, metrics, propagate, trace
from opentelemetry.context import Context
from opentelemetry.metrics import Histogram, MeterProvider
from opentelemetry.trace import Link, Span, SpanKind, StatusCode, TracerProvider

from ferrite.contracts.envelope import Envelope
from ferrite.features.tracing import names
from ferrite.features.tracing.names import Attributes


class Operation:
    """A span, with the attributes under which its duration will be recorded."""

    __slots__ = ("attributes", "span")

    def __init__(self, span: Span, attributes: Attributes) -> None:
        self.span = span
        self.attributes = attributes

    def fail(self, error: BaseException) -> None:
        kind = type(error).__name__
        self.attributes = {**self.attributes, names.ERROR_TYPE: kind}
        if self.span.is_recording():
            self.span.set_attribute(names.ERROR_TYPE, kind)
            self.span.set_status(StatusCode.ERROR, kind)
            try:
                self.span.record_exception(error)
            except Exception:  # Its str() raised, which must not change the attempt's outcome.
                self.span.add_event("exception", {"exception.type": kind})


class Telemetry:
    def __init__(self, tracers: TracerProvider | None, meters: MeterProvider | None) -> None:
        self.tracer = trace.get_tracer("ferrite", tracer_provider=tracers)
        self.meters = meters
        self.meter = meter = metrics.get_meter("ferrite", meter_provider=meters)
        self.sent = meter.create_counter(names.SENT, "{message}", "Messages published or sent")
        self.consumed = meter.create_counter(names.CONSUMED, "{message}", "Attempts and invokes")
        self.failures = meter.create_counter(names.FAILURES, "{attempt}", "Attempts that failed")
        self.dead_letters = meter.create_counter(
            names.DEAD_LETTERS, "{message}", "Deliveries that failed for good"
        )
        self.sending = self._histogram(names.SEND_DURATION, "Time to store or send a message")
        self.processing = self._histogram(names.PROCESS_DURATION, "Time to handle and commit")
        self.stepping = self._histogram(names.STEP_DURATION, "Time to run and store a step")

    def _histogram(self, name: str, description: str) -> Histogram:
        return self.meter.create_histogram(
            name, "s", description, explicit_bucket_boundaries_advisory=names.BUCKETS
        )

    def start(
        self,
        kind: SpanKind,
        attributes: Attributes,
        details: Attributes,
        parent: Context,
        senders: Iterable[Context] = (),
    ) -> Span:
        name = f"{attributes[names.OPERATION]} {attributes[names.DESTINATION]}"
        linked = (trace.get_current_span(each).get_span_context() for each in senders)
        links = [Link(each) for each in linked if each.is_valid]
        return self.tracer.start_span(name, parent, kind, attributes | details, links)

    @contextmanager
    def operation(
        self,
        kind: SpanKind,
        attributes: Attributes,
        details: Attributes,
        parent: Context,
        duration: Histogram,
        senders: Iterable[Context] = (),
    ) -> Iterator[Operation]:
        """Run a block as the current span, and time it."""
        operation = Operation(self.start(kind, attributes, details, parent, senders), attributes)
        token = context.attach(trace.set_span_in_context(operation.span, parent))
        began = perf_counter()
        try:
            yield operation
        except Exception as error:
            operation.fail(error)
            raise
        finally:
            duration.record(perf_counter() - began, operation.attributes)
            context.detach(token)
            operation.span.end()


def identity(envelope: Envelope) -> Attributes:
    return {names.MESSAGE_ID: envelope.id, names.CORRELATION_ID: envelope.correlation_id}


def carried_by(headers: Mapping[str, str]) -> Context:
    return propagate.extract(headers, Context())


def ambient(headers: Mapping[str, str]) -> Context:
    """The caller's context. Outside any span, the caller may have passed one in the headers."""
    current = context.get_current()
    if not headers or trace.get_current_span(current).get_span_context().is_valid:
        return current
    return propagate.extract(headers, current)


def stamp(envelope: Envelope, carried: Context | None = None) -> None:
    """Put a context, by default the current one, in place of any that the message inherited."""
    fresh: dict[str, str] = {}
    propagate.inject(fresh, carried)
    if fresh:
        kept = {name: value for name, value in envelope.headers.items() if name != "tracestate"}
        envelope.headers = MappingProxyType(kept | fresh)
