"""The order in which a host is put together."""

from typing import TYPE_CHECKING

from ferrite.contracts.errors import WiringError
from ferrite.contracts.lifetime import Part
from ferrite.durability.heartbeat import Heartbeat
from ferrite.durability.parcels import Packer
from ferrite.durability.runtime import Durability
from ferrite.wiring import durable, tracing
from ferrite.wiring.agents import make_agents
from ferrite.wiring.assembly import Assembly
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
    assembly = Assembly(
        spec, durable=spec.store is not None, dispatcher=tracing.dispatcher_for(spec)
    )
    packer = Packer(spec.codecs, spec.writing_codec, spec.size_limit)
    durability = durable.attach_store(assembly, spec.store, packer) if spec.store else None
    parts: list[Part] = [Lifespan(make) for make in spec.lifespans]
    parts += [durability] if durability else []
    sagas = SagaWiring(assembly, durability)
    workflows = _workflows(assembly, durability)
    offer_envelopes(assembly)
    parts += listener_breakers(assembly)
    declare_routes(assembly)

    assembly.wire()

    flow_control = attach_flow_control(assembly, durability)
    if workflows:
        workflows.finish()
        parts.append(workflows.watch)
    if durability:
        durable.subscribe(assembly, durability)
    sagas.check()
    if durability and flow_control:
        parts.append(Heartbeat(durability.worker, flow_control.placement.serves))
    parts += wire_routes(assembly, durability, packer)
    parts += make_schedules(assembly, durability)
    parts += flow_control.finish() if flow_control else ()
    parts += make_agents(assembly, lambda: host.bus)
    parts += tracing.instrument(assembly, durability)
    if assembly.problems:
        raise WiringError(*dict.fromkeys(assembly.problems))
    host = Host(assembly.dispatcher, parts, durability, flow_control)
    host._assembly = assembly
    return host


def _workflows(assembly: Assembly, durability: Durability | None) -> "WorkflowWiring | None":
    if durability is not None:
        from ferrite.wiring.workflows import WorkflowWiring

        return WorkflowWiring(assembly, durability)
    fix = 'add .message_store(...); SqliteMessageStore(":memory:") needs no server or file.'
    flow = "ferrite.features.workflows.flow"
    assembly.services.advice.append(
        lambda key: fix if getattr(key, "__module__", "") == flow else None
    )
    for waker in assembly.spec.wakers.values():
        assembly.report("wake_on() needs a message store.", waker.where, fix)
    return None
