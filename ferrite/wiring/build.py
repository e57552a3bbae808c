"""The order in which a host is put together."""

from ferrite.contracts.errors import WiringError
from ferrite.wiring.assembly import Assembly
from ferrite.wiring.host import Host
from ferrite.wiring.spec import Spec


def build(spec: Spec) -> Host:
    assembly = Assembly(spec, durable=False)
    assembly.wire()
    if assembly.problems:
        raise WiringError(*dict.fromkeys(assembly.problems))
    return Host(assembly.dispatcher)
