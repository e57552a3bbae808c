"""Wiring workflows, which only a host with a store imports."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from ferrite.contracts.envelope import Envelope
from ferrite.contracts.errors import Problem, WiringError
from ferrite.contracts.messages import Command, Event, reply_type, wire_names
from ferrite.dispatch.chain import Endpoint, Handler, Middleware
from ferrite.dispatch.injection import Provider
from ferrite.dispatch.scope import scope_of
from ferrite.durability.jobs import Consumer
from ferrite.durability.runtime import Durability
from ferrite.features.workflows import values
from ferrite.features.workflows.flow import Flow
from ferrite.features.workflows.notes import note
from ferrite.features.workflows.post import Post
from ferrite.features.workflows.runner import Runner, open_workflow, refuse_runs, run_workflow
from ferrite.features.workflows.settings import Settings, Shape
from ferrite.features.workflows.storage import Storage
from ferrite.features.workflows.tokens import Signer
from ferrite.features.workflows.topics import topic_of
from ferrite.features.workflows.watch import Watch
from ferrite.features.workflows.workflows import Workflows
from ferrite.wiring.annotations import has_field, show
from ferrite.wiring.assembly import ENVELOPE, Assembly
from ferrite.wiring.durable import check_encodable
from ferrite.wiring.signatures import ABSENT, BROKEN, read_signature
from ferrite.wiring.spec import HandlerSpec, WakerSpec


class WorkflowWiring:
    """Made before `Assembly.wire`, and finished after the other features have their adapters."""

    def __init__(self, assembly: Assembly, durability: Durability) -> None:
        spec = assembly.spec
        self._assembly = assembly
        self._durability = durability
        self._storage = Storage(assembly.dispatcher, durability, spec.run_retention)
        self.watch = Watch(self._storage)
        signer = Signer(spec.approval_secrets)
        assembly.dispatcher.runs = self.workflows = Workflows(self._storage, signer)
        durability.scheduled.cancellers.append(self.workflows._cancel_delayed)
        self._source = Provider(_flow_of, "sync", [ENVELOPE], shared=False)
        assembly.services.add_built_in(Flow, self._source)

        def applies(kind: type, handler: Handler) -> bool:
            return self._asks(handler.arguments)

        opening = partial(open_workflow, Settings(signer, spec.wakers.keys(), shape_of))
        assembly.outer_middleware.insert(
            0, Middleware(opening, "workflow", "call_next", (), applies)
        )
        assembly.inner_middleware.append(
            Middleware(run_workflow, "workflow", "call_next", (), applies)
        )
        wakers = [self._waker(kind, waker) for kind, waker in spec.wakers.items()]
        # A copy, since the builder may build again.
        assembly.spec = replace(spec, handlers=[*spec.handlers, *wakers])

    def _asks(self, arguments: Any) -> bool:
        return any(
            each.source is self._source
            or (isinstance(each.source, Provider) and self._asks(each.source.arguments))
            for each in arguments
        )

    def _waker(self, kind: type, waker: WakerSpec) -> HandlerSpec:
        key, packer = waker.key, self._durability.packer
        if isinstance(key, str) and not has_field(kind, key):
            fix = "name one of its fields, or pass key= a function of the event."
            self._assembly.report(f"{show(kind)} has no field {key!r}.", waker.where, fix)

        async def wake_runs(event: Any, envelope: Envelope) -> None:
            found = getattr(event, key) if isinstance(key, str) else key(event)
            if found is not None:
                body, name = values.encode(packer, event, type(event)), wire_names(kind)[0]
                scope_of(envelope).writes.append(
                    note("event", topic_of(kind, found), body, signal=name, event=envelope.id)
                )

        wake_runs.__annotations__["event"] = kind
        return HandlerSpec(wake_runs, name="ferrite.wake_runs")

    def finish(self) -> None:
        assembly, workflows = self._assembly, self._storage.workflows
        workflows.update(each for each in assembly.specs if self._asks(each.arguments))
        for handler in workflows:
            for kind in handler.takes:
                self._check(next(e for e in assembly.registry[kind] if e.handler is handler))
        self._durability.handlers.adapters.append(self._adapt)
        if workflows or assembly.spec.wakers:
            self._durability.worker.add(Post(self._storage).consumer)

    def _adapt(self, endpoint: Endpoint, consumer: Consumer) -> Consumer:
        if endpoint.handler in self._storage.workflows:
            Runner(self.watch, endpoint, consumer)
        else:
            refuse_runs(self._storage, endpoint, consumer)
        return consumer

    def _check(self, endpoint: Endpoint) -> None:
        handler, kind = endpoint.handler, endpoint.message_type

        def report(what: str, fix: str) -> None:
            self._assembly.report(what, handler.where, fix)

        if not issubclass(kind, Command | Event):
            report(f"A workflow cannot answer the query {show(kind)}.", "make it a Command.")
        elif issubclass(kind, Command) and not wire_names(kind):
            self._assembly.report_unnamed(kind, handler.where)
        elif issubclass(kind, Command):
            check_encodable(
                self._assembly, self._durability.packer, reply_type(kind), handler.where
            )
        if handler.style != "async":
            report("A workflow must be an async function.", "write `async def`.")
        if not handler.lane.queue.durable:
            report(
                "A workflow needs a durable queue.", "remove durable=False, or use another queue."
            )
        if endpoint.transactional:
            report(
                "A workflow outlives any transaction, yet it, a provider or middleware has one.",
                "use flow.transaction(name, fn), and keep such middleware off it with only=.",
            )
        if any(each.name.startswith("saga ") for each in endpoint.middleware):
            report(
                "A workflow cannot have a Saga, which is saved only when its handler returns.",
                "keep the state in the workflow's variables, or send the saga a message.",
            )


def _flow_of(envelope: Envelope) -> Any:
    flow = scope_of(envelope).values.get(Flow)
    if flow is None:
        raise WiringError("Only a workflow has a Flow. Add `flow: Flow` to the handler itself.")
    return flow


_shapes: "WeakKeyDictionary[Any, Shape]" = WeakKeyDictionary()


def shape_of(fn: Callable[..., Any]) -> Shape:
    """Read once for each function, however many objects it is bound to."""
    if not callable(fn):
        if inspect.iscoroutine(fn):
            fn.close()
        raise TypeError(
            f"A step takes a function, not a {type(fn).__name__}. Pass it uncalled, followed by "
            "its arguments: flow.step(name, fn, argument)."
        )
    key = getattr(fn, "__func__", fn)
    with suppress(KeyError, TypeError):
        return _shapes[key]
    problems: list[Problem] = []
    try:
        signature = read_signature(fn, problems)
    except ValueError:  # A built-in that has no signature.
        return Shape(False, Any, None)
    if signature.returns is BROKEN:
        raise WiringError(problems[-1])
    first = signature.parameters[0].type if signature.parameters else None
    returns = Any if signature.returns is ABSENT or inspect.isbuiltin(fn) else signature.returns
    # A plain function that returns an awaitable is called as an async one is.
    shape = Shape(signature.style == "async", returns, first)
    with suppress(TypeError):
        _shapes[key] = shape
    return shape
