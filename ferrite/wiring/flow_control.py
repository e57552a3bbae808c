"""Wiring pauses, capabilities, breakers, limits and batches to the worker."""

from collections.abc import Sequence
from types import NoneType

from ferrite.contracts.envelope import Envelope
from ferrite.contracts.lifetime import Part
from ferrite.contracts.messages import Event
from ferrite.dispatch.chain import Endpoint, Handler
from ferrite.dispatch.injection import Argument, FromEnvelope, Provider
from ferrite.durability.heartbeat import Heartbeat
from ferrite.durability.jobs import Consumer
from ferrite.durability.runtime import Durability
from ferrite.features.flow_control.batches import Batcher, envelopes_of
from ferrite.features.flow_control.breakers import QueueBreakers, guard_listeners
from ferrite.features.flow_control.limits import Limiter
from ferrite.features.flow_control.placement import Placement
from ferrite.features.flow_control.queues import Queues
from ferrite.features.flow_control.settings import Batch
from ferrite.wiring.annotations import has_field, show
from ferrite.wiring.assembly import ADD_A_STORE, ENVELOPE, Assembly
from ferrite.wiring.signatures import read_signature


def offer_envelopes(assembly: Assembly) -> None:
    """Before `Assembly.wire`: let a batch handler ask for its events' envelopes."""
    assembly.services.add_built_in(list[Envelope], FromEnvelope(envelopes_of))


def listener_breakers(assembly: Assembly) -> list[Part]:
    """Before any consumer is made. These need no store, since the broker keeps what waits."""
    settings = {each.uri: each.breaker for each in assembly.spec.listeners if each.breaker}
    return [guard_listeners(assembly.dispatcher, settings)] if settings else []


def attach_flow_control(assembly: Assembly, durability: Durability | None) -> "FlowControl | None":
    """After `Assembly.wire`, and before any handler has its consumer."""
    for handler in assembly.specs:
        _check_durable(assembly, handler)
        _check_batch(assembly, handler)
        _check_keys(assembly, handler)
    return FlowControl(assembly, durability) if durability else None


class FlowControl:
    def __init__(self, assembly: Assembly, durability: Durability) -> None:
        self._assembly = assembly
        self.queues = Queues(durability, assembly.queues)
        self.placement = Placement(durability.worker, assembly.queues)
        self._limiter = Limiter(durability)
        self._breakers = QueueBreakers(durability, assembly.spec.breakers)
        self._consumers = durability.worker.consumers
        #: Tells the other hosts what this one serves.
        self.heartbeat = Heartbeat(durability.worker, self.placement.serves)
        self._batchers: dict[Handler, Batcher] = {}
        for handler, spec in assembly.specs.items():
            if handler in assembly.batched:
                batch, blind = spec.batch or Batch(), _ignores_headers(handler)
                self._batchers[handler] = Batcher(
                    assembly.dispatcher, durability, batch, handler.lane, blind
                )
        durability.handlers.adapters.append(self._adapt)

    def finish(self) -> list[Part]:
        """Once routes have their consumers too: give the parts to start."""
        for consumer in self._consumers.values():
            self._breakers.guard(consumer)
        return [self._limiter, self._breakers, *self._batchers.values()]

    def _adapt(self, endpoint: Endpoint, consumer: Consumer) -> Consumer:
        spec = self._assembly.specs[endpoint.handler]
        if batcher := self._batchers.get(endpoint.handler):
            consumer = batcher.adapt(endpoint, consumer)
        if spec.limits:
            self._limiter.limit(endpoint, consumer, spec.limits)
        self._breakers.guard(consumer)
        if spec.requires:
            self.placement.require(consumer.addresses, spec.requires)
        return consumer


def _ignores_headers(handler: Handler) -> bool:
    """Whether it can neither read a batch's headers nor pass them on to a cascade."""
    returns = read_signature(handler.fn, []).returns
    return returns in (None, NoneType) and not _reads_envelope(handler.arguments)


def _reads_envelope(arguments: Sequence[Argument]) -> bool:
    for each in arguments:
        if isinstance(each.source, Provider):
            if _reads_envelope(each.source.arguments):
                return True
        # The store's connection is made from ENVELOPE, and list[Envelope] has each event's own.
        elif (
            isinstance(each.source, FromEnvelope)
            and each is not ENVELOPE
            and each.source.read is not envelopes_of
        ):
            return True
    return False


def _check_durable(assembly: Assembly, handler: Handler) -> None:
    spec, queue = assembly.specs[handler], handler.lane.queue
    asked = {
        "Requiring a capability": spec.requires,
        "A limit": spec.limits,
        "A batch handler": handler in assembly.batched,
        "A circuit breaker": queue.name in assembly.spec.breakers,
    }
    fix = ADD_A_STORE
    if assembly.spec.store is not None:
        fix = f"use a durable queue: {queue.name!r} has durable=False."
    for what, wanted in asked.items():
        if wanted and not queue.durable:
            assembly.report(f"{what} needs a message store, where work waits.", handler.where, fix)


def _check_batch(assembly: Assembly, handler: Handler) -> None:
    spec, where = assembly.specs[handler], handler.where
    if handler not in assembly.batched:
        if spec.batch is not None:
            fix = f"annotate the first parameter list[{show(next(iter(handler.takes)))}]."
            assembly.report("batch= is for a handler that takes a list of events.", where, fix)
        return
    for kind in handler.takes:
        if not issubclass(kind, Event):
            what = f"Only events come in batches, and {show(kind)} has a reply to give."
            assembly.report(what, where, "take one at a time, or make it an Event.")
    if spec.limits:
        what = "A limit counts single messages, so a batch handler cannot have one."
        assembly.report(what, where, "put the handler on a queue with concurrency= instead.")
    for each in handler.arguments:
        if isinstance(each.source, Provider) and not each.source.shared:
            what = f"Parameter `{each.name}` belongs to one message, and a batch has many."
            assembly.report(what, where, "take one event at a time.")
    for layer in assembly.inner_middleware:
        if any(layer.applies(kind, handler) for kind in handler.takes):
            what = f"The {layer.name} follows one message, and a batch has many."
            assembly.report(what, where, "take one event at a time.")


def _check_keys(assembly: Assembly, handler: Handler) -> None:
    for limit in assembly.specs[handler].limits:
        for kind in handler.takes if isinstance(limit.key, str) else ():
            if not has_field(kind, name := str(limit.key).partition(".")[0]):
                assembly.report(
                    f"{show(kind)} has no field {name!r} for a limit's key.",
                    handler.where,
                    "name one of its fields, or give key= a function of the message.",
                )
