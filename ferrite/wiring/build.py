"""The order in which a host is put together."""

from ferrite.contracts.errors import WiringError
from ferrite.contracts.lifetime import Part
from ferrite.durability.heartbeat import Heartbeat
from ferrite.durability.parcels import Packer
from ferrite.wiring import durable, tracing
from ferrite.wiring.agents import make_agents
from ferrite.wiring.assembly import Assembly
from ferrite.wiring.flow_control import attach_flow_control, listener_breakers, offer_envelopes
from ferrite.wiring.host import Host
from ferrite.wiring.routes import declare_routes, wire_routes
from ferrite.wiring.sagas import SagaWiring
from ferrite.wiring.schedules import make_schedules
from ferrite.wiring.spec import Spec


def build(spec: Spec) -> Host:
    assembly = Assembly(
        spec, durable=spec.store is not None, dispatcher=tracing.dispatcher_for(spec)
    )
    packer = Packer(spec.codecs, spec.writing_codec, spec.size_limit)
    durability = durable.attach_store(assembly, spec.store, packer) if spec.store else None
    parts: list[Part] = [durability] if durability else []
    sagas = SagaWiring(assembly, durability)
    offer_envelopes(assembly)
    parts += listener_breakers(assembly)
    declare_routes(assembly)

    assembly.wire()

    flow_control = attach_flow_control(assembly, durability)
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
