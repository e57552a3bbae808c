"""Reading a built host's contracts from its wiring."""

import inspect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ferrite.catalog.model import (
    HandlerEntry,
    ListenerEntry,
    Manifest,
    MessageEntry,
    MessageKind,
    SagaEntry,
    SenderEntry,
)
from ferrite.catalog.schemas import schema_of
from ferrite.contracts.messages import (
    Command,
    Event,
    Query,
    StreamQuery,
    reply_type,
    shown_name,
    wire_names,
)
from ferrite.contracts.transport import Listening
from ferrite.dispatch.chain import Handler
from ferrite.durability.json_codec import JsonCodec
from ferrite.features.sagas.saga import Saga
from ferrite.features.workflows.flow import Flow
from ferrite.routing.amqp_names import sources
from ferrite.wiring.annotations import alternatives, class_of
from ferrite.wiring.durable import named_classes
from ferrite.wiring.host import Host
from ferrite.wiring.signatures import read_signature

_KINDS: dict[type, MessageKind] = {
    Command: "command",
    Query: "query",
    StreamQuery: "stream",
    Event: "event",
}


def manifest(host: Host, application: str = "app") -> Manifest:
    """The host's messages and who sends and takes them. The host need not be started."""
    return Wiring(host).manifest(application)


class Wiring:
    def __init__(self, host: Host) -> None:
        self.assembly = assembly = host._assembly
        self._codec = JsonCodec()
        self._routes = [each for each in assembly.spec.routes if each.uri]
        #: What each handler, and each other sender by its name, is declared to emit.
        self._declared: dict[Handler | str, list[type]] = defaultdict(list)
        for schedule in assembly.spec.schedules:
            made = map(class_of, alternatives(read_signature(schedule.make, []).returns))
            self._declared[schedule.name] += [k for k in made if k and wire_names(k)]
        for emission in assembly.spec.emissions:
            for sender in self._senders(emission.by):
                self._declared[sender] += emission.types
        #: Every message type, in the order of its name.
        self.names = _names(self._types())

    def _senders(self, by: Callable[..., Any] | str) -> Sequence[Handler | str]:
        handlers = [each for each in self.assembly.specs if by in (each.name, each.fn)]
        return handlers or [by if isinstance(by, str) else read_signature(by, []).name]

    def _types(self) -> set[type]:
        types = {*self.assembly.message_types()}
        types.update(kind for kinds in self._declared.values() for kind in kinds)
        known = {name for kind in types for name in wire_names(kind)}
        # A subscriber or route of a base class takes each named subclass.
        taken = (kind for each in self.assembly.specs for kind in each.takes)
        bases = [kind for kind in (*taken, *self.assembly.routed) if issubclass(kind, Event)]
        found = {wire_names(k)[0]: k for base in bases for k in named_classes(base)}
        return types | {kind for name, kind in found.items() if name not in known}

    def manifest(self, application: str) -> Manifest:
        spec = self.assembly.spec
        taken: dict[Handler, list[type]] = defaultdict(list)
        for kind in self.names:
            for endpoint in self.assembly.registry[kind]:
                taken[endpoint.handler].append(kind)
        handlers = [self._handler(each, taken[each]) for each in self.assembly.specs]
        schedules = {each.name for each in spec.schedules}
        sagas = [
            SagaEntry(name=s.name, state=schema_of(s.state_type, self._codec)) for s in spec.sagas
        ]
        senders = [
            SenderEntry(
                name=name,
                kind="schedule" if name in schedules else "sender",
                emits=self._listed(kinds),
            )
            for name, kinds in self._declared.items()
            if isinstance(name, str)
        ]
        return Manifest(
            ferrite_manifest=1,
            application=application,
            content_type=(spec.writing_codec or self._codec).content_type,
            messages=tuple(map(self._message, self.names)),
            handlers=tuple(sorted(handlers, key=lambda each: (each.name, each.takes))),
            senders=tuple(sorted(senders, key=lambda each: each.name)),
            listeners=tuple(self.listeners()),
            sagas=tuple(sorted(sagas, key=lambda each: each.name)),
        )

    def listeners(self) -> Iterator[ListenerEntry]:
        """Each takes every named message that has a handler."""
        named = (k for k in self.names if wire_names(k) and not issubclass(k, StreamQuery))
        takes = self._listed(kind for kind in named if self.assembly.registry[kind])
        for spec in sorted(self.assembly.spec.listeners, key=lambda each: each.uri):
            exchanges: Sequence[str] = ()
            if spec.uri.startswith("amqp://"):
                exchanges = sources(Listening(spec.uri, spec.bind, (), (), 0, False))[1]
            bound_to = tuple(sorted(f"amqp://exchange/{name}" for name in exchanges))
            yield ListenerEntry(uri=spec.uri, bound_to=bound_to, takes=takes)

    def emitted_by(self, handler: Handler) -> tuple[str, ...]:
        return self._listed([*handler.emits, *self._declared.get(handler, ())])

    def routes_of(self, kind: type) -> tuple[str, ...]:
        bases = kind.__mro__ if issubclass(kind, Event) else (kind,)
        return tuple(sorted({str(r.uri) for r in self._routes if set(r.types) & set(bases)}))

    def _message(self, kind: type) -> MessageEntry:
        doc = inspect.cleandoc(vars(kind).get("__doc__") or "")
        return MessageEntry(
            name=self.names[kind],
            title=kind.__name__,
            kind=kind_of(kind),
            named=bool(wire_names(kind)),
            aliases=tuple(sorted(wire_names(kind)[1:])),
            # A dataclass with no docstring is given its signature as one.
            description="" if doc.startswith(f"{kind.__name__}(") else doc,
            payload=schema_of(kind, self._codec),
            reply=schema_of(reply_type(kind), self._codec),
            routes=self.routes_of(kind),
        )

    def _handler(self, handler: Handler, takes: Iterable[type]) -> HandlerEntry:
        asked = {class_of(each.type) for each in read_signature(handler.fn, []).parameters}
        return HandlerEntry(
            name=handler.name,
            kind="workflow" if Flow in asked else "saga" if Saga in asked else "handler",
            aliases=tuple(sorted(handler.aliases)),
            takes=self._listed(takes),
            emits=self.emitted_by(handler),
            queue=handler.lane.queue.name,
            durable=handler.lane.queue.durable,
        )

    def _listed(self, kinds: Iterable[type]) -> tuple[str, ...]:
        return tuple(sorted({self.names[kind] for kind in kinds}))


def kind_of(message_type: type) -> MessageKind:
    return next(kind for base, kind in _KINDS.items() if issubclass(message_type, base))


def _names(types: set[type]) -> dict[type, str]:
    """Wire names. A class with none goes by its own name, in full where that is ambiguous."""
    short = {kind: shown_name(kind) for kind in types}
    uses = Counter(short.values())
    names = {
        kind: name
        if wire_names(kind) or uses[name] == 1
        else f"{kind.__module__}.{kind.__qualname__}"
        for kind, name in short.items()
    }
    return dict(sorted(names.items(), key=lambda item: item[1]))
