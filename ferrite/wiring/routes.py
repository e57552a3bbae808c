"""Wiring routes and listeners to their transports."""

from collections.abc import Iterator

from ferrite.contracts.lifetime import Part
from ferrite.contracts.messages import Command, Event, StreamQuery, wire_names
from ferrite.contracts.transport import Listening, Transport
from ferrite.durability.parcels import Packer
from ferrite.durability.runtime import Durability
from ferrite.routing.database_queues import DatabaseQueues
from ferrite.routing.direct import DirectOutbox, Echoes
from ferrite.routing.listener import Intake, Listener, Types
from ferrite.routing.memory_intake import MemoryIntake
from ferrite.routing.relay import Relay, route_rules
from ferrite.routing.requests import Caller, Responder
from ferrite.routing.routes import Route, Routes, Transports
from ferrite.routing.store_intake import StoreIntake
from ferrite.wiring.annotations import show
from ferrite.wiring.assembly import Assembly
from ferrite.wiring.durable import check_encodable, named_classes
from ferrite.wiring.route_specs import ListenerSpec, RouteSpec


def declare_routes(assembly: Assembly) -> None:
    """Before `Assembly.wire`: a route is a destination, as a handler is."""
    for spec in assembly.spec.routes:
        assembly.routed |= dict.fromkeys(spec.types, spec.where)


def wire_routes(assembly: Assembly, durability: Durability | None, packer: Packer) -> list[Part]:
    """After `Assembly.wire`: the parts that send and listen, to start after the store."""
    if not assembly.spec.routes and not assembly.spec.listeners:
        return []
    return _Wiring(assembly, durability, packer).parts()


