"""Storing results, signals and frames as JSON of their declared types."""

from typing import Any

from ferrite.contracts.envelope import Envelope
from ferrite.contracts.errors import EncodingError, WiringError
from ferrite.contracts.messages import Command, Message, require_kind, wire_names
from ferrite.contracts.writes import NewDelivery
from ferrite.durability.hidden import hidden_within
from ferrite.durability.parcels import Packer, naming_fix
from ferrite.features.workflows.marks import marked
from ferrite.features.workflows.raised import subclasses
from ferrite.features.workflows.storage import Storage


def encode(packer: Packer, value: Any, kind: Any) -> bytes:
    body = packer.encode(value, kind, packer.json)
    if value is None:
        _require_optional(packer, kind)
    return body


def decode(packer: Packer, body: bytes, kind: Any) -> Any:
    value = packer.decode(body, kind)
    if value is None:
        _require_optional(packer, kind)
    return value


def _require_optional(packer: Packer, kind: Any) -> None:
    # The codec lets None through for every type.
    if kind not in (Any, object, type(None)):
        try:
            packer.json.adapter(list[kind]).validate_python([None])
        except ValueError:
            raise EncodingError(f"None is not a {getattr(kind, '__name__', kind)}.") from None


def secrecy(kind: Any) -> dict[str, Any]:
    """Details that name a type's secret fields, for tools that see its values only as JSON."""
    return {"hidden": sorted(names)} if (names := hidden_within(kind)) else {}


def signal_names(kind: type) -> tuple[str, ...]:
    """What a signal of this class is stored as, and then what else it may have been."""
    return wire_names(kind) or (kind.__name__,)


def message_type(storage: Storage, wire_name: str) -> type | None:
    """The class with this wire name, if this process has one."""
    known = storage.outbox.handlers.types.get(wire_name)
    return known or {n: k for k in subclasses(Message) for n in wire_names(k)}.get(wire_name)


async def first_delivery(storage: Storage, envelope: Envelope, call: str) -> NewDelivery:
    """The delivery that starts a run of the envelope's command."""
    require_kind(envelope.message, call, Command)
    kind, outbox = type(envelope.message), storage.outbox
    own, names = storage.dispatcher.registry[kind], wire_names(kind)
    if own and own[0].handler not in storage.workflows:
        raise WiringError(
            f"{call} got {kind.__name__}, whose handler {own[0].handler.where} is not a workflow. "
            "Give it a `flow: Flow` parameter, or use bus.send()."
        )
    if not names:
        raise EncodingError(f"{kind.__name__} has no wire name. Fix: {naming_fix(kind)}")
    await storage.dispatcher.check(envelope)
    targets = outbox.subscriptions.targets(names, own)
    if not targets:  # It has only a route, and a run cannot leave its store.
        raise storage.dispatcher.registry.no_handler(kind)
    storage.dispatcher.prepare(envelope)
    now, target = storage.clock.time(), targets[0]
    parcel = marked(outbox._parcel(envelope))
    due = envelope.options.due(now)
    return NewDelivery(parcel, target.address, target.destination, target.queue, due)
