"""Wiring a message store into a host, and checking what storing a message demands."""

from collections import defaultdict
from functools import partial
from typing import Any

from ferrite.contracts.envelope import Envelope
from ferrite.contracts.messages import Command, Event, wire_names
from ferrite.contracts.store import MessageStore
from ferrite.dispatch.injection import Provider
from ferrite.dispatch.scope import scope_of
from ferrite.durability.outbox import StoreOutbox
from ferrite.durability.parcels import Packer
from ferrite.durability.runtime import Durability
from ferrite.durability.subscriptions import declared_by
from ferrite.wiring.annotations import class_of, show
from ferrite.wiring.assembly import ENVELOPE, Assembly


def attach_store(assembly: Assembly, store: MessageStore, packer: Packer) -> Durability:
    """Before `Assembly.wire`: offer the store's transactions to handlers."""
    durability = Durability(assembly.dispatcher, store, packer)
    assembly.dispatcher.outbox = durability.outbox
    for asked, kind in store.resources.items():
        make = partial(_resource, durability.outbox, kind)
        assembly.services.add_built_in(asked, Provider(make, "async", [ENVELOPE], True))
    assembly.services.advice.append(_advice)
    return durability


def _check_own_sessions(assembly: Assembly, store: MessageStore) -> None:
    for key, where in assembly.services.origins.items():
        if _driver(key) == "sqlalchemy" and key not in store.resources:
            what = f"Your own {show(key)} would commit apart from the message store."
            assembly.report(what, where, _advice(key) or "")


async def _resource(outbox: StoreOutbox, kind: type, envelope: Envelope) -> Any:
    return await (await outbox.transaction_of(scope_of(envelope))).resource(kind)


def _driver(key: Any) -> str | None:
    """The library of a connection or session type, found without importing any."""
    for base in getattr(class_of(key), "__mro__", ()):
        name = f"{base.__module__.partition('.')[0]}.{base.__name__}"
        if name in ("asyncpg.Connection", "aiosqlite.Connection", "sqlalchemy.AsyncSession"):
            return name.partition(".")[0]
    return None


def _advice(key: Any) -> str | None:
    return _driver(key) and (
        "let the store supply it, with no provider of your own: asyncpg.Connection on PostgreSQL, "
        "aiosqlite.Connection on SQLite, or AsyncSession once the store has "
        "sessions=async_sessionmaker(engine). For another database, use a typing.NewType."
    )


def subscribe(assembly: Assembly, durability: Durability) -> None:
    """After `Assembly.wire`: check the messages that will be stored, and consume them."""
    _check_own_sessions(assembly, durability.store)
    named = assembly.message_types()
    sent = {kind for handler in assembly.specs for kind in handler.emits}
    for kind, where in named.items():
        endpoints = [each for each in assembly.registry[kind] if each.lane.queue.durable]
        if wire_names(kind):
            if issubclass(kind, Command | Event):
                check_encodable(assembly, durability.packer, kind, where)
                durability.handlers.learn(kind)
        # A command may be for `invoke` alone, unless some handler says that it sends it.
        elif endpoints and not kind.__subclasses__() and (issubclass(kind, Event) or kind in sent):
            assembly.report_unnamed(kind, where)
    # A subscriber of a base class subscribes to each named subclass.
    bases = [
        kind for handler in assembly.specs for kind in handler.takes if issubclass(kind, Event)
    ]
    subclasses = {wire_names(k)[0]: k for base in bases for k in named_classes(base)}
    for name, kind in subclasses.items():
        if name not in durability.handlers.types:
            durability.handlers.learn(kind)
    _check_names(assembly, {*named, *subclasses.values()})


def check_encodable(assembly: Assembly, packer: Packer, kind: Any, where: str) -> None:
    if packer.writer is not packer.json:
        return
    try:
        packer.json.adapter(kind)
    except Exception as error:
        fields = getattr(kind, "__dataclass_fields__", {}).values()
        bad = [field.name for field in fields if not _has_schema(packer, field.type)]
        assembly.report(
            f"{show(kind)}{''.join(f'.{name}' for name in bad[:1])} cannot be encoded: "
            f"{str(error).splitlines()[0].partition('. ')[0]}.",
            where,
            "make it a dataclass or pydantic model whose fields have types that pydantic knows.",
        )


def _has_schema(packer: Packer, annotation: Any) -> bool:
    try:
        return isinstance(annotation, str) or bool(packer.json.adapter(annotation))
    except Exception:
        return False


def named_classes(kind: Any) -> list[type]:
    """The class and, for an event, its subclasses: those with a wire name, the latest of each.

    dataclass(slots=True) and reloading both leave an old class behind.
    """
    children = kind.__subclasses__() if issubclass(kind, Event) else ()
    found = [*(each for child in children for each in named_classes(child)), kind]
    return [*{wire_names(each)[0]: each for each in found if wire_names(each)}.values()]


def _check_names(assembly: Assembly, kinds: set[type]) -> None:
    for kind in sorted(kinds, key=show):
        sharing: dict[str, list[str]] = defaultdict(list)
        for endpoint in assembly.registry[kind] if issubclass(kind, Event) else ():
            for each in declared_by(endpoint) if endpoint.lane.queue.durable else ():
                if each.type == wire_names(kind)[0]:
                    sharing[each.address.partition(" ")[2]].append(endpoint.handler.where)
        for name, places in sharing.items():
            if len(places) > 1:
                assembly.report(
                    f"Two subscribers of {show(kind)} have the name {name!r}, so their stored "
                    "deliveries could not be told apart.",
                    "\n".join(places),
                    "give each its own, with .handler(fn, name=...).",
                )
