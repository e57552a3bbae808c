"""Wiring pauses, capabilities, breakers, limits and batches to the worker."""

from ferrite.dispatch.chain import Endpoint
from ferrite.durability.jobs import Consumer
from ferrite.durability.runtime import Durability
from ferrite.features.flow_control.placement import Placement
from ferrite.features.flow_control.queues import Queues
from ferrite.wiring.assembly import Assembly


def attach_flow_control(assembly: Assembly, durability: Durability | None) -> "FlowControl | None":
    """After `Assembly.wire`, and after the other features, whose consumers this wraps."""
    return FlowControl(assembly, durability) if durability else None


class FlowControl:
    def __init__(self, assembly: Assembly, durability: Durability) -> None:
        self._assembly = assembly
        self.queues = Queues(durability, assembly.queues)
        self.placement = Placement(durability.worker, assembly.queues)
        durability.handlers.adapters.append(self._adapt)

    def _adapt(self, endpoint: Endpoint, consumer: Consumer) -> Consumer:
        spec = self._assembly.specs[endpoint.handler]
        if spec.requires:
            self.placement.require(consumer.addresses, spec.requires)
        return consumer
