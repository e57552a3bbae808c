"""The order in which a host is put together."""

from typing import TYPE_CHECKING

from ferrite.contracts.errors import WiringError
from ferrite.contracts.lifetime import Part
from ferrite.durability.parcels import Packer
from ferrite.durability.runtime import Durability
from ferrite.wiring import durable, tracing
from ferrite.wiring.agents import make_agents
from ferrite.wiring.assembly import ADD_A_STORE, Assembly
from ferrite.wiring.flow_control import attach_flow_control, listener_breakers, offer_envelopes
from ferrite.wiring.host import Host
from ferrite.wiring.lifespans import Lifespan
from ferrite.wiring.routes import declare_routes, wire_routes
from ferrite.wiring.sagas import SagaWiring
from ferrite.wiring.schedules import make_schedules
from ferrite.wiring.spec import Spec

if TYPE_CHECKING:
    from ferrite.wiring.workflows import WorkflowWiring


def build(spec: Spec) -> Host:
    assembly = Assembly(spec, tracing.dispatcher_for(spec))
    packer = Packer(spec.codecs, spec.writing_codec, spec.size_limit)

    # Features offer their parameters, middleware and destinations, and handlers are resolved.
    durability = durable.attach_store(assembly, spec.store, packer) if spec.store else None
    sagas = SagaWiring(assembly, durability)
    workflows = _workflows(assembly, durability)
    breakers = listener_breakers(assembly)
    offer_envelopes(assembly)
    declare_routes(assembly)
    assembly.wire()

    # Features wrap the attempts of stored deliveries, the last outermost, and handlers subscribe.
    flow_control = attach_flow_control(assembly, durability)
    if durability and workflows:
        workflows.finish()
        durable.subscribe(assembly, durability)
    sagas.check()

    # The parts start in this order, and close in the reverse.
    parts: list[Part] = [
        *map(Lifespan, spec.lifespans),
        *([durability] if durability else []),
        *breakers,
        *([workflows.watch] if workflows else []),
        *([flow_control.heartbeat] if flow_control else []),
        *wire_routes(assembly, durability, packer),
        *make_schedules(assembly, durability),
        *(flow_control.finish() if flow_control else []),
        *make_agents(assembly, lambda: host.bus),
        *tracing.instrument(assembly, durability),
    ]
    if assembly.problems:
        raise WiringError(*dict.fromkeys(assembly.problems))
    host = Host(assembly.dispatcher, parts, durability, flow_control)
    host._assembly = assembly
    return host


def _workflows(assembly: Assembly, durability: Durability | None) -> "WorkflowWiring | None":
    """Only a host with a store imports them. Any other says what a workflow would need."""
    if durability is not None:
        from ferrite.wiring.workflows import WorkflowWiring

        return WorkflowWiring(assembly, durability)
    flow = "ferrite.features.workflows.flow"
    assembly.services.advice.append(
        lambda key: ADD_A_STORE if getattr(key, "__module__", "") == flow else None
    )
    for waker in assembly.spec.wakers.values():
        assembly.report("wake_on() needs a message store.", waker.where, ADD_A_STORE)
    return None