class _Wiring:
    def __init__(self, assembly: Assembly, durability: Durability | None, packer: Packer) -> None:
        self.assembly = assembly
        self.dispatcher = assembly.dispatcher
        self.report = assembly.report
        self.durability = durability
        self.packer = packer
        self.echoes = Echoes()
        #: By scheme, the transports that some route or listener uses.
        self.used: dict[str, Transport] = {}

    def parts(self) -> list[Part]:
        spec, durability = self.assembly.spec, self.durability
        routes = Routes([route for each in spec.routes for route in self._routes(each)])
        listeners = [*self._listeners()]
        transports = Transports(self.used, routes)
        for kind, where in self.assembly.routed.items():
            if not issubclass(kind, Event) and routes[kind]:
                self._single_destination(kind, where, routes, transports)
        if durability is not None:
            queues = self.assembly.queues
            return [transports, Relay(durability.outbox, routes, transports, queues), *listeners]
        if routes.declared:
            self.dispatcher.outbox = DirectOutbox(self.dispatcher, self.packer, routes, self.echoes)
        return [transports, *listeners]

    def _transport(self, uri: str, where: str, listening: Listening | None) -> Transport | None:
        scheme = uri.partition("://")[0] if "://" in uri else ""
        transport = self.used.get(scheme) or self.assembly.spec.transports.get(scheme)
        if transport is None and scheme == "queue" and self.durability is not None:
            transport = DatabaseQueues(self.durability.store)
        # A broker's URL given by mistake must not put its password in the error.
        shown = repr(uri if "@" not in uri else f"{scheme}://...@{uri.rpartition('@')[2]}")
        if transport is None:
            fixes = {
                "amqp": "add .transport(AmqpTransport(url)), from ferrite_amqp.",
                "queue": "add .message_store(...), in whose database the queue lives.",
            }
            other = "write amqp://exchange/NAME, amqp://queue/NAME or queue://NAME."
            self.report(f"No transport serves {shown}.", where, fixes.get(scheme, other))
            return None
        try:
            transport.check_listener(listening) if listening else transport.check_route(uri)
        except ValueError as error:
            use = "listened on" if listening else "routed to"
            self.report(f"{shown} cannot be {use}.", where, str(error))
            return None
        self.used[scheme] = transport
        return transport

    def _routes(self, spec: RouteSpec) -> Iterator[Route]:
        if spec.uri is None:
            what = f"The route of {', '.join(map(show, spec.types))} leads nowhere."
            self.report(what, spec.where, "go on with .durably_to(uri) or .to(uri).")
            return
        if spec.durable and self.durability is None:
            fix = "add .message_store(...), or use .to(uri), which waits for the broker instead."
            self.report("durably_to() needs a message store.", spec.where, fix)
        transport = self._transport(spec.uri, spec.where, None)
        retry = route_rules(spec.retry, self.assembly.spec.retry)
        for kind in spec.types:
            if issubclass(kind, StreamQuery):
                what = f"{show(kind)} is a stream query, which cannot be routed."
                self.report(what, spec.where, "route a Query that replies with one page.")
                continue
            named = named_classes(kind)
            if not named:
                self.assembly.report_unnamed(kind, spec.where)
            for each in named:
                check_encodable(self.assembly, self.packer, each, spec.where)
                if self.durability is not None and issubclass(each, Command | Event):
                    self.durability.handlers.learn(each)
            if transport is not None:
                yield Route(kind, spec.uri, transport, spec.mandatory, retry, spec.timeout)

    def _single_destination(
        self, kind: type, where: str, routes: Routes, transports: Transports
    ) -> None:
        if len(routes[kind]) > 1:
            what = f"{show(kind)} has {len(routes[kind])} routes, but may have only one."
            self.report(what, where, "keep one, or make it an Event if all should get it.")
        if not self.assembly.registry[kind]:
            self.dispatcher.remotes[kind] = Caller(routes[kind][0], self.packer, transports)
        elif issubclass(kind, Command):
            self.dispatcher.sent_away.add(kind)

    def _listeners(self) -> Iterator[Listener]:
        specs, handled = self.assembly.spec.listeners, self._handled()
        store = self.durability.store if self.durability else None
        responder = Responder(self.dispatcher, self.packer, store)
        seen: set[str] = set()
        for spec in specs:
            listening = Listening(
                spec.uri, spec.bind, (*handled,), spec.routing_keys, spec.prefetch, store is None
            )
            transport = self._transport(spec.uri, spec.where, listening)
            if transport is None:
                continue
            if spec.uri in seen:
                fix = "keep one, and list all of its exchanges in bind=."
                self.report(f"There are two listeners on {spec.uri!r}.", spec.where, fix)
            seen.add(spec.uri)
            types = Types(handled, self._default_type(spec))
            intake: Intake
            if self.durability is None:
                intake = MemoryIntake(
                    spec.uri, transport, self.dispatcher, self.packer, types, self.echoes
                )
            else:
                outbox = self.durability.outbox
                intake = StoreIntake(spec.uri, self.dispatcher, outbox, types, spec.max_backlog)
            yield Listener(listening, transport, types, intake, responder)

    def _handled(self) -> dict[str, type]:
        """The named types that this host has handlers for, by wire name and alias."""
        if not self.assembly.spec.listeners:
            return {}
        handled: dict[str, type] = {}
        taken = {k: handler.where for handler in self.assembly.specs for k in handler.takes}
        for kind, where in taken.items():
            for each in named_classes(kind) if not issubclass(kind, StreamQuery) else ():
                if each is kind:
                    check_encodable(self.assembly, self.packer, kind, where)
                for name in wire_names(each):
                    if each is kind or handled.get(name) not in taken:
                        handled[name] = each
        return handled

    def _default_type(self, spec: ListenerSpec) -> type | None:
        kind = spec.default_type
        if kind is not None and not wire_names(kind):
            self.assembly.report_unnamed(kind, spec.where)
            return None
        if kind is not None and not self.assembly.registry[kind]:
            what = f"{show(kind)} is a listener's default_type, but has no handler."
            self.assembly.report_unhandled(kind, what, spec.where)
        return kind
