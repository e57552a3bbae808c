"""Wiring OpenTelemetry, which is imported only for a host that asks for it."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

from ferrite.contracts.clock import Clock
from ferrite.contracts.errors import Problem, WiringError
from ferrite.contracts.lifetime import Part
from ferrite.dispatch.dispatcher import Dispatcher
from ferrite.dispatch.registry import Registry
from ferrite.durability.runtime import Durability
from ferrite.wiring.assembly import Assembly
from ferrite.wiring.spec import Spec


def dispatcher_for(spec: Spec) -> Callable[[Registry, Clock], Dispatcher]:
    if spec.telemetry is None:
        return Dispatcher
    if find_spec("opentelemetry") is None:
        what, fix = "OpenTelemetry is not installed.", "pip install 'ferrite-bus[otel]'"
        raise WiringError(Problem(what, spec.telemetry.where, fix))
    from ferrite.features.tracing.dispatcher import TracingDispatcher
    from ferrite.features.tracing.telemetry import Telemetry

    telemetry = Telemetry(spec.telemetry.tracer_provider, spec.telemetry.meter_provider)
    return partial(TracingDispatcher, telemetry=telemetry)


def instrument(assembly: Assembly, durability: Durability | None) -> list[Part]:
    """Once all else is wired: trace what goes round the dispatcher, and watch the backlog."""
    if assembly.spec.telemetry is None:
        return []
    from ferrite.features.tracing.backlog import Backlog
    from ferrite.features.tracing.dispatcher import TracingDispatcher
    from ferrite.features.tracing.relay import trace_relay

    dispatcher = assembly.dispatcher
    assert isinstance(dispatcher, TracingDispatcher)
    for kind, remote in dispatcher.remotes.items():
        dispatcher.remotes[kind] = dispatcher.traced_remote(remote)
    consumers = durability.worker.consumers if durability else {}
    for uri in consumers.keys() & {route.uri for route in assembly.spec.routes}:
        trace_relay(dispatcher.telemetry, consumers[uri])
    backlog = dispatcher.backlog = Backlog(dispatcher.telemetry, dispatcher, durability)
    # A host with no parts works unstarted, and tracing must not change that.
    return [backlog] if durability else []
