"""From a builder's spec to checked handlers and a dispatcher."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from functools import partial

from ferrite.contracts.clock import Clock
from ferrite.contracts.errors import Problem
from ferrite.contracts.messages import Command, Event, Message, Query, StreamQuery, wire_names
from ferrite.dispatch.attempt_bus import bus_for
from ferrite.dispatch.bus import Bus
from ferrite.dispatch.chain import Handler, Middleware
from ferrite.dispatch.dispatcher import Dispatcher
from ferrite.dispatch.injection import Argument, Fixed, FromEnvelope
from ferrite.dispatch.lanes import Lane, Queue
from ferrite.dispatch.registry import Registry
from ferrite.durability.parcels import naming_fix
from ferrite.wiring.annotations import alternatives, class_of, is_a, listed, show
from ferrite.wiring.returns import Returns, check_returns, result_shape
from ferrite.wiring.services import Services
from ferrite.wiring.signatures import ABSENT, BROKEN, Signature, read_signature
from ferrite.wiring.spec import HandlerSpec, MiddlewareSpec, Spec

ADD_A_STORE = 'add .message_store(...); SqliteMessageStore(":memory:") needs no server or file.'
#: For a feature's provider that works from the envelope.
ENVELOPE = Argument("envelope", FromEnvelope(lambda envelope: envelope))


class Assembly:
    """One run of `build()`. Features add to it before `wire`, and read from it afterwards."""

    def __init__(self, spec: Spec, dispatcher: Callable[[Registry, Clock], Dispatcher]) -> None:
        durable = spec.store is not None
        self.spec = spec
        self.problems: list[Problem] = []
        self.services = Services(self.problems)
        self.registry = Registry()
        self.dispatcher = dispatcher(self.registry, spec.clock)
        self.services.add_built_in(Bus, FromEnvelope(partial(bus_for, self.dispatcher), nests=True))
        #: A feature's own middleware, which runs inside the application's.
        self.inner_middleware: list[Middleware] = []
        #: The same, outside the application's.
        self.outer_middleware: list[Middleware] = []
        #: Message types that have a destination beyond this host's handlers, and where that is set.
        self.routed: dict[type, str] = {}
        #: The registration that each handler came from.
        self.specs: dict[Handler, HandlerSpec] = {}
        #: The handlers whose first parameter is a list of their messages.
        self.batched: set[Handler] = set()
        self.queues = {"default": Queue("default", durable=durable)}
        for name, queue in spec.queues.items():
            self.queues[name] = Queue(name, **{"durable": durable, **queue.settings})
            if self.queues[name].durable and not durable:
                what = f"Queue {name!r} is durable, but there is no message store."
                self.report(what, queue.where, "add .message_store(...), or drop durable=True.")
        self._lanes = {name: Lane(queue) for name, queue in self.queues.items()}

    def report(self, what: str, where: str, fix: str) -> None:
        self.problems.append(Problem(what, where, fix))

    def report_unhandled(self, kind: type, what: str, where: str) -> None:
        fix = f"add .handler(fn), where fn's first parameter is annotated {show(kind)}."
        self.report(what, where, fix)

    def report_unnamed(self, kind: type, where: str) -> None:
        self.report(f"{show(kind)} has no wire name.", where, naming_fix(kind))

    def wire(self) -> None:
        """Resolve every handler and middleware, and fill the registry."""
        spec, services = self.spec, self.services
        for service in spec.services:
            services.add(service.key, Fixed(service.value), service.where)
        for provider in spec.providers:
            services.add_provider(read_signature(provider, self.problems))
        for override in spec.overrides:
            services.override(override.key, override.value, override.where)
        for each in _without_rediscovered(spec.handlers):
            if handler := self._handler(each):
                self.specs[handler] = each
        middleware = list(filter(None, map(self._middleware, spec.middleware)))
        services.check_unused_providers()
        self.registry.fill(
            list(self.specs), self.outer_middleware + middleware + self.inner_middleware
        )
        self._check_destinations()
        self._check_wire_names()

    def message_types(self) -> dict[type, str]:
        """Every message type that the wiring names, with one place where it does."""
        named = self.routed | self.spec.required
        for handler in self.specs:
            named |= dict.fromkeys((*handler.takes, *handler.emits), handler.where)
        return named

    def _handler(self, spec: HandlerSpec) -> Handler | None:
        signature = read_signature(spec.fn, self.problems)
        takes = self._message_parameter(signature)
        arguments = self.services.arguments(signature, signature.parameters[1:])
        lane = self._lane(spec.queue, signature.where)
        if not takes:
            return None
        returns = Returns.of(signature.returns)
        self.problems += check_returns(signature, returns, takes)
        if spec.timeout is not None and signature.style != "async":
            self.report(
                "Only an async function can have a timeout: a plain function's thread cannot be "
                "interrupted, and a stream runs at its consumer's pace.",
                signature.where,
                "remove timeout=, or make the handler a plain `async def`.",
            )
        handler = Handler(
            fn=spec.fn,
            style=signature.style,
            name=spec.name or signature.name,
            aliases=spec.aliases,
            where=signature.where,
            takes={each: result_shape(each, returns, signature.where) for each in takes},
            emits=tuple(returns.emits),
            arguments=arguments,
            retry=(*spec.retry, *self.spec.retry),
            timeout=spec.timeout,
            lane=lane,
        )
        if listed(signature.parameters[0].type):
            self.batched.add(handler)
        return handler

    def _message_parameter(self, signature: Signature) -> list[type]:
        first = signature.parameters[0] if signature.parameters else None
        if first is None or first.keyword_only:
            found = "there is no positional parameter"
        elif first.type is BROKEN:
            return []
        elif first.type is ABSENT:
            found = f"`{first.name}` has no annotation"
        else:
            members = alternatives(listed(first.type) or first.type)
            takes = [kind for each in members if is_a(each, Message) and (kind := class_of(each))]
            if len(takes) == len(members) and not {Message, Command, Query, StreamQuery} & {*takes}:
                return list(dict.fromkeys(takes))
            found = f"`{first.name}` is annotated {show(first.type)}"
        self.report(
            f"A handler's first parameter must be a message, but {found}.",
            signature.where,
            "annotate it with your own subclass of Command, Query, StreamQuery or Event.",
        )
        return []

    def _lane(self, name: str, where: str) -> Lane:
        if name not in self.queues:
            close = [f"use {each!r}, or " for each in get_close_matches(name, self.queues, n=1)]
            fix = f"{''.join(close)}declare it with .queue({name!r})."
            self.report(f"There is an unknown queue, {name!r}.", where, fix)
        elif name != "default":
            return self._lanes[name]
        return Lane(self.queues["default"])

    def _middleware(self, spec: MiddlewareSpec) -> Middleware | None:
        signature = read_signature(spec.fn, self.problems)
        leading = [each for each in signature.parameters[:2] if not each.keyword_only]
        if signature.style != "async" or len(leading) < 2:
            self.report(
                "Middleware must be an async function of an envelope and the next layer.",
                signature.where,
                "write `async def fn(envelope: Envelope, call_next: Next, ...services)`.",
            )
            return None
        return Middleware(
            spec.fn,
            signature.name,
            leading[1].name,
            self.services.arguments(signature, signature.parameters[2:]),
            lambda message_type, _: issubclass(message_type, spec.only),
        )

    def _check_destinations(self) -> None:
        for message_type, endpoints in self.registry.items():
            if len(endpoints) > 1 and not issubclass(message_type, Event):
                self.report(
                    f"{show(message_type)} has {len(endpoints)} handlers, but may have only one.",
                    "\n".join(each.handler.where for each in endpoints),
                    "keep one, or make the message an Event if all of them should get it.",
                )
        required = dict(self.spec.required)
        for handler in self.specs:
            required |= {each: handler.where for each in handler.emits if is_a(each, Command)}
        for message_type, where in required.items():
            if not self.registry[message_type] and message_type not in self.routed:
                what = f"{show(message_type)} is required, but has no handler."
                self.report_unhandled(message_type, what, where)

    def _check_wire_names(self) -> None:
        owners: dict[str, dict[type, str]] = defaultdict(dict)
        for message_type, where in self.message_types().items():
            for name in wire_names(message_type):
                owners[name][message_type] = where
        for name, types in owners.items():
            if len(types) > 1:
                self.report(
                    f"There is a duplicate wire name, {name!r}.",
                    "\n".join(f"{t.__module__}.{show(t)}, in {at}" for t, at in types.items()),
                    "give each class a name=, and aliases=, of its own.",
                )


def _without_rediscovered(handlers: list[HandlerSpec]) -> Iterable[HandlerSpec]:
    taken: set[int] = {id(each.fn) for each in handlers if not each.discovered}
    for each in handlers:
        if not each.discovered or id(each.fn) not in taken:
            taken.add(id(each.fn))
            yield each
