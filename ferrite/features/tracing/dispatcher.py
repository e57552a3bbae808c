"""A dispatcher that reports what it does. Hosts without it carry no trace of tracing."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanKind

from ferrite.contracts.clock import Clock
from ferrite.contracts.dead_letters import DeadLetter
from ferrite.contracts.envelope import LOCAL, Envelope
from ferrite.contracts.messages import Event, shown_name
from ferrite.contracts.writes import Write
from ferrite.dispatch.chain import Endpoint
from ferrite.dispatch.dispatcher import Dispatcher
from ferrite.dispatch.outbox import Remote
from ferrite.dispatch.outcomes import Dead, Ended, Outcome, PutOff, Retrying
from ferrite.dispatch.registry import Registry
from ferrite.features.flow_control.batches import Events
from ferrite.features.tracing import names
from ferrite.features.tracing.backlog import Backlog
from ferrite.features.tracing.names import Attributes
from ferrite.features.tracing.telemetry import (
    Operation,
    Telemetry,
    ambient,
    carried_by,
    identity,
    stamp,
)

# Marks an envelope whose headers have its own context, and no longer its cause's.
_STAMPED = "_stamped"


class TracingDispatcher(Dispatcher):
    allows_shortcuts = False
    #: Held here, since its gauges refer to it only weakly.
    backlog: Backlog

    def __init__(self, registry: Registry, clock: Clock, *, telemetry: Telemetry) -> None:
        super().__init__(registry, clock)
        self.telemetry = telemetry
        self.observers.append(self)

    async def attempt(
        self,
        endpoint: Endpoint,
        envelope: Envelope,
        number: int,
        failures: int,
        completion: Write | None = None,
    ) -> Outcome:
        telemetry = self.telemetry
        attributes = _handling("process", endpoint) | {names.QUEUE: endpoint.lane.queue.name}
        details = identity(envelope) | {names.ATTEMPT: number}
        if envelope.origin != LOCAL:
            details[names.ORIGIN] = envelope.origin
        members = [envelope]
        if isinstance(envelope.message, Events):
            members = [each.envelope for each in envelope.message.members]
            details[names.BATCH_SIZE] = len(members)
        senders = [carried_by(each.headers) for each in members]
        # A batch has many senders, and so belongs to the trace of none of them.
        parent = senders[0] if len(senders) == 1 else Context()
        with telemetry.operation(
            SpanKind.CONSUMER, attributes, details, parent, telemetry.processing, senders
        ) as operation:
            telemetry.consumed.add(len(members), attributes)
            outcome = await super().attempt(endpoint, envelope, number, failures, completion)
            conclude(telemetry, operation, outcome)
        return outcome

    async def invoke(self, endpoint: Endpoint, envelope: Envelope, transaction: object) -> Any:
        run = partial(super().invoke, endpoint, envelope, transaction)
        return await self._invoked(endpoint, envelope, run)

    def call_nested(self, endpoint: Endpoint, envelope: Envelope) -> Awaitable[Any]:
        return self._invoked(endpoint, envelope, partial(endpoint.chain, envelope))

    async def _invoked(
        self, endpoint: Endpoint, envelope: Envelope, run: Callable[[], Awaitable[Any]]
    ) -> Any:
        telemetry, attributes = self.telemetry, _handling("invoke", endpoint)
        kind = SpanKind.INTERNAL if envelope.origin == LOCAL else SpanKind.SERVER
        parent = ambient(envelope.headers)
        with telemetry.operation(
            kind, attributes, identity(envelope), parent, telemetry.processing
        ):
            telemetry.consumed.add(1, attributes)
            try:
                return await run()
            except Exception as error:
                telemetry.failures.add(1, attributes | {names.ERROR_TYPE: type(error).__name__})
                raise

    @contextmanager
    def step(self, name: str, envelope: Envelope) -> Iterator[None]:
        attributes = names.operation("step", "process", shown_name(type(envelope.message)))
        # A step's name may hold an index or an id, so it stays out of the metrics.
        details = identity(envelope) | {names.STEP: name}
        with self.telemetry.operation(
            SpanKind.INTERNAL,
            attributes,
            details,
            ambient(envelope.headers),
            self.telemetry.stepping,
        ) as operation:
            operation.span.update_name(f"step {name}")
            yield

    def traced_remote(self, remote: Remote) -> Remote:
        telemetry = self.telemetry

        async def call(envelope: Envelope) -> Any:
            attributes = _sending(envelope) | {names.OPERATION: "invoke"}
            parent = ambient(envelope.headers)
            with telemetry.operation(
                SpanKind.CLIENT, attributes, identity(envelope), parent, telemetry.sending
            ):
                stamp(envelope)
                return await remote(envelope)

        return call

    async def emit(self, envelope: Envelope, transaction: object) -> None:
        telemetry, parent = self.telemetry, ambient(envelope.headers)
        with telemetry.operation(
            SpanKind.PRODUCER, _sending(envelope), identity(envelope), parent, telemetry.sending
        ):
            stamp(envelope)
            vars(envelope)[_STAMPED] = True
            await super().emit(envelope, transaction)

    # Every message that an attempt holds passes one of these two before it is packed or queued.

    async def check(self, envelope: Envelope) -> None:
        self.prepare(envelope)
        await super().check(envelope)

    def require_destinations(self, envelopes: Sequence[Envelope]) -> None:
        for envelope in envelopes:
            self.prepare(envelope)
        super().require_destinations(envelopes)

    def prepare(self, envelope: Envelope) -> None:
        if _STAMPED not in vars(envelope):
            vars(envelope)[_STAMPED] = True
            destination = shown_name(type(envelope.message))
            attributes = names.operation("create", "create", destination)
            parent = ambient(envelope.headers)
            span = self.telemetry.start(SpanKind.PRODUCER, attributes, identity(envelope), parent)
            stamp(envelope, trace.set_span_in_context(span, parent))
            span.end()

    def released(self, envelope: Envelope) -> None:
        self.telemetry.sent.add(1, _sending(envelope))

    def dead_lettered(self, letter: DeadLetter) -> None:
        attributes = {
            names.DESTINATION: letter.message_type,
            names.HANDLER: letter.destination,
            names.QUEUE: letter.queue,
            names.ERROR_TYPE: letter.error_type,
        }
        self.telemetry.dead_letters.add(1, attributes)


def conclude(telemetry: Telemetry, operation: Operation, outcome: Outcome) -> None:
    """Record how a background attempt ended."""
    if isinstance(outcome, Retrying | Dead):
        word = "dead" if isinstance(outcome, Dead) else "retry"
        operation.fail(outcome.error)
        telemetry.failures.add(1, operation.attributes)
    elif isinstance(outcome, PutOff):
        word = "put_off"
    else:
        word = "done" if outcome is Ended.COMMITTED else outcome.value
    operation.span.set_attribute(names.OUTCOME, word)


def _handling(name: str, endpoint: Endpoint) -> Attributes:
    destination = shown_name(endpoint.message_type)
    return names.operation(name, "process", destination) | {names.HANDLER: endpoint.name}


def _sending(envelope: Envelope) -> Attributes:
    name = "publish" if isinstance(envelope.message, Event) else "send"
    return names.operation(name, "send", shown_name(type(envelope.message)))
