"""The order in which a host is put together."""

from ferrite.contracts.errors import WiringError
from ferrite.contracts.lifetime import Part
from ferrite.durability.heartbeat import Heartbeat
from ferrite.durability.parcels import Packer
from ferrite.wiring import durable, tracing
from ferrite.wiring.agents import make_agents
from ferrite.wiring.assembly import Assembly
from ferrite.wiring.flow_control import attach_flow_control
from ferrite.wiring.host import Host
from ferrite.wiring.sagas import SagaWiring
from ferrite.wiring.schedules import make_schedules
from ferrite.wiring.spec import Spec


def build(spec: Spec) -> Host:
    assembly = Assembly(
        spec, durable=spec.store is not None, dispatcher=tracing.dispatcher_for(spec)
    )
    packer = Packer(spec.codecs, spec.writing_codec, spec.size_limit)
    durability = durable.attach_store(assembly, spec.store, packer) if spec.store else None
    parts: list[Part] = [durability, Heartbeat(durability.worker)] if durability else []
    sagas = SagaWiring(assembly, durability)

    assembly.wire()

    flow_control = attach_flow_control(assembly, durability)
    if durability:
        durable.subscribe(assembly, durability)
    sagas.check()
    parts += make_schedules(assembly, durability)
    parts += make_agents(assembly, lambda: host.bus)
    parts += tracing.instrument(assembly, durability)
    if assembly.problems:
        raise WiringError(*dict.fromkeys(assembly.problems))
    host = Host(assembly.dispatcher, parts, durability, flow_control)
    host._assembly = assembly
    return host
