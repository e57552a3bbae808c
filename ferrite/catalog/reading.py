"""Reading a built host's contracts from its wiring."""

import inspect
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from ferrite.catalog.model import (
    HandlerEntry,
    Manifest,
    MessageEntry,
    MessageKind,
    SenderEntry,
)
from ferrite.catalog.schemas import schema_of
from ferrite.contracts.messages import Command, Event, Query, StreamQuery, reply_type, wire_names
from ferrite.dispatch.chain import Handler
from ferrite.durability.json_codec import JsonCodec
from ferrite.wiring.host import Host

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
        #: What each handler, and each other sender by its name, is declared to emit.
        self._declared: dict[Handler | str, list[type]] = defaultdict(list)
        for each in assembly.spec.emissions:
            handlers = [
                handler
                for handler in assembly.specs
                if (isinstance(each.by, str) and each.by == handler.name) or each.by == handler.fn
            ]
            name = each.by if isinstance(each.by, str) else getattr(each.by, "__qualname__", "app")
            senders: list[Handler | str] = [*handlers] or [name]
            for sender in senders:
                self._declared[sender] += each.types
        #: Every message type, in the order of its name.
        self.names = _names(self._types())

    def _types(self) -> set[type]:
        types = {*self.assembly.message_types()}
        types.update(kind for kinds in self._declared.values() for kind in kinds)
        known = {name for kind in types for name in wire_names(kind)}
        # A subscriber of a base class hears each named subclass. Of two classes with one name the
        # later is in use, since dataclass(slots=True) leaves the first behind.
        bases = [k for each in self.assembly.specs for k in each.takes if issubclass(k, Event)]
        found = {wire_names(k)[0]: k for base in bases for k in _descendants(base) if wire_names(k)}
        return types | {kind for name, kind in found.items() if name not in known}

    def manifest(self, application: str) -> Manifest:
        spec = self.assembly.spec
        taken: dict[Handler, list[type]] = defaultdict(list)
        for kind in self.names:
            for endpoint in self.assembly.registry[kind]:
                taken[endpoint.handler].append(kind)
        handlers = [self._handler(each, taken[each]) for each in self.assembly.specs]
        senders = [
            SenderEntry(name=name, emits=self._listed(kinds))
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
        )

    def emitted_by(self, handler: Handler) -> tuple[str, ...]:
        return self._listed([*handler.emits, *self._declared.get(handler, ())])

    def routes_of(self, kind: type) -> tuple[str, ...]:
        return ()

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
        return HandlerEntry(
            name=handler.name,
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
    short = {kind: (*wire_names(kind), kind.__name__)[0] for kind in types}
    uses = Counter(short.values())
    names = {
        kind: name
        if wire_names(kind) or uses[name] == 1
        else f"{kind.__module__}.{kind.__qualname__}"
        for kind, name in short.items()
    }
    return dict(sorted(names.items(), key=lambda item: item[1]))


def _descendants(kind: type) -> Iterator[type]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)
